"""Region growing: absorb each neighbour within a tolerance, first in, first out, the first claim winning.

A neighbour is compared with the adjacent pixel of the region, or with the region's start pixel if `from_start`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.compiled import kernel
from shared.errors import InputError

_FREE, _BARRED = 0, -1


def grow_region(
    image: NDArray[Any],
    point: tuple[int, int],
    tolerance: float,
    mask: NDArray[np.bool_] | None = None,
    from_start: bool = False,
) -> NDArray[np.bool_]:
    """Returns the 4-connected region round `point` (row, column), within `mask`; empty if that excludes the point."""
    return np.asarray(grow(image, start_marks(image.shape, [point]), tolerance, mask, from_start) > 0)


def start_marks(shape: tuple[int, ...], points: list[tuple[int, int]]) -> NDArray[np.signedinteger]:
    """Returns a picture of zeros on which the points (row, column) are numbered from 1."""
    marks = np.zeros(shape, _narrowest_dtype(len(points)))
    for number, (row, column) in enumerate(dict.fromkeys(points), 1):
        if not (0 <= row < shape[0] and 0 <= column < shape[1]):
            raise InputError(f"row {row}, column {column} is outside the image of {shape[0]} rows, {shape[1]} columns")
        marks[row, column] = number
    return marks


def _narrowest_dtype(highest: int) -> np.dtype[Any]:
    """Returns the smallest signed type that holds `highest`. Growing is bound by memory, so fewer bits are faster."""
    return np.min_scalar_type(-1 - highest)


def grow(
    image: NDArray[Any],
    marks: NDArray[Any],
    tolerance: float,
    mask: NDArray[np.bool_] | None = None,
    from_start: bool = False,
    diagonal: bool = False,
) -> NDArray[np.signedinteger]:
    """Returns the labels after all marked pixels have grown at once. Pixels that none reaches stay 0."""
    marks = marks.astype(_narrowest_dtype(int(marks.max())), copy=False)
    labels = np.pad(np.ascontiguousarray(marks if mask is None else np.where(mask, marks, _BARRED)), 1)
    starts = np.flatnonzero(labels > 0)
    starts = starts[np.argsort(labels.ravel()[starts], kind="stable")]
    grown = _grown(image, labels, starts, True, tolerance, from_start, diagonal)
    return grown if mask is None else np.asarray(np.maximum(grown, 0))


def grow_everywhere(
    image: NDArray[Any], first: NDArray[np.intp], tolerance: float, from_start: bool = False, diagonal: bool = False
) -> NDArray[np.int32]:
    """Returns regions numbered from 1, grown in turn from the free pixels of `first` (flat indices), then the rest."""
    labels = np.zeros((image.shape[0] + 2, image.shape[1] + 2), np.int32)
    starts = first + 2 * (first // image.shape[1]) + labels.shape[1] + 1
    return _grown(image, labels, starts, False, tolerance, from_start, diagonal)


def _grown(
    image: NDArray[Any],
    labels: NDArray[Any],
    starts: NDArray[np.intp],
    at_once: bool,
    tolerance: float,
    from_start: bool,
    diagonal: bool,
) -> NDArray[Any]:
    """Returns the grown labels. `labels` and `starts` have a border of one pixel, which spares all bounds checks."""
    labels[[0, -1]] = labels[:, [0, -1]] = _BARRED
    values = np.zeros(labels.shape, image.dtype if image.dtype == np.uint8 else np.float32)
    values[1:-1, 1:-1] = image
    width = labels.shape[1]
    steps: tuple[int, ...] = (-1, 1, -width, width)  # from a pixel to its neighbours, in the flattened picture
    if diagonal:
        steps += (-width - 1, -width + 1, width - 1, width + 1)
    queue = np.empty(labels.size, np.uint32)
    _flood(values.ravel(), labels.reshape(-1), starts, at_once, steps, float(tolerance), from_start, queue)
    return labels[1:-1, 1:-1]


@kernel
def _flood(
    values: NDArray[Any],
    labels: NDArray[Any],
    starts: NDArray[np.intp],
    at_once: bool,
    steps: tuple[int, ...],
    tolerance: float,
    from_start: bool,
    queue: NDArray[np.uint32],
) -> None:
    """Labels the free pixels in place: from all `starts` together if `at_once`, else one new region after another."""
    regions = 0
    for turn in range(1 if at_once else len(starts) + len(values)):
        if at_once:
            tail = len(starts)
            for index in range(tail):
                queue[index] = starts[index]
        else:
            start = starts[turn] if turn < len(starts) else turn - len(starts)
            if labels[start] != _FREE:
                continue
            regions += 1
            labels[start] = regions
            queue[0] = start
            tail = 1
        head = 0
        while head < tail:
            pixel = queue[head]
            head += 1
            label, level = labels[pixel], values[pixel]
            for step in steps:
                neighbour = np.uint32(pixel + step)  # unsigned, so that Numba does not check for a negative index
                if labels[neighbour] == _FREE and abs(np.float32(values[neighbour]) - np.float32(level)) <= tolerance:
                    labels[neighbour] = label
                    queue[tail] = neighbour
                    tail += 1
                    if from_start:
                        values[neighbour] = level  # hands the start pixel's level on
