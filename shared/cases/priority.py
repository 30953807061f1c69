"""Whose turn it is. A lower number goes first: every head CT before any other exam, and each kind by urgency."""

from collections.abc import Sequence
from typing import get_args

from shared.records.images import ImageHeader, Selection, Urgency

URGENCIES = get_args(Urgency)


def of_arrivals(images: Sequence[ImageHeader]) -> int:
    """Before ingestion has told the exam, any CT may be of a head."""
    return _priority(images, any(image.modality == "CT" or image.format == "nifti" for image in images))


def of_selection(selection: Selection) -> int:
    return _priority(selection.images, selection.exam == "head_ct")


def made_urgent(priority: int) -> int:
    return priority - priority % len(URGENCIES)


def _priority(images: Sequence[ImageHeader], is_head_ct: bool) -> int:
    urgency = min((URGENCIES.index(image.urgency) for image in images), default=0)
    return urgency if is_head_ct else len(URGENCIES) + urgency
