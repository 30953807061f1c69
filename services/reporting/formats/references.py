"""The source's images as DICOM results refer to them.

highdicom reads tags straight from the source, and fails where one is absent, malformed or in a character set that it
does not know. So it is given placeholders, and `dicom_identity.encode` adds the real patient and study afterwards.
"""

from pydicom import DataElement, Dataset, uid

from services.reporting.coding import Plane
from services.reporting.dicom_identity import PATIENT_AND_STUDY, derived_uid
from shared.records.images import ImageHeader


def placeholder(sop_class: str, instance: str, series: str) -> Dataset:
    """Returns a dataset that has only these UIDs, and an empty patient and study."""
    dataset = Dataset()
    for keyword in PATIENT_AND_STUDY:
        setattr(dataset, keyword, None)
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = "1", series
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, instance
    return dataset


def instance_uid(image: ImageHeader) -> str:
    """Returns the image's SOP Instance UID, or one derived from its bytes if it has none."""
    return image.instance_uid or derived_uid(image.digest)


def series_uid(image: ImageHeader) -> str:
    """Returns the image's Series Instance UID, or one derived from its study if it has none."""
    return image.series_uid or derived_uid(image.study_key, "source series")


def frame_of_reference_uid(image: ImageHeader) -> str:
    """Returns the image's Frame of Reference UID, or one derived from its series if it has none."""
    return image.frame_of_reference_uid or derived_uid(series_uid(image), "frame of reference")


def identifiers(image: ImageHeader) -> tuple[str, str]:
    """Returns the SOP class and instance as the source has them, valid or not: the PACS knows it by no others."""
    return image.sop_class_uid or uid.SecondaryCaptureImageStorage, instance_uid(image)


def restore_sop_classes(result: Dataset, images: list[ImageHeader]) -> None:
    """Gives each reference in a result the SOP class of its source image.

    Placeholders are of a class that highdicom knows, which a private or retired one is not.
    """
    classes = {instance: sop_class for sop_class, instance in map(identifiers, images)}

    def correct(item: Dataset, element: DataElement) -> None:
        if element.keyword == "ReferencedSOPInstanceUID" and element.value in classes:
            item.ReferencedSOPClassUID = classes[element.value]

    result.walk(correct)


def frame_numbers(plane: Plane) -> list[int] | None:
    """Returns the plane's Referenced Frame Number, or None if its image has a single frame."""
    return [plane.frame + 1] if plane.image.frames > 1 else None
