"""The overview as a DICOM image, which every viewer can show."""

import numpy as np
from highdicom.base import SOPClass
from highdicom.sc import SCImage
from PIL import Image
from pydicom.uid import SecondaryCaptureImageStorage

from services.reporting.dicom_identity import encode, new_series
from services.reporting.finished import Finished


def warm_up() -> None:
    """highdicom parses 20 MB of the standard's tables when it makes its first object."""
    SOPClass("1", "1", 1, "1", SecondaryCaptureImageStorage, 1, "OT")


def secondary_capture(picture: Image.Image, finished: Finished) -> bytes:
    image = SCImage(
        np.asarray(picture),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        study_instance_uid="1",  # `encode` gives the real one
        **new_series(finished, "overview"),
    )
    image.PatientOrientation = []  # a page of several slices and text has none
    image.Laterality = ""  # unknown: the findings name their own sides
    image.BurnedInAnnotation = "NO"  # the tag asks about text that identifies the patient
    image.DerivationDescription = finished.report.notice
    return encode(image, finished)
