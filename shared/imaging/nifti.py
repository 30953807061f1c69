"""Opening NIfTI files held in memory."""

import gzip
import io
import math
from typing import Any

from shared.errors import InputError

MAX_VOXELS = 1024 * 1024 * 1024


def is_nifti(data: bytes) -> bool:
    """Gzip is taken as NIfTI: nothing else that Readroom reads comes in it."""
    return data[:2] == b"\x1f\x8b" or data[344:348] == b"n+1\0" or data[4:8] == b"n+2\0"


def open_nifti(data: bytes) -> Any:
    """A nibabel image whose voxels are not read yet, but are known to be all there."""
    import nibabel

    stream: Any = gzip.GzipFile(fileobj=io.BytesIO(data)) if data[:2] == b"\x1f\x8b" else io.BytesIO(data)
    try:
        kind = nibabel.Nifti2Image if stream.read(8)[4:] == b"n+2\0" else nibabel.Nifti1Image
        stream.seek(0)
        image: Any = kind.from_stream(stream)
    except Exception as error:  # gzip and nibabel raise many kinds
        raise InputError("not a NIfTI image, or its header is damaged") from error
    voxels = math.prod(image.shape)
    if not 0 < voxels <= MAX_VOXELS:
        raise InputError(f"it has {voxels:,} voxels; the limit is {MAX_VOXELS:,}")
    try:
        stream.seek(image.dataobj.offset + voxels * image.get_data_dtype().itemsize - 1)
        complete = bool(stream.read(2))  # one byte past the end, so that gzip checks its sum
    except Exception:
        complete = False
    if not complete:
        raise InputError("damaged NIfTI: its voxel data is corrupt or cut short")
    return image
