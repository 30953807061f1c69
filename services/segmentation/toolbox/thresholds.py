"""Thresholds that hold for the whole picture, depend on a neighbourhood, or depend on position."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.blocks import map_blocks
from shared.compiled import kernel
from shared.imaging.histogram import level_counts, threshold_labels
from shared.imaging.otsu import otsu_thresholds

LOCAL_WINDOW_PX = 15
_BLOCK_ROWS = 128


def otsu(levels: NDArray[Any], classes: int = 3) -> NDArray[np.uint8]:
    """Returns a label from 0 for each pixel, by the thresholds that maximise the variance between classes."""
    return threshold_labels(levels, otsu_thresholds(level_counts(levels), classes))


def valley(bins: NDArray[Any], classes: int | None = None) -> NDArray[np.uint8]:
    """Returns a label per peak of the histogram: the `classes` most prominent, or all that are prominent enough."""
    from shared.imaging.peaks import valley_thresholds  # loads SciPy, which the other thresholds do without

    return threshold_labels(bins, valley_thresholds(level_counts(bins), classes))


def local(levels: NDArray[Any], window: int = LOCAL_WINDOW_PX, k: float = 0, offset: float = 0) -> NDArray[np.uint8]:
    """Returns 1 above the window's mean + `k` x its standard deviation + `offset`. The window's side is odd."""
    out = np.empty(levels.shape, np.uint8)
    above = partial(_above_window, levels.astype(np.uint16), window // 2, float(k), float(offset), out)
    map_blocks(above, len(levels), max(_BLOCK_ROWS, 4 * window))
    return out


@kernel
def _above_window(
    levels: NDArray[np.uint16], radius: int, k: float, offset: float, out: NDArray[np.uint8], start: int, stop: int
) -> None:
    """Fills rows of `out`. The running sums are whole numbers, so rounding never lifts a flat window over its mean."""
    rows, columns = levels.shape
    count = (2 * radius + 1) ** 2
    sums, squares = np.zeros(columns, np.int64), np.zeros(columns, np.int64)
    for row in range(start - 2 * radius - 1, stop):
        entering, leaving = levels[min(max(row + radius, 0), rows - 1)], levels[max(row - radius - 1, 0)]
        is_full = np.int64(row >= start)
        for column in range(columns):
            new, old = np.int64(entering[column]), np.int64(leaving[column]) * is_full
            sums[column] += new - old
            squares[column] += new * new - old * old
        if not is_full:
            continue
        total = square = 0
        for column in range(-radius - 1, radius):
            total += sums[min(max(column, 0), columns - 1)]
            square += squares[min(max(column, 0), columns - 1)]
        for column in range(columns):
            right, left = min(column + radius, columns - 1), max(column - radius - 1, 0)
            total += sums[right] - sums[left]
            square += squares[right] - squares[left]
            margin = offset * count
            if k:
                margin += k * np.sqrt(max(float(count) * square - float(total) * total, 0.0))
            out[row, column] = np.int64(levels[row, column]) * count - total > margin


def dynamic(levels: NDArray[Any], tile: int | None = None) -> NDArray[np.uint8]:
    """Returns 1 above Otsu's threshold per tile, interpolated between the tiles' centres.

    A tile's side is about `tile`, by default a quarter of the shorter side. A flat tile takes the whole picture's.
    """
    side = tile or max(min(levels.shape) // 4, 16)
    row_cuts, column_cuts = (np.linspace(0, n, max(round(n / side), 1) + 1).astype(int) for n in levels.shape)
    overall = _otsu_or(levels, int(levels.max()))
    thresholds = np.array(
        [
            [_otsu_or(patch, overall) for patch in np.split(band, column_cuts[1:-1], axis=1)]
            for band in np.split(levels, row_cuts[1:-1])
        ]
    )
    columns, column_centres = np.arange(levels.shape[1]), (column_cuts[:-1] + column_cuts[1:] - 1) / 2
    lines = np.array([np.interp(columns, column_centres, line) for line in thresholds], np.float32)
    rises = np.diff(lines, axis=0, append=lines[-1:])
    places = np.interp(np.arange(len(levels)), (row_cuts[:-1] + row_cuts[1:] - 1) / 2, np.arange(len(lines)))
    out = np.empty(levels.shape, np.uint8)

    def fill(start: int, stop: int) -> None:
        fractions, above = np.modf(places[start:stop])
        line = above.astype(int)
        out[start:stop] = levels[start:stop] > lines[line] + rises[line] * fractions[:, None].astype(np.float32)

    map_blocks(fill, len(levels), _BLOCK_ROWS)
    return out


def _otsu_or(levels: NDArray[Any], otherwise: int) -> int:
    lowest = levels.min()
    counts = level_counts(levels - lowest)
    return otherwise if counts[0] == levels.size else int(lowest) + otsu_thresholds(counts)[0]
