"""The whole scan with its outlines burned in, as a series that a viewer scrolls in step with the source.

Each image is a Secondary Capture with the frame of reference, position, orientation, spacing and number of its source
frame. Nothing is resampled, so a tilted or uneven scan keeps its own grid.
"""

import io
import zipfile
from collections.abc import Iterator
from functools import lru_cache

from PIL import Image
from pydicom import Dataset
from pydicom.valuerep import format_number_as_ds

from services.reporting.coding import Plane
from services.reporting.dicom_identity import derived_uid, encode
from services.reporting.finished import FinishedCase
from services.reporting.formats.references import frame_numbers, frame_of_reference_uid, identifiers
from services.reporting.formats.secondary_capture import captured_image
from shared.errors import InputError
from shared.imaging.dicom import read_dataset

COPIED_FROM_SOURCE = ("SliceLocation", "LossyImageCompression")  # some viewers link series by Slice Location


def zipped_slices(finished: FinishedCase) -> bytes:
    """Returns a zip with one DICOM file for each source slice, from the foot to the head."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for number, data in enumerate(_slices(finished), 1):
            # An entry without a date, so that the zip is the same whenever it is made.
            archive.writestr(zipfile.ZipInfo(f"slices/{number:04}.dcm"), data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return packed.getvalue()


def _slices(finished: FinishedCase) -> Iterator[bytes]:
    regions = finished.regions
    assert regions is not None
    assert finished.coding is not None
    assert finished.coding.draw_slice is not None
    images = {plane.image.digest: plane.image for plane in regions.planes}

    @lru_cache(maxsize=1)  # the frames of an enhanced image follow each other
    def read(digest: str) -> Dataset | None:
        try:
            return None if images[digest].damage else read_dataset(finished.originals.read(images[digest]))
        except InputError:
            return None

    patient_and_study = finished.source()
    numbers = finished.report.details.get("image_numbers") or range(1, len(regions.planes) + 1)
    for index, plane in enumerate(regions.planes):
        source = read(plane.image.digest)
        image = _placed(finished.coding.draw_slice(finished.report, regions, index, source), plane, finished)
        image.SOPInstanceUID = derived_uid(finished.case.revision_id, "slices", str(index))
        has_own_number = plane.image.frames == 1 and plane.image.instance_number is not None
        image.InstanceNumber = plane.image.instance_number if has_own_number else numbers[index]
        image.FrameOfReferenceUID = frame_of_reference_uid(regions.planes[0].image)
        for keyword in COPIED_FROM_SOURCE:
            if source and keyword in source:
                image[keyword] = source.get_item(keyword)
        yield encode(image, finished, patient_and_study)


def _placed(picture: Image.Image, plane: Plane, finished: FinishedCase) -> Dataset:
    """Returns the picture as an image that lies where its source frame does, and refers to it."""
    source = plane.image
    assert source.orientation
    assert source.spacing_mm
    image = captured_image(picture, finished, "slices")
    image.Modality = source.modality or "OT"  # viewers link and cross-reference the series of a modality
    image.PositionReferenceIndicator = None
    image.ImagePositionPatient = [format_number_as_ds(value) for value in source.positions_mm[plane.frame]]
    image.ImageOrientationPatient = [format_number_as_ds(value) for value in source.orientation]
    image.PixelSpacing = [format_number_as_ds(value) for value in source.spacing_mm]
    image.SliceThickness = format_number_as_ds(source.thickness_mm) if source.thickness_mm else None
    reference = Dataset()
    reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = identifiers(source)
    if frame_numbers(plane):
        reference.ReferencedFrameNumber = frame_numbers(plane)
    reference.SpatialLocationsPreserved = "YES"
    image.SourceImageSequence = [reference]
    return image
