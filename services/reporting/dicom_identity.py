"""What makes a result part of its source's study, and recognisably Readroom's."""

import hashlib
import io
from importlib.metadata import version
from typing import Any

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.uid import UID, SecondaryCaptureImageStorage
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from services.reporting.finished import FinishedCase
from shared.records.dental import INTRAORAL_MODALITY
from shared.records.images import MANUFACTURER

VERSION = version("readroom")
# For each output, what its Series Numbers count from, and what its Series Description adds.
SERIES = {
    "overview": (9000, ""),
    "segmentation": (9100, ", outlines"),
    "measurements": (9200, ", report"),
    "pdf": (9300, ", PDF"),
    "slices": (9400, ", all slices"),
}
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
    """Returns a UID that depends only on `parts`, so that a result made or sent twice is one object in the PACS."""
    digest = hashlib.sha256("|".join(parts).encode()).digest()
    return UID(f"2.25.{int.from_bytes(digest[:16])}")


def new_series(finished: FinishedCase, output: str) -> dict[str, Any]:
    """Returns the UIDs, number and description of an output's series, as keyword arguments for highdicom.

    Each revision is a series of its own, since a PACS cannot be told to drop an image. Intraoral images
    come one by one, though, so their revisions are the instances of one series, whose name gives no outcome.
    """
    case = finished.case
    first_number, kind = SERIES[output]
    outcome = finished.report.outcome_in_words
    series = {
        "series_instance_uid": derived_uid(case.revision_id, output, "series"),
        "series_number": first_number + case.revision,
        "series_description": f"Readroom rev {case.revision}: {outcome}{kind} (research use)",
        "sop_instance_uid": derived_uid(case.revision_id, output),
        "instance_number": 1,
        "manufacturer": MANUFACTURER,
    }
    if case.selection.images[0].modality == INTRAORAL_MODALITY:
        return series | {
            "series_instance_uid": derived_uid(case.id, str(case.corrections), output, "series"),
            "series_number": first_number + 1 + case.corrections,
            "series_description": f"Readroom: intraoral images{kind} (research use)",
            "instance_number": case.revision,
        }
    return series


def encode(result: Dataset, finished: FinishedCase, source: Dataset | None = None) -> bytes:
    """Returns a result as a DICOM file in the source's study.

    It is dated like the report, so that it is the same whenever it is made. A caller with many results passes
    `finished.source()`, so that it is read once.
    """
    _copy_patient_and_study(result, source or finished.source())
    _set_dates(result, finished)
    result.ManufacturerModelName, result.SoftwareVersions = MANUFACTURER, VERSION
    buffer = io.BytesIO()
    result.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def _set_dates(result: Dataset, finished: FinishedCase) -> None:
    """Sets a result's dates and times.

    Timezone Offset From UTC holds for every date and time in a file (PS3.3 C.12.1.1.8), the study's included. So a
    result is dated in its source's zone, and states none for the whole file if the source does not. Contribution
    DateTime has a zone of its own, so it always says when the result was made.
    """
    zone = finished.patient.study_zone
    made_at = finished.made_at.astimezone(zone) if zone else finished.made_at
    if zone:
        result.TimezoneOffsetFromUTC = f"{made_at:%z}"
    day, time = f"{made_at:%Y%m%d}", f"{made_at:%H%M%S}"
    result.InstanceCreationDate = result.ContentDate = result.SeriesDate = day
    result.InstanceCreationTime = result.ContentTime = result.SeriesTime = time
    if result.SOPClassUID == SecondaryCaptureImageStorage:
        result.DateOfSecondaryCapture, result.TimeOfSecondaryCapture = day, time
    purpose, equipment = Dataset(), Dataset()
    purpose.CodeValue, purpose.CodingSchemeDesignator, purpose.CodeMeaning = "109102", "DCM", "Processing Equipment"
    equipment.PurposeOfReferenceCodeSequence = [purpose]
    equipment.Manufacturer, equipment.ContributionDateTime = MANUFACTURER, f"{made_at:%Y%m%d%H%M%S%z}"
    result.ContributingEquipmentSequence = [equipment]  # in place of highdicom's note of itself, dated now


def _copy_patient_and_study(result: Dataset, source: Dataset) -> None:
    """Copies the patient and study from a freshly read source.

    Text is copied as bytes, with its character set, so that even a name declared in the wrong one matches the PACS's
    record.
    """
    for keyword in (*PATIENT_AND_STUDY, *IF_PRESENT):
        element = source.get_item(keyword)
        if element is None:
            if keyword in PATIENT_AND_STUDY:
                setattr(result, keyword, None)
        elif dictionary_VR(keyword) in CUSTOMIZABLE_CHARSET_VR:
            result.add_new(keyword, dictionary_VR(keyword), element.value)
        else:
            result[keyword] = source[keyword]
