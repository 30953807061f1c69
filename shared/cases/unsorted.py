"""A study on which ingestion failed, so that its exam is unknown."""

from collections.abc import Iterable

from shared.imaging.protocols import shows_head
from shared.records.case import Case
from shared.records.identity import by_patient
from shared.records.images import ImageHeader, Selection
from shared.records.report import TWO_PATIENTS, Reason

UNSORTED = Reason(code="failed", message="Readroom's ingestion stage failed on these images.")


def unsorted_selections(images: Iterable[ImageHeader]) -> list[Selection]:
    """Returns one selection for each patient, of a single image: one that may be of a head CT, if there is any."""
    patients = by_patient(images).values()
    reason = UNSORTED if len(patients) == 1 else TWO_PATIENTS
    return [Selection(exam=None, images=[max(theirs, key=_may_be_head_ct)], reason=reason) for theirs in patients]


def may_be_awaited(case: Case) -> bool:
    """Returns whether an unsorted case may be a head CT, so that silence could pass for a negative.

    Other exams, and a study of two patients, must get nothing.
    """
    images = case.selection.images
    return case.is_unsorted and len(images) == 1 and _may_be_head_ct(images[0])


def _may_be_head_ct(image: ImageHeader) -> bool:
    return image.modality == "CT" and shows_head(image) is not False
