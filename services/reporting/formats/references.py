"""The source's images as DICOM results refer to them.

highdicom reads tags straight from the source, and fails where one is absent, malformed or in a character set that it
does not know. So it is given stand-ins, and `dicom_identity.encode` puts in the real patient and study afterwards.
"""

from pydicom import Dataset, uid

from services.reporting.coding import Plane
from services.reporting.dicom_identity import PATIENT_AND_STUDY, derived_uid
from shared.records.images import ImageHeader


def stand_in(sop_class: str, instance_uid: str, series_uid: str) -> Dataset:
    dataset = Dataset()
    dataset.update(dict.fromkeys(PATIENT_AND_STUDY))
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = "1", series_uid
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, instance_uid
    return dataset


def series_uid(image: ImageHeader) -> str:
    return image.series_uid or derived_uid(image.study_key, "source series")


def identifiers(image: ImageHeader) -> tuple[str, str]:
    """Class and instance, as the source has them, valid or not: the PACS knows it by no others."""
    return image.sop_class_uid or uid.SecondaryCaptureImageStorage, image.instance_uid or derived_uid(image.digest)


def frame_numbers(plane: Plane) -> list[int] | None:
    return [plane.frame + 1] if plane.image.frames > 1 else None
