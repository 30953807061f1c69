"""Telling a file's format from its first bytes, and what a file of no format may once have been."""

import re
from pathlib import PurePosixPath
from typing import Literal

from shared.errors import DamagedDicomError, DamagedImageError, InputError
from shared.imaging.dicom import NOT_AN_IMAGE, read_dataset
from shared.imaging.nifti import is_nifti, nifti_header
from shared.imaging.pictures import DAMAGED

START_BYTES = 16 * 1024**2  # more than any image has before the tags that are looked for here
PICTURE_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|RIFF....WEBP", re.DOTALL)
WHOLE_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".nii", ".nii.gz")
INSTANCE_UID_TAGS = (b"\x08\0\x18\0", b"\0\x08\0\x18")  # little-endian and big-endian
SIGNATURE_BYTES = 16  # of any picture format, with the length or place of what comes next


def format_of(name: str, start: bytes) -> Literal["dicom", "nifti", "picture"]:
    """Returns the format of a file that begins with `start`. Raises InputError if it can have none."""
    if start[128:132] == b"DICM":  # first, since a DICOM preamble may itself be a TIFF header
        return "dicom"
    if is_nifti(start):
        return "nifti"
    if PICTURE_SIGNATURE.match(start):
        return "picture"
    if any(start[:8]) and any(start.find(tag, 0, START_BYTES) >= 0 for tag in INSTANCE_UID_TAGS):
        return "dicom"  # without its preamble
    if any(start[:8]):
        raise InputError(NOT_AN_IMAGE)
    raise _error_for_unwritten_file(name.lower(), is_empty=not start)


def _error_for_unwritten_file(name: str, is_empty: bool) -> InputError:
    """Returns the error for a file that is empty or starts with zeros.

    Only its name still says whether the file was a case by itself, or may have been a slice of a scan.
    """
    cause = "the file is empty" if is_empty else f"it starts with zeros, so it is damaged or {NOT_AN_IMAGE}"
    if name.endswith(WHOLE_IMAGE_SUFFIXES):
        return DamagedImageError(cause)
    suffix = PurePosixPath(name).suffix[1:]
    is_named_like_a_slice = not suffix or suffix.isdigit()  # IM0001, or a UID
    if suffix in ("dcm", "dicom", "ima") or (is_named_like_a_slice and not is_empty):
        return DamagedDicomError(cause)
    return InputError(cause)


def check_start(name: str, start: bytes) -> None:
    """Raises InputError if the first START_BYTES of a larger file show that the rest is not worth its memory."""
    kind = format_of(name, start)
    if kind == "nifti":
        nifti_header(start)
    elif kind == "dicom" and _has_lost_its_study(start):
        raise DamagedDicomError("damaged DICOM: its tags break off, and zeros follow")
    elif kind == "picture" and not start[SIGNATURE_BYTES:].strip(b"\0") and not _is_tiff_with_later_tags(start):
        raise DamagedImageError(DAMAGED)


def _has_lost_its_study(start: bytes) -> bool:
    ends_in_zeros = len(start.rstrip(b"\0")) < len(start) // 2
    return ends_in_zeros and "StudyInstanceUID" not in read_dataset(start, header_only=True)


def _is_tiff_with_later_tags(start: bytes) -> bool:
    """Returns whether this is a TIFF whose tags may lie past `start`. Its pixels may begin with a black border."""
    order: Literal["little", "big"] = "little" if start.startswith(b"II") else "big"
    return start[:2] in (b"II", b"MM") and (b"+" in start[2:4] or int.from_bytes(start[4:8], order) >= len(start))
