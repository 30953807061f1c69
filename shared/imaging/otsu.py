"""Otsu's thresholds for any number of classes, exactly, in O(classes x levels x log levels)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.compiled import kernel
from shared.imaging.histogram import occupied_levels


def otsu_thresholds(counts: NDArray[Any], classes: int = 2) -> list[int]:
    """Returns the rising levels that maximise the variance between classes. Each belongs to the class below it."""
    levels = occupied_levels(counts, classes)
    weights = counts[levels].astype(np.float64)
    masses, moments = np.zeros((2, len(levels) + 1))
    np.cumsum(weights, out=masses[1:])
    np.cumsum(weights * (levels - levels[len(levels) // 2]), out=moments[1:])
    return [int(levels[start - 1]) for start in _class_starts(masses, moments, classes)]


@kernel
def _class_starts(masses: NDArray[np.float64], moments: NDArray[np.float64], classes: int) -> NDArray[np.int64]:
    """Returns the first level of each class after the first, by dynamic programming.

    The best start of the last class never falls as its end rises, which bounds each search.
    """
    size = len(masses) - 1
    score = moments * moments / masses
    best = np.zeros((classes, size + 1), np.int32)
    for last in range(1, classes):
        earlier = score.copy()
        stride = 1
        while stride <= size:
            stride *= 2
        while stride > 1:
            stride //= 2
            for end in range(stride, size + 1, 2 * stride):
                highest = best[last, end + stride] if end + stride <= size else size
                score[end] = -1.0
                for start in range(max(best[last, end - stride], last), min(highest + 1, end)):
                    moment = moments[end] - moments[start]
                    candidate = earlier[start] + moment * moment / (masses[end] - masses[start])
                    if candidate > score[end]:
                        score[end], best[last, end] = candidate, start
    starts = np.empty(classes - 1, np.int64)
    end = size
    for last in range(classes - 1, 0, -1):
        end = starts[last - 1] = best[last, end]
    return starts
