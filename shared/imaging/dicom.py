"""Reading DICOM files as they come, and their pixels."""

import io
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid
from pydicom.pixels import get_decoder, iter_pixels

from shared.errors import DamagedDicomError, InputError
from shared.imaging import codecs

MAX_FRAME_PIXELS = 100_000_000
NOT_AN_IMAGE = "not a DICOM, NIfTI, PNG, JPEG or TIFF image"


def read_dataset(data: bytes, *, header_only: bool = False) -> Dataset:
    """Parse a file, with or without its preamble and file meta. Raises InputError for anything else."""
    try:
        dataset = dcmread(io.BytesIO(data), force=True, stop_before_pixels=header_only)
        is_dicom = dataset.preamble is not None or "SOPInstanceUID" in dataset
    except Exception as error:  # pydicom raises many kinds on damaged bytes
        if data[128:132] == b"DICM":
            raise DamagedDicomError("damaged DICOM: its header cannot be parsed") from error
        raise InputError(NOT_AN_IMAGE) from error
    if not is_dicom:
        raise InputError(NOT_AN_IMAGE)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = {
            (True, True): uid.ImplicitVRLittleEndian,
            (False, True): uid.ExplicitVRLittleEndian,
            (False, False): uid.ExplicitVRBigEndian,
        }[dataset.original_encoding]  # type: ignore[index]
    return dataset


def frame_value(dataset: Dataset, frame: int, group: str, keyword: str) -> Any:
    """A tag's value for one frame: from its functional group in an enhanced image, else from the top level."""
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or []
    for groups in (*per_frame[frame : frame + 1], *(dataset.get("SharedFunctionalGroupsSequence") or [])):
        for item in groups.get(group) or []:
            if keyword in item:
                return item.get(keyword)
    return dataset.get(keyword)


def stored_frames(dataset: Dataset, indices: list[int] | None = None) -> Iterator[NDArray[Any]]:
    """Stored values, frame by frame, with colour as RGB. Raises InputError if they cannot be decoded."""
    codecs.register()
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        get_decoder(syntax)
    except NotImplementedError:
        raise InputError(f"its transfer syntax, {syntax.name} ({syntax}), is not supported") from None
    if (dataset.get("Rows") or 0) * (dataset.get("Columns") or 0) > MAX_FRAME_PIXELS:
        raise InputError(f"it has more than {MAX_FRAME_PIXELS:,} pixels")
    plugin = codecs.PLUGIN if codecs.is_available(syntax) else ""
    try:
        yield from iter_pixels(dataset, indices=indices, decoding_plugin=plugin)
    except Exception as error:  # each codec has its own kinds
        raise InputError(f"its pixel data ({syntax.name}) is damaged or cut short") from error
