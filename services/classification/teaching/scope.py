"""Limits what a site teaches to the sizes and places that it marked."""

from collections.abc import Iterable

from services.classification.learners.rules import Range
from shared.records.marks import Example

FEWEST_OBJECTING_PATIENTS = 3  # whose marks must dispute the model in the same way, before it is changed


def marked_ranges(
    marked: list[Example], names: Iterable[str], *, margin: float = 0.0, share: float = 0.0
) -> dict[str, Range]:
    """Returns the range of each descriptor, among the examples that have it.

    Each end moves out by `margin` and by a `share` of itself.
    """
    ranges = {}
    for name in names:
        if values := [example.descriptors[name] for example in marked if name in example.descriptors]:
            ranges[name] = round(min(values) * (1 - share) - margin, 3), round(max(values) * (1 + share) + margin, 3)
    return ranges
