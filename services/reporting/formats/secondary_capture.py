"""The overview as a DICOM image, which every viewer can show.

Every read makes one, so it does without highdicom, which parses 20 MB of the standard's tables for its first object.
"""

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from services.reporting.dicom_identity import encode, new_series
from services.reporting.finished import FinishedCase


def secondary_capture(picture: Image.Image, finished: FinishedCase) -> bytes:
    """Returns an RGB picture as a Secondary Capture file in the source's study."""
    return encode(captured_image(picture, finished, "overview"), finished)


def captured_image(picture: Image.Image, finished: FinishedCase, output: str) -> Dataset:
    """Returns an RGB picture as a Secondary Capture in the series of this output, still without patient and study."""
    series = new_series(finished, output)
    image = Dataset()
    image.set_pixel_data(np.asarray(picture), "RGB", 8, generate_instance_uid=False)
    image.SOPClassUID, image.SOPInstanceUID = SecondaryCaptureImageStorage, series["sop_instance_uid"]
    image.SeriesInstanceUID, image.SeriesNumber = series["series_instance_uid"], series["series_number"]
    image.SeriesDescription, image.InstanceNumber = series["series_description"], series["instance_number"]
    image.Manufacturer, image.Modality, image.ConversionType = series["manufacturer"], "OT", "DI"
    image.ImageType = ["DERIVED", "SECONDARY", "OTHER"]
    image.PatientOrientation = []  # a page of several slices has none, and a single slice has its direction cosines
    image.Laterality = ""  # unknown: the findings name their own sides
    image.BurnedInAnnotation = "NO"  # the tag asks about text that identifies the patient
    image.DerivationDescription = finished.report.notice
    return image
