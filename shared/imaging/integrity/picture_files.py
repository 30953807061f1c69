"""Whether the compressed data of a PNG, JPEG, TIFF or WebP file is whole."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import imagecodecs
from PIL import Image
from PIL import TiffImagePlugin as Tiff

from shared.imaging.integrity import packbits

ZEROED = bytes(8)
INFLATE_STEP = 16 * 1024  # gives at most a thousand times as much
PNG_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # in a pixel, by colour type
WEBP_SPARE_BYTES = {b"VP8 ": 8, b"VP8L": 2}  # more than a lossy or a lossless writer adds after the last pixel


def is_whole(image: Image.Image, data: bytes) -> bool:
    """Returns whether the file `data`, which Pillow has decoded as `image`, is whole. Some damage raises instead."""
    if image.format == "PNG":
        return _is_whole_png(image, data)
    if image.format == "WEBP":
        return _is_whole_webp(data)
    if isinstance(image, Tiff.TiffImageFile):
        return _is_whole_tiff(image.tag_v2, data)
    return _is_whole_jpeg(data)


def _is_whole_jpeg(stream: bytes) -> bool:
    from shared.imaging.integrity import jpeg  # Numba is slow to import

    return jpeg.is_whole(stream)


def _inflated_bytes(stream: bytes, most: int) -> int:
    """Returns the size of a zlib stream once its checksum has been met, or 0 if it has no end within `most` bytes."""
    inflater = zlib.decompressobj()
    size = 0
    for at in range(0, len(stream), INFLATE_STEP):
        size += len(inflater.decompress(stream[at : at + INFLATE_STEP]))
        if inflater.eof or size > most:
            break
    return size if inflater.eof else 0


def _is_whole_png(image: Image.Image, data: bytes) -> bool:
    """Returns whether a PNG is whole. Pillow checks its sums only when asked, and leaves missing rows black."""
    with Image.open(io.BytesIO(data)) as unread:
        unread.verify()
    width, height, depth, colour_type = struct.unpack_from(">2I2B", data, 16)
    if any(image.crop((0, height - 1, width, height)).tobytes().strip(b"\0")):
        return True
    expected: int = height * (1 + (width * depth * PNG_SAMPLES[colour_type] + 7) // 8)
    return _inflated_bytes(b"".join(_png_pixel_chunks(data)), 2 * expected) >= expected


def _png_pixel_chunks(data: bytes) -> Iterator[bytes]:
    at, name = 8, b""
    while name != b"IEND":
        length, name = struct.unpack_from(">I4s", data, at)
        if name == b"IDAT":
            yield data[at + 8 : at + 8 + length]
        at += 12 + length


def _is_whole_webp(data: bytes) -> bool:
    """Returns whether a WebP stream needs its last bytes, as only a whole one does.

    WebP has no checksum, and codes flat borders as zeros.
    """
    at = 12
    while at + 8 <= len(data):
        name, length = struct.unpack_from("<4sI", data, at)
        if name in WEBP_SPARE_BYTES:
            stream = data[at + 8 : at + 8 + length]
            return ZEROED not in stream or not _decodes_as_webp(name, stream[: -WEBP_SPARE_BYTES[name]])
        at += 8 + length + length % 2
    return True  # an animation, whose frames lie within other chunks


def _decodes_as_webp(name: bytes, stream: bytes) -> bool:
    stream = stream[: len(stream) // 2 * 2]  # a chunk of odd length would need a byte of padding
    chunk = b"WEBP" + name + struct.pack("<I", len(stream)) + stream
    try:
        imagecodecs.webp_decode(b"RIFF" + struct.pack("<I", len(chunk)) + chunk)
    except imagecodecs.WebpError:
        return False
    return True


def _is_whole_tiff(tags: Any, data: bytes) -> bool:
    """Returns whether each strip or tile is whole. libtiff stops once one is full, whatever is left of its data."""
    starts = tags.get(Tiff.TILEOFFSETS) or tags[Tiff.STRIPOFFSETS]
    compression = Tiff.COMPRESSION_INFO[tags.get(Tiff.COMPRESSION, 1)]
    if not all(starts):
        return False
    lengths = tags.get(Tiff.TILEBYTECOUNTS) or tags.get(Tiff.STRIPBYTECOUNTS, ())
    sizes = _strip_sizes(tags)
    for index, (start, length) in enumerate(zip(starts, lengths, strict=False)):
        strip = data[start : start + length]
        size = sizes[index % len(sizes)]
        if compression == "jpeg":
            whole = _is_whole_jpeg(tags.get(Tiff.JPEGTABLES, b"").removesuffix(b"\xff\xd9") + strip)
        elif compression in ("tiff_deflate", "tiff_adobe_deflate"):
            whole = _inflated_bytes(strip, 2 * sizes[0]) > 0
        elif compression == "tiff_lzw":  # after two codes of 0, a writer has a code for both
            whole = ZEROED not in strip
        elif compression == "packbits":
            unpacked = len(imagecodecs.packbits_decode(strip, out=2 * sizes[0] + len(strip)))
            packs_runs = sum(lengths[: len(sizes)]) < sum(sizes)
            whole = any(packbits.is_whole(strip, unpacked, expected, packs_runs) for expected in (size, sizes[0]))
        else:
            whole = True
        if not whole:
            return False
    return True


def _strip_sizes(tags: Any) -> list[int]:
    """Returns the unpacked bytes of each strip of one plane, or of any tile."""
    samples = tags.get(Tiff.SAMPLESPERPIXEL, 1) if tags.get(Tiff.PLANAR_CONFIGURATION, 1) == 1 else 1
    width, height = tags.get(Tiff.TILEWIDTH, tags[Tiff.IMAGEWIDTH]), tags[Tiff.IMAGELENGTH]
    row_bytes = (width * samples * tags.get(Tiff.BITSPERSAMPLE, (1,))[0] + 7) // 8
    if Tiff.TILELENGTH in tags:
        return [row_bytes * tags[Tiff.TILELENGTH]]
    rows = tags.get(Tiff.ROWSPERSTRIP, height)
    return [row_bytes * min(rows, height - top) for top in range(0, height, rows)]
