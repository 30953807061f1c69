"""Whether a JPEG stream (ITU-T T.81) holds the data of its whole image, no less and no more.

libjpeg paints grey whatever is missing and skips whatever is left over, and neither Pillow nor imagecodecs tells.
"""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from shared.imaging.integrity import huffman

SEQUENTIAL, EXTENDED, PROGRESSIVE, LOSSLESS = 0xC0, 0xC1, 0xC2, 0xC3
ARITHMETIC = (0xC9, 0xCA, 0xCB)
HUFFMAN_TABLES, END, SCAN, QUANTISATION_TABLES, RESTART_INTERVAL = 0xC4, 0xD9, 0xDA, 0xDB, 0xDD
SEGMENT_OR_END = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
RESTART = re.compile(rb"\xff[\xd0-\xd7]")
DC, AC = 0x00, 0x10  # a table's class, to which its number is added
NARROWEST_BAND = 5  # coefficients; in a scan of fewer, a straight edge or a ramp can make them all equal
ZEROED_SCAN = bytes(16)  # some 40 equal coefficients in a row, which no picture has
NO_TABLE = np.zeros(2**16, np.uint16)


@dataclass
class _Component:
    identifier: int
    across: int  # blocks in each unit of an interleaved scan
    down: int
    finished: set[int] = field(default_factory=set)  # the coefficients whose last bit has come
    coded: NDArray[np.int64] | None = None  # see `huffman.walk_blocks`


@dataclass
class _Frame:
    process: int
    rows: int
    columns: int
    components: list[_Component]

    def layout(self, scanned: list[_Component]) -> tuple[int, list[int]]:
        """Returns a scan's number of units, and for each block of a unit its component's index in `scanned`."""
        side = 1 if self.process == LOSSLESS else 8
        width = side * max(component.across for component in self.components)
        height = side * max(component.down for component in self.components)
        if len(scanned) == 1:
            [only] = scanned
            return math.ceil(self.columns * only.across / width) * math.ceil(self.rows * only.down / height), [0]
        blocks = [index for index, each in enumerate(scanned) for _ in range(each.across * each.down)]
        return math.ceil(self.columns / width) * math.ceil(self.rows / height), blocks


def is_whole(stream: bytes) -> bool:
    """Returns whether a stream that libjpeg has decoded is whole. What follows its end marker is ignored."""
    frame = _Frame(0, 0, 0, [])
    tables = dict(_standard_tables())
    interval = 0
    for marker, content, data in _segments(stream):
        if marker in ARITHMETIC:  # rare, and any bits decode to something, so only gross damage is told
            return all(ZEROED_SCAN not in data for _, _, data in _segments(stream)) and b"\xff\xd9" in stream
        if marker in (SEQUENTIAL, EXTENDED, PROGRESSIVE, LOSSLESS):
            rows, columns = struct.unpack_from(">xHH", content)
            parts = [_Component(name, *divmod(blocks, 16)) for name, blocks in struct.iter_unpack("BBx", content[6:])]
            frame = _Frame(marker, rows, columns, parts)
        elif marker == HUFFMAN_TABLES:
            tables.update(_huffman_tables(content))
        elif marker == QUANTISATION_TABLES and _has_step_of_zero(content):
            return False
        elif marker == RESTART_INTERVAL:
            interval = int.from_bytes(content)
        elif marker == SCAN and not _is_whole_scan(frame, tables, interval, content, data):
            return False
    return bool(frame.components) and all(len(component.finished) == 64 for component in frame.components)


def warm_up() -> None:
    """Compiles the kernels that walk Huffman data, or loads them from the cache."""
    pixels = np.zeros((8, 8), np.uint8)
    for lossless in (False, True):
        is_whole(bytes(imagecodecs.jpeg8_encode(pixels, lossless=lossless)))
    huffman.walk_refinement(np.zeros(huffman.SPARE_BYTES, np.uint8), np.zeros(0, np.int64), NO_TABLE, 1, 63)


