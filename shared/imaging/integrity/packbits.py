"""Whether PackBits data, the run lengths of DICOM and of TIFF, is whole."""

LONGEST_LITERAL = 128
ZEROED_RUNS = bytes(16)


def is_whole(packed: bytes, unpacked_bytes: int, expected_bytes: int, packs_runs: bool) -> bool:
    """Returns whether `packed` gave the bytes that were expected of it, apart from a writer's padding.

    Each two zeros unpack to one. A writer that `packs_runs`, as nearly all do, never writes many zeros in a row.
    """
    content = packed.rstrip(b"\0")
    trailing_zeros = len(packed) - len(content)
    surplus = unpacked_bytes - expected_bytes
    if not 0 <= surplus <= 1 + trailing_zeros // 2:
        return False
    zeros_in_image = trailing_zeros - 2 * surplus
    if packs_runs:
        return ZEROED_RUNS not in content and zeros_in_image < len(ZEROED_RUNS)
    return bytes(2 * LONGEST_LITERAL) not in content and zeros_in_image < 2 * LONGEST_LITERAL
