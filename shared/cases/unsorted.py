"""A study that was cancelled, or failed, before ingestion told its exam."""

from collections.abc import Iterable

from shared.imaging.protocols import shows_head
from shared.records.case import Case
from shared.records.images import ImageHeader, Selection
from shared.records.report import Reason


def unsorted_selection(images: Iterable[ImageHeader], reason: Reason) -> Selection:
    """The last image of each patient stands for the study, unless an earlier one may be of a head CT."""
    by_patient = {image.patient_id: image for image in sorted(images, key=_may_be_head_ct)}
    return Selection(exam=None, images=list(by_patient.values()), reason=reason)


def may_be_awaited(case: Case) -> bool:
    """Then silence could pass for a negative. Other exams, and a study of two patients, must get nothing."""
    images = case.selection.images
    return case.is_unsorted and len(images) == 1 and _may_be_head_ct(images[0])


def _may_be_head_ct(image: ImageHeader) -> bool:
    return image.modality == "CT" and shows_head(image) is not False
