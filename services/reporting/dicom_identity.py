"""What makes a result part of its source's study, and recognisably Readroom's."""

import hashlib
from importlib.metadata import version

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.uid import UID
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from shared.records.images import MANUFACTURER

PATIENT_AND_STUDY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyInstanceUID",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
)
IF_PRESENT = (
    "SpecificCharacterSet",
    "IssuerOfPatientID",
    "IssuerOfPatientIDQualifiersSequence",
    "IssuerOfAccessionNumberSequence",
    "StudyDescription",
)


def derived_uid(*parts: str) -> UID:
    """The same parts give the same UID, so that a result made or sent twice is one object in the PACS."""
    return UID(f"2.25.{int.from_bytes(hashlib.sha256('|'.join(parts).encode()).digest()[:16])}")


def stamp(result: Dataset, source: Dataset) -> None:
    """Copy the patient and study from a freshly read source. Text is copied as bytes, with its character set, so
    that even a name declared in the wrong one matches the PACS's record."""
    for keyword in (*PATIENT_AND_STUDY, *IF_PRESENT):
        element = source.get_item(keyword)
        if element is None:
            if keyword in PATIENT_AND_STUDY:
                setattr(result, keyword, None)
        elif (kind := dictionary_VR(keyword)) in CUSTOMIZABLE_CHARSET_VR:
            result.add_new(keyword, kind, element.value)
        else:
            result[keyword] = source[keyword]
    result.ManufacturerModelName = MANUFACTURER
    result.SoftwareVersions = version("readroom")
