"""A pydicom decoding plugin on imagecodecs, which is permissively licensed and reads 12-bit and lossless JPEG."""

import struct
import threading
from itertools import pairwise
from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

from shared.imaging.integrity import jpeg2000, packbits
from shared.models.folder import usable_cores

PLUGIN = "imagecodecs"
JPEG_LS_SCAN, JPEG_LS_END = b"\xff\xda", b"\xff\xd9"
JPEG_LS_ZEROED = bytes(12)  # no code is longer than 64 bits, and each has a 1 (ITU-T T.87, A.5.3)
THREADED_FROM_PIXELS = 2_000_000  # a radiograph; CT slices are decoded several at a time instead
RLE_PADDING = 1024  # bytes past twice a segment's size, more than any writer adds
DECODERS: dict[str, Any] = {
    uid.RLELossless: imagecodecs.packbits_decode,
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(
        (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
        imagecodecs.jpeg2k_decode,
    ),
}
_REGISTERING = threading.Lock()  # slices are decoded on threads, and pydicom refuses a plugin that it has


def is_available(syntax: str) -> bool:
    """Returns whether the plugin decodes this transfer syntax. pydicom calls it by this name."""
    return syntax in DECODERS


def decode_frame(source: bytes, runner: DecodeRunner) -> bytearray:
    """Returns one frame's pixels as little-endian bytes. Raises ValueError if its codestream is not whole.

    A codestream states a size of its own, but gets no more room than the DICOM tags, which were checked, ask for.
    """
    decode = DECODERS[runner.transfer_syntax]
    values = runner.rows * runner.columns * runner.samples_per_pixel
    if decode is imagecodecs.packbits_decode:
        return _decode_run_lengths(source, runner)
    options = {}
    if decode is imagecodecs.jpeg2k_decode:  # it decodes first, and looks at `out` afterwards
        right, bottom, left, top, samples = struct.unpack_from(">4I16xH", source, source.index(jpeg2000.START) + 8)
        if (right - left) * (bottom - top) * samples > values:
            raise ValueError("the codestream is larger than its image")
        options["numthreads"] = usable_cores() if values >= THREADED_FROM_PIXELS else 1
    if decode is imagecodecs.jpegls_decode and not _is_whole_jpeg_ls(source):
        raise ValueError("the codestream is not whole")
    pixels = decode(source, out=bytearray(values * max(2, runner.bits_allocated // 8)), **options)
    if pixels.size != values or not _was_whole(source, runner.transfer_syntax):
        raise ValueError("the codestream is not whole")
    if pixels.ndim == 3:
        runner.set_option("planar_configuration", 0)
        if runner.transfer_syntax in uid.JPEGTransferSyntaxes:
            runner.set_option("photometric_interpretation", "RGB")  # libjpeg has converted it
    return bytearray(np.ascontiguousarray(pixels, f"<{pixels.dtype.kind}{runner.bits_allocated // 8}"))


def _is_whole_jpeg_ls(source: bytes) -> bool:
    """Returns whether the stream has its end and no zeroed stretch. CharLS itself refuses a wrong number of samples."""
    end = source.rfind(JPEG_LS_END)
    return end > 0 and JPEG_LS_ZEROED not in source[source.index(JPEG_LS_SCAN, 0, end) : end].rstrip(b"\0")


def _was_whole(source: bytes, syntax: uid.UID) -> bool:
    """Returns whether a stream is whole. Call it after decoding, which checks the stream's headers and its size."""
    if syntax in uid.JPEGTransferSyntaxes:
        from shared.imaging.integrity import jpeg  # Numba is slow to import, and the listener never needs it

        return jpeg.is_whole(source)
    return syntax in uid.JPEGLSTransferSyntaxes or jpeg2000.is_whole(source)


def _decode_run_lengths(source: bytes, runner: DecodeRunner) -> bytearray:
    """Returns the pixels of an RLE frame (DICOM PS3.5 G).

    It has a PackBits segment for each byte of each sample, the highest first. Some writers pad their segments.
    """
    count, *starts = struct.unpack_from("<16I", source)
    pixels = runner.rows * runner.columns
    room = 2 * pixels + RLE_PADDING
    segments = []
    for start, end in pairwise([*starts[:count], len(source)]):
        packed = source[start:end]
        unpacked = imagecodecs.packbits_decode(packed, out=room)
        if not packbits.is_whole(packed, len(unpacked), pixels, packs_runs=len(source) < count * pixels):
            raise ValueError("a segment is not whole")
        segments.append(np.frombuffer(unpacked, np.uint8, pixels))
    planes = np.reshape(segments, (runner.samples_per_pixel, runner.bits_allocated // 8, pixels))
    runner.set_option("planar_configuration", 1)
    return bytearray(np.stack(list(planes.swapaxes(0, 1)[::-1]), axis=-1))


def register() -> None:
    """Adds the plugin to pydicom's decoders, unless they have it already."""
    with _REGISTERING:
        for decoder in map(get_decoder, DECODERS):
            if PLUGIN not in decoder.available_plugins:
                decoder.add_plugin(PLUGIN, (__name__, decode_frame.__name__))
