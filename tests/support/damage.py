"""One picture in every transfer syntax and file format, and the ways in which files get damaged."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

from shared.imaging.dicom import read_dataset, stored_frames
from shared.imaging.pictures import read_picture
from shared.intake.headers import identify
from tests.support import scans
from tests.support.storage_forms import ENCODERS, in_syntax, with_codestream
from tests.three_levels import as_dicom, encoded

END_MARKER = b"\xff\xd9"
LOSSY_ENCODERS = {
    uid.JPEGBaseline8Bit: lambda pixels: imagecodecs.jpeg8_encode(pixels, level=90),
    uid.JPEGExtended12Bit: lambda pixels: imagecodecs.jpeg8_encode(pixels, level=90, bitspersample=12),
    uid.JPEGLSNearLossless: lambda pixels: imagecodecs.jpegls_encode(pixels, level=2),
    uid.JPEG2000: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", level=70, reversible=False),
    uid.HTJ2K: lambda pixels: imagecodecs.htj2k_encode(pixels, level=0.0005, reversible=False),
}
ENCAPSULATED = (uid.RLELossless, *ENCODERS, *LOSSY_ENCODERS)
PICTURE_FORMS = {
    "png": {"format": "PNG"},
    "jpeg": {"format": "JPEG", "quality": 90},
    "optimised jpeg": {"format": "JPEG", "quality": 90, "optimize": True},
    "progressive jpeg": {"format": "JPEG", "quality": 90, "progressive": True},
    "jpeg with restarts": {"format": "JPEG", "quality": 90, "restart_marker_rows": 3},
    "webp": {"format": "WEBP", "quality": 90},
    "lossless webp": {"format": "WEBP", "lossless": True, "method": 0},
    "tiff": {"format": "TIFF"},
    **{
        f"{name} tiff": {"format": "TIFF", "compression": name}
        for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg")
    },
}


def dicom_file(pixels, syntax, fragments=1):
    """`pixels` have 12 bits, of which baseline JPEG keeps 8."""
    if syntax == uid.JPEGBaseline8Bit:
        pixels = (pixels >> 4).astype(np.uint8)
    bits = 12 if syntax == uid.JPEGExtended12Bit else None
    image = pydicom.dcmread(io.BytesIO(as_dicom(pixels, bits=bits, StudyInstanceUID="1.2.3", SOPInstanceUID="1.2.4")))
    if syntax in LOSSY_ENCODERS:
        with_codestream(image, syntax, LOSSY_ENCODERS[syntax](pixels))
    else:
        in_syntax(image, syntax)
    if fragments > 1:
        image.PixelData = encapsulate(list(generate_frames(image.PixelData)), fragments_per_frame=fragments)
    return scans.encoded(image)


def picture_file(pixels, form):
    return encoded(pixels, **PICTURE_FORMS[form])


def cut(data, at, _length=0):
    return data[:at]


def cut_and_closed(data, at, _length=0):
    return data[:at] + END_MARKER


def ending_in_zeros(data, at, _length=0):
    return data[:at].ljust(len(data), b"\0")


def zeroed(data, at, length):
    return (data[:at] + bytes(length) + data[at + length :])[: len(data)]


def zeroed_up_to_the_end_marker(data, at, _length=0):
    return ending_in_zeros(data[:-2], at) + data[-2:]


HARMS = (cut, cut_and_closed, ending_in_zeros, zeroed, zeroed_up_to_the_end_marker)


def codestream_of(data):
    return next(generate_frames(pydicom.dcmread(io.BytesIO(data)).PixelData, number_of_frames=1))


def rewrapped(data, stream):
    """A well-formed file around another stream."""
    image = pydicom.dcmread(io.BytesIO(data))
    return scans.encoded(with_codestream(image, image.file_meta.TransferSyntaxUID, stream))


def png_of_rows(width, height, rows):
    """Well-formed in every chunk, however few the `rows` are."""

    def chunk(name, content):
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))

    header = chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0))
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def slice_pixels(data):
    identify("slice", data)
    return next(stored_frames(read_dataset(data)))


def radiograph_pixels(data):
    identify("radiograph", data)
    return read_picture(data).levels
