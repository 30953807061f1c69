"""Telling rows that were overwritten in a file from a picture's own borders, by its pixels.

A file is overwritten from any byte to any byte, so the blank starts or ends within a row, in the middle of the
picture. A border runs along whole rows, or at a slant, and is about as wide at the top as at the bottom.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

STEP_PX = 12  # the pixels compared on either side of the place where a blank starts
DEPTH_ROWS = 5  # the rows compared before a blank
SHORTEST_STREAK_PX = 256  # a disk's sector of 16-bit pixels
LEAST_LEVELS = 3  # fewer, and it is a label, a frame or a mask
WIDEST_FOOTER = 0.2  # of the height, beyond the opposite border; a panoramic has no teeth in its last fifth
LONGEST_PICTURE = 3  # width over height; a panoramic has up to 2.5


def has_lost_rows(pixels: NDArray[Any], is_uncompressed: bool) -> bool:
    """Returns whether `pixels`, (rows, columns) or with channels, hold blank rows that are no border.

    Blanks of whole rows or within one count only where the pixels were stored uncompressed, with no other check.
    """
    channels = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    if is_uncompressed and _has_streak_of_zeros(channels[0]):
        return True
    return any(_has_lost_rows(channel, is_uncompressed) for channel in channels)


def _has_streak_of_zeros(plane: NDArray[Any]) -> bool:
    """Returns whether a part of one row is 0, with picture above and below. A drawn box has marks that cross."""
    samples = plane[:, :: SHORTEST_STREAK_PX // 8] == 0
    alone = samples[2:-2] & ~samples[1:-3] & ~samples[3:-1]
    for row in np.flatnonzero(alone.sum(axis=1) >= 8) + 2:
        for start, end in _runs(plane[row] == 0):
            beside = plane[[row - 2, row - 1, row + 1, row + 2], start:end].astype(np.float64)
            if SHORTEST_STREAK_PX <= end - start < plane.shape[1] and _is_picture(np.abs(beside)):
                return True
    return False


def _has_lost_rows(plane: NDArray[Any], is_uncompressed: bool) -> bool:
    height, width = plane.shape
    bands = _blank_bands(plane)
    at_an_edge = [(start, end) for start, end in bands if start < DEPTH_ROWS or end > height - DEPTH_ROWS]
    borders = sum(end - start for start, end in at_an_edge)
    for start, end in bands:
        is_at_an_edge = (start, end) in at_an_edge
        # How much wider it is than the opposite border, if it is a border itself.
        unmatched_rows = 2 * (end - start) - borders if is_at_an_edge else end - start
        if is_at_an_edge and borders > end - start and abs(unmatched_rows) <= 1:
            continue  # a frame, whose picture may slant by so little that its edge has a single step
        sides = (
            _rows_before_blank(plane[:start], plane[start, 0]),
            _rows_before_blank(plane[end:][::-1, ::-1], plane[end - 1, 0]),
        )
        if any(map(_breaks_off_within_a_row, sides)):
            return True
        if is_at_an_edge:
            is_no_border = unmatched_rows > WIDEST_FOOTER * height and max(map(_share_broken_off, sides)) > 0.5
        else:
            is_one_picture = min(map(_share_broken_off, sides)) > 0.98  # a row of films has gaps in it
            may_part_two_films = width <= LONGEST_PICTURE * min(start, height - end)
            is_no_border = unmatched_rows > 2 and not may_part_two_films and is_one_picture
        if is_uncompressed and is_no_border:
            return True
    return False


def _blank_bands(plane: NDArray[Any]) -> list[tuple[int, int]]:
    """Returns the first row and the end of each run of rows that have one value each."""
    blank = (plane[:, ::32] == plane[:, :1]).all(axis=1)
    blank[blank] = (plane[blank] == plane[blank, :1]).all(axis=1)
    return _runs(blank)


def _runs(flags: NDArray[np.bool_]) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def _rows_before_blank(rows: NDArray[Any], blank_value: Any) -> NDArray[np.float64]:
    """Returns how far the last of `rows`, which lead up to a blank, differ from it; none if they are too few."""
    if len(rows) < DEPTH_ROWS:
        return np.zeros((DEPTH_ROWS, 1))
    return np.abs(rows[-DEPTH_ROWS:].astype(np.float64) - float(blank_value))


def _is_picture(rows: NDArray[np.float64]) -> bool:
    """Returns whether `rows` have texture, and differ from the blank by much more than from each other."""
    noise = np.abs(np.diff(rows, axis=0)).mean()
    return len(np.unique(rows)) >= LEAST_LEVELS and bool(np.median(rows[-1]) > 2 * noise and rows.all())


def _breaks_off_within_a_row(approach: NDArray[np.float64]) -> bool:
    *_, previous, last = approach
    stop = len(np.trim_zeros(last, "b"))
    if not 1 < stop < len(last):
        return False
    around = slice(max(stop - STEP_PX, 0), stop + STEP_PX)
    kept = slice(around.start, stop - 1)  # the last pixel may have lost some of its bytes
    if not (_is_picture(approach[:-1, around]) and _is_picture(approach[:, kept])):
        return False
    # A slanting or rounded edge has a like step in every row.
    step = np.count_nonzero(previous[stop:])
    earlier_steps = abs(len(np.trim_zeros(approach[0], "b")) - len(np.trim_zeros(previous, "b")))
    return bool(step >= STEP_PX and step > 4 * earlier_steps)


def _share_broken_off(approach: NDArray[np.float64]) -> float:
    """Returns the share of the width's middle half along which picture meets the blank."""
    middle = approach[:-1, approach.shape[1] // 4 : -approach.shape[1] // 4]  # the last row may be a part of one
    filled = middle.all(axis=0)
    return float(filled.mean()) if filled.any() and _is_picture(middle[:, filled]) else 0.0
