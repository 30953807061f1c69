"""Bytes to an `ImageHeader`, judged by content and without decoding pixels."""

import hashlib
import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from functools import partial
from typing import Any, TypeVar

from pydicom import Dataset, uid
from pydicom.multival import MultiValue
from pydicom.pixels.utils import get_expected_length
from pydicom.valuerep import DA, DT, TM

from shared.errors import DamagedDicomError, InputError, TooLargeError
from shared.imaging.dicom import frame_value, read_dataset
from shared.imaging.limits import MAX_FRAMES
from shared.imaging.nifti import open_nifti
from shared.imaging.pictures import picture_shape
from shared.intake.cached_tags import with_cached_tags
from shared.intake.formats import format_of
from shared.records.images import MANUFACTURER, ImageHeader, Urgency

Value = TypeVar("Value")
PRIORITY_TAGS = ("RequestedProcedurePriority", "ReportingPriority", "StudyPriorityID")
RECENT_DAYS = 2
AGE_UNITS_IN_A_YEAR = {"D": 365, "W": 52, "M": 12, "Y": 1}
NO_AGENT_WORDS = {"NONE", "NO", "N", "N/A", "0"}
PARALLEL_WITHIN = 0.01  # the distance between two frames' direction cosines


class IndexFileError(InputError):
    """A DICOMDIR or its like. It is no fault in a study, and its paths are never followed."""


def identify(name: str, data: bytes, encoding: str | None = None) -> ImageHeader:
    """Returns the header of the image in `data`. `encoding` overrules the character set that a DICOM file names.

    Raises InputError with the cause if the bytes are no image that could be filed under a study.
    """
    kind = format_of(name, data)
    digest = hashlib.sha256(data).hexdigest()
    if kind == "nifti":
        open_nifti(data)
        return ImageHeader(name=name, digest=digest, format="nifti")
    if kind == "picture":
        return ImageHeader(name=name, digest=digest, format="picture", shape=picture_shape(data))
    dataset = read_dataset(data, encoding=encoding)
    if "PixelData" not in dataset:  # pydicom drops every element when compressed pixels end early
        dataset = read_dataset(data, header_only=True, encoding=encoding)
    dataset = with_cached_tags(dataset)
    sop_class = _text(dataset, "SOPClassUID") or _text(dataset.file_meta, "MediaStorageSOPClassUID")
    if sop_class == uid.MediaStorageDirectoryStorage:
        raise IndexFileError("a DICOM index file, not an image")
    if not _text(dataset, "StudyInstanceUID"):
        raise DamagedDicomError("damaged DICOM: it is cut short, or has no Study Instance UID")
    return ImageHeader(
        name=name,
        digest=digest,
        format="dicom",
        encoding=encoding,
        sop_class_uid=sop_class,
        damage=_damage(dataset, sop_class),
        **_identity(dataset),
        **_protocol(dataset),
        **_geometry(dataset),
    )


def _optional(read: Callable[[], Value]) -> Value | None:
    """Returns what `read` gives, or None for a malformed tag: pydicom raises many kinds when it first converts one."""
    try:
        return read()
    except Exception:
        return None


def _text(dataset: Dataset, keyword: str) -> str:
    return _as_text(_optional(lambda: dataset.get(keyword)))


def _as_text(value: object) -> str:
    text = "\\".join(map(str, value)) if isinstance(value, MultiValue) else str(value or "")
    return text.replace("\0", "").strip()


def _finite(value: Any) -> float | None:
    """Returns the value as a number, or None if it is not a finite one, which JSON in the database cannot hold."""
    number = _optional(lambda: float(value))
    return number if number is not None and math.isfinite(number) else None


def _numbers(dataset: Dataset, frame: int, group: str, keyword: str, count: int) -> list[float] | None:
    """Returns a frame's tag as `count` finite numbers, or None if it is anything else."""
    values = _optional(lambda: [float(value) for value in frame_value(dataset, frame, group, keyword)])
    return values if values and len(values) == count and all(map(math.isfinite, values)) else None