def _segments(stream: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yields each segment's marker, its content, and the data between it and the next."""
    found = SEGMENT_OR_END.search(stream)
    while found and (marker := found[0][1]) != END:
        start = found.end()
        end = start + max(2, int.from_bytes(stream[start : start + 2]))
        found = SEGMENT_OR_END.search(stream, end)
        yield marker, stream[start + 2 : end], stream[end : found.start() if found else None]


def _huffman_tables(content: bytes) -> Iterator[tuple[int, huffman.Table]]:
    while len(content) > 16:
        counts = content[1:17]
        end = 17 + sum(counts)
        symbols = content[17:end]
        is_zeroed = bytes(3) in symbols  # each symbol has one code
        yield content[0], NO_TABLE if is_zeroed else huffman.lookup_table(counts, symbols)
        content = content[end:]


@cache
def _standard_tables() -> dict[int, huffman.Table]:
    """Returns the tables of annex K, which a video frame may leave out. libjpeg writes them unless it optimises."""
    stream = bytes(imagecodecs.jpeg8_encode(np.zeros((8, 8, 3), np.uint8), optimize=False))
    contents = [content for marker, content, _ in _segments(stream) if marker == HUFFMAN_TABLES]
    return dict(_huffman_tables(b"".join(contents)))


def _has_step_of_zero(content: bytes) -> bool:
    while content:
        step_bytes = 1 + (content[0] >> 4)
        if not np.frombuffer(content, f">u{step_bytes}", 64, offset=1).all():
            return True
        content = content[1 + 64 * step_bytes :]
    return False


def _is_whole_scan(frame: _Frame, tables: dict[int, huffman.Table], interval: int, header: bytes, data: bytes) -> bool:
    names, selectors = header[1:-3:2], header[2:-3:2]
    scanned = [component for component in frame.components if component.identifier in names]
    dc = np.array([tables.get(DC + (selector >> 4), NO_TABLE) for selector in selectors])
    ac = np.array([tables.get(AC + (selector & 15), NO_TABLE) for selector in selectors])
    first, last, precision = header[-3:] if frame.process == PROGRESSIVE else (0, 63, 0)
    is_refinement, bits_to_come = divmod(precision, 16)
    if not bits_to_come:
        for component in scanned:
            component.finished.update(range(first, last + 1))
    # Where the code of all zeros stands for a coefficient, zeros are no flat border, but can give whole blocks.
    has_coefficients = frame.process != LOSSLESS and not is_refinement and last - first >= NARROWEST_BAND - 1
    if has_coefficients and (ac[:, 0] & 15).any() and ZEROED_SCAN in data:
        return False

    units, blocks = frame.layout(scanned)
    components = np.array(blocks, np.uint8)
    coded = np.zeros(0 if frame.process == LOSSLESS else units, np.int64)
    if first > 0:  # such a scan has one component, and builds on that component's earlier ones
        if scanned[0].coded is None:
            scanned[0].coded = coded
        coded = scanned[0].coded

    def bits_used(piece: huffman.Bytes, start: int, end: int) -> int:
        if frame.process == LOSSLESS and len(components) == 1:
            return huffman.walk_grey_samples(piece, end - start, dc[0])
        if frame.process == LOSSLESS:
            return huffman.walk_samples(piece, end - start, components, dc)
        if not is_refinement:
            return huffman.walk_blocks(piece, coded[start:end], components, dc, ac, first, last)
        if first == 0:
            return (end - start) * len(components)
        return huffman.walk_refinement(piece, coded[start:end], ac[0], first, last)

    starts = range(0, units, interval or units)
    pieces = RESTART.split(data) if interval else [data]
    if len(pieces) < len(starts) or any(pieces[len(starts) :]):
        return False
    for start, stuffed in zip(starts, pieces, strict=False):
        piece = huffman.unstuffed(np.frombuffer(stuffed, np.uint8))
        used = bits_used(piece, start, min(start + starts.step, units))
        if not _ends_at(piece[: -huffman.SPARE_BYTES].tobytes(), math.ceil(used / 8)):
            return False
    return True


def _ends_at(piece: bytes, end: int) -> bool:
    """Returns whether the data ends at `end`, but for filler. Zeros that run across the end have replaced data."""
    filler = piece[end:]
    return end <= len(piece) and not filler.strip(b"\0\xff") and not piece.startswith(bytes(3), end - 1)
