"""The source's images as DICOM results refer to them.

highdicom reads tags straight from the source, and fails where one is absent, malformed or in a character set that it
does not know. So it is given stand-ins, and `dicom_identity.encode` puts in the real patient and study afterwards.
"""

from pydicom import DataElement, Dataset, uid

from services.reporting.coding import Plane
from services.reporting.dicom_identity import PATIENT_AND_STUDY, derived_uid
from shared.records.images import ImageHeader


def stand_in(sop_class: str, instance: str, series: str) -> Dataset:
    dataset = Dataset()
    for keyword in PATIENT_AND_STUDY:
        setattr(dataset, keyword, None)
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = "1", series
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, instance
    return dataset


def instance_uid(image: ImageHeader) -> str:
    return image.instance_uid or derived_uid(image.digest)


def series_uid(image: ImageHeader) -> str:
    return image.series_uid or derived_uid(image.study_key, "source series")


def identifiers(image: ImageHeader) -> tuple[str, str]:
    """Class and instance, as the source has them, valid or not: the PACS knows it by no others."""
    return image.sop_class_uid or uid.SecondaryCaptureImageStorage, instance_uid(image)


def name_real_classes(result: Dataset, images: list[ImageHeader]) -> None:
    """Stand-ins are of a class that highdicom knows, which a private or retired one is not."""
    classes = {instance: sop_class for sop_class, instance in map(identifiers, images)}

    def correct(item: Dataset, element: DataElement) -> None:
        if element.keyword == "ReferencedSOPInstanceUID" and element.value in classes:
            item.ReferencedSOPClassUID = classes[element.value]

    result.walk(correct)


def frame_numbers(plane: Plane) -> list[int] | None:
    return [plane.frame + 1] if plane.image.frames > 1 else None
