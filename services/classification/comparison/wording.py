"""A change since the prior scan, in a radiologist's words."""

import math

from services.classification.comparison.remeasuring import Remeasured
from shared.bleed_wording import volume_in_words
from shared.records.comparison import Change, PriorScan
from shared.records.head_ct import SPECK_ML, Size

MOST_CHANGES_IN_HEADLINE = 3
NEGLIGIBLE_ML = 0.3


def summary_of(judged: list[tuple[Change, Remeasured]], small_foci: int, prior: PriorScan, *, is_partial: bool) -> str:
    """Returns the headline's sentence.

    `judged` has the gravest change first. It leaves out the `small_foci`, which the prior does not show.
    """
    # Blood that this read has missed is worth saying even if it is as it was, but not a speck beside more.
    missed = [lesion for _, lesion in judged if not lesion.outlined_ml]
    least_ml = SPECK_ML if any(lesion.greater_ml >= SPECK_ML for lesion in missed) else 0
    changed = [
        (change, lesion)
        for change, lesion in judged
        if change != "unchanged" or (not lesion.outlined_ml and lesion.greater_ml >= least_ml)
    ]
    parts = [lesion_in_words(*pair) for pair in changed[:MOST_CHANGES_IN_HEADLINE]]
    if not judged:
        parts.append("no blood was found then either")
    elif len(changed) > MOST_CHANGES_IN_HEADLINE:
        parts.append(f"{len(changed) - MOST_CHANGES_IN_HEADLINE} more in the report")
    elif len(changed) < len(judged):
        parts.append("otherwise unchanged" if changed else "unchanged")
    if small_foci:
        parts.append("1 small focus may be new" if small_foci == 1 else f"{small_foci} small foci may be new")
    scope = ", as far as both scans reach" if is_partial else ""
    return f"Compared with {prior.in_words}{scope}: {'; '.join(parts)}."


def lesion_in_words(change: Change, lesion: Remeasured) -> str:
    """Returns a phrase such as "left frontal epidural larger, from 14 mL to 21 mL"."""
    name = lesion.lesion.name
    now, before = _millilitres(lesion.volume_ml), _millilitres(lesion.prior_volume_ml)
    if change == "new":  # it may be only one part of a finding, whose whole volume the headline gives too
        return f"{now} of {name} is new"
    if change == "gone":
        return f"{name} of {before} no longer seen"
    if change == "not_compared":
        return f"{name} could not be compared"
    if not lesion.outlined_ml:
        return f"{name} of {before} seems still to be there, though this read did not outline it"
    if change == "unchanged":
        return f"{name} unchanged, {now}"
    return f"{name} {change}, from {before} to {now}"


def explanation_of(change: Change, lesion: Remeasured, slice_name: str, prior_slice_name: str) -> str:
    """Returns a lesion's change in sentences, with where to look in both scans."""
    phrase = lesion_in_words(change, lesion)
    words = phrase[0].upper() + phrase[1:]
    if change == "not_compared":
        words += f": {_why_not_compared(lesion)}"
    if not lesion.is_shown_by_both:
        return f"{words}."
    words += f" ({slice_name}; the prior's {prior_slice_name})."
    if change in ("new", "not_compared") or not lesion.outlined_ml:
        return words
    if not lesion.prior_outlined_ml:
        return f"{words} The prior shows it too, though its read did not outline it."
    reported, remeasured = _millilitres(lesion.prior_outlined_ml), _millilitres(lesion.prior_volume_ml)
    if reported == remeasured or math.isclose(lesion.prior_outlined_ml, lesion.prior_volume_ml, abs_tol=NEGLIGIBLE_ML):
        return words
    return f"{words} Measured alike, the prior has {remeasured}; its own read gave {reported}."


def _why_not_compared(lesion: Remeasured) -> str:
    if not lesion.is_shown_by_both:
        scan = "the prior" if lesion.outlined_ml else "this scan"
        return f"{scan} does not show all of its place"
    if lesion.outline_has_doubled:
        before, now = _millilitres(lesion.prior_outlined_ml), _millilitres(lesion.outlined_ml)
        return f"its outline has grown from {before} to {now}, but its density does not confirm that"
    return "it is tiny, and only one scan shows it"


def _millilitres(volume_ml: float) -> str:
    return volume_in_words(Size(volume_ml=volume_ml), with_range=False)
