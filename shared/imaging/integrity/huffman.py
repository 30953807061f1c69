"""Stepping through JPEG's Huffman-coded data (ITU-T T.81, annexes F, G and H) without working out any pixel.

Each walk returns the number of bits that it used. Its `data` comes from `unstuffed`.
"""

import numpy as np
from numpy.typing import NDArray

from shared.compiled import kernel

Bytes = NDArray[np.uint8]
Table = NDArray[np.uint16]  # for any 16 bits, the code that they start with: its length * 256 + its symbol, or 0
NO_SUCH_CODE = 2**40  # added to a position, so that it lies past the end of any data
SPARE_BYTES = 3  # so that 16 bits can be fetched from any position
SIXTEEN_ZEROS = 0xF0  # the symbol for that many coefficients of 0
MOST_EQUAL_COEFFICIENTS = 48  # in a row, in any picture; zeroed data gives whole blocks of them
WINDOW_BITS = 13
STEP_BITS = 15  # a step's last sample may reach past its window
STEPS_PER_FETCH = 3  # of 64 bits, of which up to 7 are already used


def lookup_table(counts: bytes, symbols: bytes) -> Table:
    """Returns the table for a DHT segment's `counts` of codes of each length, and their `symbols`."""
    lengths = np.repeat(np.arange(1, 17, dtype=np.uint16), list(counts))
    entries = np.repeat(lengths * 256 + np.frombuffer(symbols, np.uint8), 1 << (16 - lengths))
    table = np.zeros(2**16, np.uint16)
    table[: len(entries)] = entries
    return table


@kernel
def unstuffed(stuffed: Bytes) -> Bytes:
    """Returns the data of a scan without the zero that follows each 0xFF in it, and with SPARE_BYTES added."""
    data = np.zeros(len(stuffed) + SPARE_BYTES, np.uint8)
    size = previous = 0
    for byte in stuffed:
        data[np.uint64(size)] = byte
        size += (previous != 0xFF) | (byte != 0)
        previous = byte
    return data[: size + SPARE_BYTES]


@kernel
def _next_16_bits(data: Bytes, at: int) -> int:
    byte = np.uint64(min(at >> 3, len(data) - SPARE_BYTES))
    one = np.uint64(1)
    three_bytes = np.int64(data[byte]) << 16 | np.int64(data[byte + one]) << 8 | np.int64(data[byte + one + one])
    return int(three_bytes >> (8 - (at & 7)) & 0xFFFF)


@kernel
def _read_code(data: Bytes, at: int, table: Table) -> tuple[int, int]:
    """Returns the position after the code at `at`, and its symbol."""
    entry = int(np.int64(table[_next_16_bits(data, at)]))
    return at + (entry >> 8 if entry else NO_SUCH_CODE), entry & 0xFF


@kernel
def _skip_difference(data: Bytes, at: int, table: Table) -> int:
    at, size = _read_code(data, at, table)
    return at + size % 16  # the difference of size 16 has no further bits


@kernel
def _read_empty_blocks(data: Bytes, at: int, size: int) -> tuple[int, int]:
    """Returns the position after an end-of-band run, and its number of blocks."""
    return at + size, (1 << size) + (_next_16_bits(data, at) >> (16 - size))


@kernel
def _window_steps(table: Table) -> Bytes:
    """Returns, for any WINDOW_BITS bits of a lossless scan, the length in bits and the count of the samples in them."""
    steps = np.zeros((2**WINDOW_BITS, 2), np.uint8)
    for window in range(2**WINDOW_BITS):
        used = 0
        while used < WINDOW_BITS:
            entry = np.int64(table[window << (16 - WINDOW_BITS + used) & 0xFFFF])
            if entry == 0 or used + (entry >> 8) > WINDOW_BITS or used + (entry >> 8) + entry % 16 > STEP_BITS:
                break
            used += int((entry >> 8) + entry % 16)
            steps[window, 0] = used
            steps[window, 1] += 1
    return steps


