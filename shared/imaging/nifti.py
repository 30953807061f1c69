"""Opening NIfTI files held in memory."""

import gzip
import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.errors import DamagedImageError, InputError, TooLargeError
from shared.imaging.limits import GB, MAX_FILE_BYTES, MAX_VOXELS

CUT_SHORT = "damaged NIfTI: its voxel data is corrupt or cut short"
PADDING = bytes(64)  # more zeros than a gzip file itself ends in


def is_nifti(data: bytes) -> bool:
    """Returns whether a file starts as NIfTI or as gzip, in which nothing else that Readroom reads comes."""
    return data[:2] == b"\x1f\x8b" or data[344:348] == b"n+1\0" or data[4:8] == b"n+2\0"


def open_nifti(data: bytes) -> Any:
    """Returns a nibabel image whose voxels are not read yet, but are known to be all there."""
    image = nifti_header(data)
    stream = image.dataobj.file_like
    try:
        stream.seek(_end_of_voxels(image) - 1)
        complete = bool(stream.read(1))
        stream.seek(MAX_FILE_BYTES)  # gzip checks its sum at its own end, which damage can put far past the voxels
        complete = complete and not stream.read(1)
    except Exception:
        complete = False
    if not complete:
        raise DamagedImageError(CUT_SHORT)
    return image


def nifti_header(data: bytes) -> Any:
    """Returns a nibabel image that is within the limits. Nothing past its header is unpacked."""
    import nibabel

    stream: Any = _unzipped(data) if data[:2] == b"\x1f\x8b" else io.BytesIO(data)
    try:
        kind: Any = nibabel.Nifti2Image if stream.read(8)[4:] == b"n+2\0" else nibabel.Nifti1Image
        stream.seek(0)
        header = kind.header_class(stream.read(kind.header_class.sizeof_hdr))  # its extensions may be of any size
        image = kind(kind.ImageArrayProxy(stream, header), header.get_best_affine(), header)
    except Exception as error:  # gzip and nibabel raise many kinds
        raise InputError("not NIfTI, or its header is damaged; other gzip files must be unpacked first") from error
    if min(image.shape, default=0) < 1:
        raise DamagedImageError("damaged NIfTI: it has no voxels")
    if math.prod(image.shape) > MAX_VOXELS or _end_of_voxels(image) > MAX_FILE_BYTES:
        raise TooLargeError(
            f"it has more than {MAX_VOXELS:,} voxels, or unpacks to more than {MAX_FILE_BYTES // GB} GB"
        )
    return image


def _unzipped(data: bytes) -> gzip.GzipFile:
    if data.endswith(PADDING):  # which gzip would skip a byte at a time
        data = data.rstrip(b"\0") + PADDING
    return gzip.GzipFile(fileobj=io.BytesIO(data))


def stored_voxels(image: Any) -> NDArray[Any]:
    """Returns the unscaled voxels of a checked file's first three axes.

    They are read plane by plane, since nibabel would hold a gzipped volume twice.
    """
    columns, rows, planes = (*image.shape, 1, 1)[:3]  # a file may have fewer axes
    voxels = np.empty((planes, rows, columns), image.get_data_dtype())
    stream = image.dataobj.file_like
    stream.seek(image.dataobj.offset)
    for plane in voxels:
        if stream.readinto(plane) < plane.nbytes:  # the file has changed since it was checked
            raise DamagedImageError(CUT_SHORT)
    return voxels.T


def _end_of_voxels(image: Any) -> int:
    return int(image.dataobj.offset + math.prod(image.shape) * image.get_data_dtype().itemsize)
