"""Whether a JPEG 2000 or HTJ2K codestream (ITU-T T.800, annex A) has all its tiles, with no stretch of zeros."""

import math
import struct
from collections import defaultdict

START = b"\xff\x4f\xff\x51"  # with the marker of the size segment, which always comes first
SIZE_MARKER = b"\xff\x51"
CODING_STYLE = b"\xff\x52"
TILE_PART = b"\xff\x90"
DATA = b"\xff\x93"
END_OF_CODESTREAM = b"\xff\xd9"
BYPASS, HIGH_THROUGHPUT = 0x01, 0x40  # the code-block styles that store raw bits
MOST_ARITHMETIC_ZEROS = 12  # bytes; the arithmetic coder writes zeros only while it is always surprised
MOST_RAW_ZEROS = 64  # a row of equal coefficients along a straight border


def is_whole(stream: bytes) -> bool:
    """Returns whether a stream that OpenJPEG has decoded is whole. What follows its end marker is ignored."""
    header, at = _header(stream, stream.index(START) + 2, until=TILE_PART)
    right, bottom, _, _, width, height, left, top, components = struct.unpack_from(">2x8IH", header[SIZE_MARKER])
    tiles = math.ceil((right - left) / width) * math.ceil((bottom - top) / height)
    most_zeros, flat_bytes = _sound_zeros(header[CODING_STYLE], min(width, right), min(height, bottom), components)

    parts_found, parts_stated = defaultdict[int, int](int), defaultdict[int, int](int)
    while stream.startswith(TILE_PART, at):
        tile, length, parts = struct.unpack_from(">4xHIxB", stream, at)
        parts_found[tile] += 1
        parts_stated[tile] = max(parts, parts_stated[tile])
        _, start = _header(stream, at, until=DATA)
        at = at + length if length else stream.rfind(END_OF_CODESTREAM)  # the last part need not state its length
        data = stream[start:at]
        if not data or bytes(most_zeros + flat_bytes) in data or bytes(most_zeros) in data[flat_bytes:]:
            return False
    has_every_part = all(parts_found[tile] >= stated for tile, stated in parts_stated.items())
    ends_here = stream.startswith(END_OF_CODESTREAM, at) or not stream[at:].strip(b"\0")
    return len(parts_found) == tiles and has_every_part and ends_here


def _header(stream: bytes, at: int, until: bytes) -> tuple[dict[bytes, bytes], int]:
    """Returns the segments from `at` by their markers, and the position of the marker `until`."""
    segments = {}
    while not stream.startswith(until, at):
        marker, length = struct.unpack_from(">2sH", stream, at)
        if length < 2:
            raise ValueError("a segment of the codestream has no length")
        segments[marker] = stream[at + 4 : at + 2 + length]
        at += 2 + length
    return segments, at


def _sound_zeros(coding_style: bytes, width: int, height: int, components: int) -> tuple[int, int]:
    """Returns more zeros than a sound tile has in a row, and how many of its first bytes may be zeros besides.

    An empty packet is a byte of zeros, and a code block that adds nothing to a layer is a bit. Raw bits are zeros
    wherever the lowest resolution, which comes first, is flat.
    """
    layers, levels, block_width, block_height, block_style = struct.unpack_from(">2xHx4B", coding_style)
    precinct_sizes = coding_style[10:] or b"\xff" * (levels + 1)  # two exponents for each resolution, smallest first
    precincts = sum(
        math.ceil(width / 2 ** (halvings + size % 16)) * math.ceil(height / 2 ** (halvings + size // 16))
        for halvings, size in enumerate(reversed(precinct_sizes))
    )
    blocks = width * height // 2 ** (block_width + block_height + 4)
    in_headers = components * (layers * precincts + (blocks // 8 if layers > 1 else 0))
    if block_style & (BYPASS | HIGH_THROUGHPUT):
        return in_headers + MOST_RAW_ZEROS, components * width * height // 4**levels
    return in_headers + MOST_ARITHMETIC_ZEROS, 0
