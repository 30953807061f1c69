"""The overview as a DICOM image, which every viewer can show."""

import io

import numpy as np
from highdicom.sc import SCImage
from PIL import Image
from pydicom import Dataset

from services.reporting.dicom_identity import derived_uid, stamp
from shared.records.case import Case
from shared.records.images import MANUFACTURER
from shared.records.report import Report

FIRST_SERIES_NUMBER = 9000


def secondary_capture(picture: Image.Image, report: Report, case: Case, source: Dataset) -> bytes:
    """Each revision is a series of its own, since a PACS cannot be told to drop an image."""
    image = SCImage(
        np.asarray(picture),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        study_instance_uid="1",  # `stamp` gives the real one
        series_instance_uid=derived_uid(case.revision_id, "overview", "series"),
        series_number=FIRST_SERIES_NUMBER + case.revision,
        series_description=f"Readroom rev {case.revision}: {report.outcome.replace('_', ' ')} (research use)",
        sop_instance_uid=derived_uid(case.revision_id, "overview"),
        instance_number=1,
        manufacturer=MANUFACTURER,
    )
    stamp(image, source)
    image.PatientOrientation = None  # a page of several slices and text has none
    image.Laterality = None  # unknown: the findings name their own sides
    image.BurnedInAnnotation = "NO"  # the tag asks about text that identifies the patient
    image.DerivationDescription = report.notice
    buffer = io.BytesIO()
    image.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
