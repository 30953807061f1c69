"""The mask as a DICOM Segmentation: binary, uncompressed, pixel for pixel on the source's frames."""

from collections import defaultdict

import numpy as np
from highdicom import AlgorithmIdentificationSequence
from highdicom.base import SOPClass
from highdicom.color import CIELabColor
from highdicom.seg import Segmentation, SegmentDescription
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.valuerep import format_number_as_ds

from services.reporting.coding import Plane, Segment
from services.reporting.dicom_identity import VERSION, derived_uid, encode, new_series
from services.reporting.finished import FinishedCase
from services.reporting.formats.references import (
    frame_numbers,
    frame_of_reference_uid,
    identifiers,
    placeholder,
    series_uid,
)
from shared.imaging.geometry import slice_normal
from shared.records.images import MANUFACTURER

DEFAULT_THICKNESS_MM = 5.0
LOSSY = ("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod")


def warm_up() -> None:
    """Makes a first highdicom object, for which highdicom parses 20 MB of the standard's tables."""
    SOPClass("1", "1", 1, "1", uid.SegmentationStorage, 1, "SEG")


def segmentation(finished: FinishedCase) -> bytes:
    """Returns the Segmentation as a DICOM file."""
    regions = finished.regions
    assert regions is not None
    numbers = np.zeros(256, np.uint8)
    numbers[[segment.value for segment in regions.segments]] = range(1, len(regions.segments) + 1)
    result = Segmentation(
        _single_frames(regions.planes, regions.mask.shape[1:]),
        numbers[regions.mask],
        "BINARY",
        [_description(finished, number, segment) for number, segment in enumerate(regions.segments, 1)],
        manufacturer_model_name=MANUFACTURER,
        software_versions=VERSION,
        device_serial_number="0",
        content_label="READROOM",
        content_description="Automatic outlines. For research; not a medical device.",
        **new_series(finished, "segmentation"),
    )
    _refer_to_sources(result, regions.planes)
    for item in (*result.DimensionOrganizationSequence, *result.DimensionIndexSequence):
        item.DimensionOrganizationUID = derived_uid(finished.case.revision_id, "dimensions")
    if "FrameOfReferenceUID" not in result:
        result.PatientOrientation = None
    source = finished.source()
    if source.get("LossyImageCompression") == "01":
        for keyword in filter(source.get, LOSSY):
            result.add(source[keyword])
    result.DerivationDescription = finished.report.notice
    return encode(result, finished)


def tracking_uid(finished: FinishedCase, segment: Segment) -> str:
    """Returns the UID by which the structured report and the Segmentation both name a segment."""
    return derived_uid(finished.case.revision_id, "segment", segment.label)


def _description(finished: FinishedCase, number: int, segment: Segment) -> SegmentDescription:
    return SegmentDescription(
        number,
        segment.label,
        segment.category,
        segment.code,
        "AUTOMATIC",
        AlgorithmIdentificationSequence(
            MANUFACTURER, codes.DCM.ArtificialIntelligence, VERSION, parameters=finished.report.models or None
        ),
        tracking_uid=tracking_uid(finished, segment),
        tracking_id=segment.label,
        anatomic_regions=[segment.site],
        display_color=CIELabColor.from_rgb(*segment.colour),
    )


def _single_frames(planes: list[Plane], shape: tuple[int, ...]) -> list[Dataset]:
    """Returns a placeholder for each plane, whose UID is its index: a scan may be several multi-frame images."""
    first = planes[0].image
    frames = [placeholder(uid.CTImageStorage, str(index), "1") for index in range(len(planes))]
    for frame in frames:
        frame.Rows, frame.Columns = shape
    if not (first.orientation and first.spacing_mm and first.positions_mm):
        frames[0].SOPClassUID = uid.SecondaryCaptureImageStorage  # a radiograph, which has no place in the patient
        return frames
    positions = [plane.image.positions_mm[plane.frame] for plane in planes]
    steps_mm = np.abs(np.diff(positions @ slice_normal(first.orientation)))
    usual_step_mm = round(float(np.median(steps_mm)), 4) if len(steps_mm) else DEFAULT_THICKNESS_MM
    thickness_mm = first.thickness_mm or usual_step_mm
    for frame, position in zip(frames, positions, strict=True):
        frame.FrameOfReferenceUID = frame_of_reference_uid(first)
        frame.ImageOrientationPatient = [format_number_as_ds(value) for value in first.orientation]
        frame.ImagePositionPatient = [format_number_as_ds(value) for value in position]
        frame.PixelSpacing = [format_number_as_ds(value) for value in first.spacing_mm]
        frame.SliceThickness = format_number_as_ds(thickness_mm)
    return frames


def _refer_to_sources(result: Dataset, planes: list[Plane]) -> None:
    """Replaces the references to placeholders with references to the source's images and frames."""
    per_frame = [
        item.DerivationImageSequence[0].SourceImageSequence[0] for item in result.PerFrameFunctionalGroupsSequence
    ]
    # Frames of several segments share one item, so every index is read before any is overwritten.
    for item, plane in [(item, planes[int(item.ReferencedSOPInstanceUID)]) for item in per_frame]:
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = identifiers(plane.image)
        if numbers := frame_numbers(plane):
            item.ReferencedFrameNumber = numbers
    by_series = defaultdict(list)  # a scan may have a series for each slice
    for image in {plane.image.digest: plane.image for plane in planes}.values():
        item = Dataset()
        by_series[series_uid(image)].append(item)
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = identifiers(image)
    result.SourceImageSequence = [item for instances in by_series.values() for item in instances]
    result.ReferencedSeriesSequence = []
    for series, instances in by_series.items():
        item = Dataset()
        result.ReferencedSeriesSequence.append(item)
        item.SeriesInstanceUID, item.ReferencedInstanceSequence = series, instances
