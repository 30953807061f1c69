"""Information gain, by which ID3 and the KD-Tree choose their splits.

Throughout, `mass` has the shape (classes, cases), and holds each case's weight in the row of its class, else 0.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_VALUES_PER_PASS = 1 << 18  # bounds the memory of the cumulative sums
_TIE_DIGITS = 12  # equal gains stay equal, whatever the order of summation


def entropy(counts: NDArray[Any]) -> float:
    """Returns the entropy of these class counts, in bits."""
    return float(_bits(counts) / counts.sum())


def category_gain(categories: NDArray[Any], mass: Floats, min_cases: int = 1) -> float:
    """Returns the gain, in bits, of one branch per category, or 0 unless two branches have `min_cases`."""
    _, branch, sizes = np.unique(categories, return_inverse=True, return_counts=True)
    if np.count_nonzero(sizes >= min_cases) < 2:
        return 0.0
    counts = np.stack([np.bincount(branch, row) for row in mass])
    return round(entropy(counts.sum(axis=1)) - float(_bits(counts).sum() / counts.sum()), _TIE_DIGITS)


def best_thresholds(
    columns: Floats, order: NDArray[np.intp], mass: Floats, min_cases: int = 1
) -> tuple[Floats, Floats]:
    """Returns each attribute's largest gain by a test `value <= threshold`, and that threshold.

    `columns` is (attributes, all cases). Each row of `order` lists the cases to split, two or more, by rising value.
    """
    totals = mass[:, order[0]].sum(axis=1)
    present = np.flatnonzero(totals)[:, None, None]
    left_sizes = np.arange(1, order.shape[1])
    large_enough = np.minimum(left_sizes, left_sizes[::-1]) >= min_cases
    gains, thresholds = np.empty(len(order)), np.empty(len(order))
    step = max(1, _VALUES_PER_PASS // (order.shape[1] * len(present)))
    for begin in range(0, len(order), step):
        block = slice(begin, begin + step)
        values = np.take_along_axis(columns[block], order[block], axis=1)
        left = mass[present, order[block, :-1]].cumsum(axis=2)
        gain = entropy(totals) - (_bits(left) + _bits(totals[present] - left)) / totals.sum()
        gain = np.where(large_enough & (values[:, :-1] < values[:, 1:]), gain.round(_TIE_DIGITS), 0)
        rows = np.arange(len(gain))
        cut = gain.argmax(axis=1)
        low, high = values[rows, cut], values[rows, cut + 1]
        middle = low / 2 + high / 2
        gains[block] = gain[rows, cut]
        thresholds[block] = np.where(middle < high, middle, low)  # neighbouring floats have no middle
    return gains, thresholds


def _bits(counts: NDArray[Any]) -> Any:
    """Returns the total count times the entropy, over the first axis."""
    return _x_log_x(counts.sum(axis=0)) - _x_log_x(counts).sum(axis=0)


def _x_log_x(x: Any) -> Any:
    return x * np.log2(np.maximum(x, 1e-300))