def _damage(dataset: Dataset, sop_class: str) -> str | None:
    """Returns why the pixel data cannot be whole, or None if its length gives no reason to doubt it."""
    if "PixelData" not in dataset:
        return "it is cut short: its pixel data is missing" if "Image Storage" in uid.UID(sop_class).name else None
    if _optional(lambda: dataset["PixelData"].is_undefined_length):
        return None
    if isinstance(_optional(lambda: dataset.NumberOfFrames), str):  # no number, and pydicom would multiply the text
        return None
    present = _optional(lambda: len(dataset.PixelData)) or 0
    expected = _optional(lambda: get_expected_length(dataset)) or 0
    return f"it is cut short: {present:,} of {expected:,} bytes of pixel data" if present < expected else None


def studied_at(dataset: Dataset) -> str:
    """Returns the study's date in ISO 8601, with its time and zone if it has valid ones. Empty without a date."""
    day = _iso_date(dataset, "StudyDate")
    time = _optional(lambda: TM(_text(dataset, "StudyTime").replace(":", "")))  # old scanners write colons
    if not day or time is None:
        return day
    offset = _text(dataset, "TimezoneOffsetFromUTC")
    zone = _optional(lambda: datetime.strptime(offset, "%z").tzinfo)
    return datetime.combine(date.fromisoformat(day), time, zone).isoformat(timespec="seconds")


def _iso_date(dataset: Dataset, keyword: str) -> str:
    day = _optional(lambda: DA(_text(dataset, keyword)))
    return day.isoformat() if day else ""


def _issuer(dataset: Dataset) -> str:
    universal = _optional(lambda: _text(dataset.IssuerOfPatientIDQualifiersSequence[0], "UniversalEntityID"))
    return _text(dataset, "IssuerOfPatientID") or universal or ""


def _identity(dataset: Dataset) -> dict[str, Any]:
    sex = _text(dataset, "PatientSex").upper()
    return {
        "patient_id": _text(dataset, "PatientID"),
        "patient_name": _text(dataset, "PatientName"),
        "issuer": _issuer(dataset),
        "birth_date": _iso_date(dataset, "PatientBirthDate"),
        "sex": sex if sex in ("M", "F", "O") else "",
        "accession_number": _text(dataset, "AccessionNumber"),
        "studied_at": studied_at(dataset),
        "age_years": _optional(lambda: _age_years(dataset)),
        "study_uid": _text(dataset, "StudyInstanceUID"),
        "series_uid": _text(dataset, "SeriesInstanceUID") or None,
        "instance_uid": _text(dataset, "SOPInstanceUID") or None,
        "frame_of_reference_uid": _text(dataset, "FrameOfReferenceUID") or None,
        "own_result": _text(dataset, "Manufacturer") == MANUFACTURER,
        "urgency": _urgency(dataset),
    }


def _urgency(dataset: Dataset) -> Urgency:
    """Returns how soon the study is wanted. Its date decides first: an archived study may still be tagged urgent."""
    days_old = _optional(lambda: (datetime.now(UTC).date() - DA(dataset.StudyDate)).days)
    if days_old is not None and days_old > RECENT_DAYS:
        return "bulk"
    orders = [dataset, *(_optional(lambda: list(dataset.RequestAttributesSequence)) or [])]
    asked = {_text(order, keyword).upper() for order in orders for keyword in PRIORITY_TAGS}
    return "urgent" if asked & {"STAT", "HIGH"} else "routine"


def _age_years(dataset: Dataset) -> float:
    age = re.fullmatch(r"(\d+)([DWMY])", _text(dataset, "PatientAge"))
    if age and int(age[1]):
        return int(age[1]) / AGE_UNITS_IN_A_YEAR[age[2]]
    return (DA(dataset.StudyDate) - DA(dataset.PatientBirthDate)).days / 365.25


def _acquired_at_s(dataset: Dataset) -> float:
    if stamp := dataset.get("AcquisitionDateTime"):
        day: Any = DT(stamp)
        time = day
    else:
        day = DA(dataset.get("AcquisitionDate") or "20000101")
        time = TM(dataset.AcquisitionTime)
    return float(day.toordinal() * 86400 + time.hour * 3600 + time.minute * 60 + time.second)


