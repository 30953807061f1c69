"""Job priorities. A lower number goes first: exams that may show an emergency, then the rest, each by urgency."""

from collections.abc import Sequence
from typing import get_args

from shared.exams import EMERGENCIES
from shared.records.images import ImageHeader, Selection, Urgency

URGENCIES = get_args(Urgency)
BACKFILL_OFFSET = 2 * len(URGENCIES)  # added for a back-fill, so that its head CTs do not hold up live radiographs


def of_arrivals(images: Sequence[ImageHeader]) -> int:
    """Returns the priority of images whose exam ingestion has yet to tell, so that any CT may be of a head."""
    return _priority(images, any(image.modality == "CT" or image.format == "nifti" for image in images))


def of_selection(selection: Selection) -> int:
    """Returns the priority of reading the selected images."""
    priority = _priority(selection.images, selection.exam in EMERGENCIES)
    is_background = all(image.urgency == "bulk" and image.delivery_scope != "all" for image in selection.images)
    return priority + BACKFILL_OFFSET if is_background else priority


def made_urgent(priority: int) -> int:
    """Returns the priority that the same kind of exam has when it is urgent."""
    return priority % BACKFILL_OFFSET - priority % len(URGENCIES)


def _priority(images: Sequence[ImageHeader], may_be_emergency: bool) -> int:
    urgency = min((URGENCIES.index(image.urgency) for image in images), default=0)
    return urgency if may_be_emergency else len(URGENCIES) + urgency