@kernel
def walk_grey_samples(data: Bytes, samples: int, table: Table) -> int:
    """Walks a lossless scan of one component, such as a CT slice, several samples at a step."""
    at = 0
    steps = _window_steps(table)
    while samples and at < NO_SUCH_CODE:
        if samples >= STEPS_PER_FETCH * WINDOW_BITS and at >> 3 < len(data) - 8:
            bits = np.uint64(0)
            for byte in range(8):
                bits = bits << np.uint64(8) | np.uint64(data[np.uint64(at >> 3) + np.uint64(byte)])
            bits <<= np.uint64(at & 7)
            for _ in range(STEPS_PER_FETCH):
                window = bits >> np.uint64(64 - WINDOW_BITS)
                used, walked = steps[window, 0], steps[window, 1]
                bits <<= np.uint64(used)
                at += used
                samples -= walked
            if walked:
                continue
        at = _skip_difference(data, at, table)
        samples -= 1
    return at


@kernel
def walk_samples(data: Bytes, units: int, components: Bytes, tables: Table) -> int:
    """Walks `units` of a lossless scan, each with a sample of each of `components`, which index `tables`."""
    at = 0
    for _ in range(units):
        for component in components:
            at = _skip_difference(data, at, tables[component])
        if at >= NO_SUCH_CODE:
            break
    return at


@kernel
def walk_blocks(
    data: Bytes, coded: NDArray[np.int64], components: Bytes, dc: Table, ac: Table, first: int, last: int
) -> int:
    """Walks a first pass over the coefficients `first` to `last`. A unit has a block of each of `components`.

    `coded` has an element for each unit, and gets a bit for each coefficient that is not 0.
    """
    at = empty_blocks = 0
    for unit in range(len(coded)):
        for component in components:
            if first == 0:
                at = _skip_difference(data, at, dc[component])
            table = ac[component]
            index = max(first, 1)
            while index <= last and not empty_blocks:
                at, symbol = _read_code(data, at, table)
                zeros, size = symbol >> 4, symbol & 15
                if size == 0 and symbol != SIXTEEN_ZEROS:
                    at, empty_blocks = _read_empty_blocks(data, at, zeros)
                elif size and index + zeros > last:
                    return NO_SUCH_CODE
                elif size:
                    coded[unit] |= 1 << (index + zeros)
                at += size
                index += zeros + 1
            empty_blocks = max(empty_blocks - 1, 0)
        if at >= NO_SUCH_CODE:
            break
    return at + NO_SUCH_CODE * empty_blocks


@kernel
def walk_refinement(data: Bytes, coded: NDArray[np.int64], table: Table, first: int, last: int) -> int:
    """Walks a later pass of a progressive scan, in which each coefficient that is already `coded` gets a bit."""
    at = empty_blocks = made_of_zeros = 0
    for block in range(len(coded)):
        index = first
        while index <= last:
            zeros, size = 64, 0  # in an empty block, no run of zeros ends
            if not empty_blocks:
                is_zeros = _next_16_bits(data, at) == 0
                at, symbol = _read_code(data, at, table)
                made_of_zeros = made_of_zeros + 1 if is_zeros and symbol & 15 else 0
                if symbol & 15 or symbol == SIXTEEN_ZEROS:
                    zeros, size = symbol >> 4, symbol & 15
                else:
                    at, empty_blocks = _read_empty_blocks(data, at, symbol >> 4)
            while index <= last and (zeros or coded[block] >> index & 1):
                is_coded = coded[block] >> index & 1
                at += is_coded  # a coded coefficient gets one more bit, and is no part of the run of zeros
                zeros += is_coded - 1
                index += 1
            if size > 1 or (size and index > last) or made_of_zeros > MOST_EQUAL_COEFFICIENTS or at >= NO_SUCH_CODE:
                return NO_SUCH_CODE
            if size:
                coded[block] |= 1 << index
            at += size
            index += 1
        empty_blocks = max(empty_blocks - 1, 0)
    return at + NO_SUCH_CODE * empty_blocks