def _contrast(dataset: Dataset) -> bool | None:
    """Returns whether the tags name a contrast agent or deny one, or None if they are silent."""
    agent = _text(dataset, "ContrastBolusAgent").upper()
    if agent in NO_AGENT_WORDS:
        return False
    if agent or _optional(lambda: dataset.get("ContrastBolusAgentSequence")):
        return True
    return None


def _protocol(dataset: Dataset) -> dict[str, Any]:
    def of_first_frame(group: str, keyword: str) -> Any:
        return _optional(partial(frame_value, dataset, 0, group, keyword))

    kernel = of_first_frame("CTReconstructionSequence", "ConvolutionKernel")
    converted_kernel = of_first_frame("UnassignedSharedConvertedAttributesSequence", "ConvolutionKernel")
    intercept = of_first_frame("PixelValueTransformationSequence", "RescaleIntercept")
    rescale_type = of_first_frame("PixelValueTransformationSequence", "RescaleType")
    frame_type = of_first_frame("CTImageFrameTypeSequence", "FrameType")
    energy_kev = of_first_frame("MultienergyCTCharacteristicsSequence", "MonoenergeticEnergyEquivalent")
    energy_kev = energy_kev or _optional(
        lambda: dataset.MultienergyCTCharacteristicsSequence[0].MonoenergeticEnergyEquivalent
    )
    image_type = _text(dataset, "ImageType").upper().split("\\")
    if frame_type:  # an enhanced image may say no more than MIXED of itself
        image_type += [term for term in _as_text(frame_type).upper().split("\\") if term not in image_type]
    return {
        "modality": _text(dataset, "Modality").upper(),
        "image_type": image_type,
        "body_part": _text(dataset, "BodyPartExamined").upper(),
        "description": _text(dataset, "SeriesDescription"),
        "study_description": _text(dataset, "StudyDescription"),
        "kernel": _as_text(kernel or converted_kernel),
        "has_rescale": intercept is not None,
        "rescale_type": _as_text(rescale_type).upper(),
        "energy_kev": _finite(energy_kev),
        "series_number": _optional(lambda: int(dataset.SeriesNumber)),
        "contrast": _contrast(dataset),
        "instance_number": _optional(lambda: int(dataset.InstanceNumber)),
        "acquisition_number": _optional(lambda: int(dataset.AcquisitionNumber)),
        "acquired_at_s": _optional(lambda: _acquired_at_s(dataset)),
    }


def _geometry(dataset: Dataset) -> dict[str, Any]:
    frames = _optional(lambda: int(dataset.NumberOfFrames)) or 1
    if not 0 < frames <= MAX_FRAMES:
        raise TooLargeError(f"it has {frames:,} frames; the limit is {MAX_FRAMES:,}")
    positions = [_numbers(dataset, at, "PlanePositionSequence", "ImagePositionPatient", 3) for at in range(frames)]
    orientation, *others = (
        _numbers(dataset, at, "PlaneOrientationSequence", "ImageOrientationPatient", 6) for at in range(frames)
    )
    parallel = (
        orientation
        and any(orientation[:3])
        and any(orientation[3:])
        and all(other and math.dist(other, orientation) < PARALLEL_WITHIN for other in others)
    )
    spacing = _numbers(dataset, 0, "PixelMeasuresSequence", "PixelSpacing", 2)
    thickness = _optional(lambda: float(frame_value(dataset, 0, "PixelMeasuresSequence", "SliceThickness")))
    return {
        "frames": frames,
        "shape": _optional(lambda: (int(dataset.Rows), int(dataset.Columns))),
        "spacing_mm": spacing if spacing and min(spacing) > 0 else None,
        "thickness_mm": thickness if thickness and 0 < thickness < math.inf else None,
        "orientation": orientation if parallel else None,
        "positions_mm": positions if all(positions) else [],
    }
