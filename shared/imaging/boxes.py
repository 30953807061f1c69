"""Compares boxes, each given as x0, y0, x1, y1."""

import numpy as np
from numpy.typing import ArrayLike


def intersection_over_union(first: ArrayLike, second: ArrayLike) -> float:
    """Returns the area that two boxes share, as a share of the area that they cover."""
    starts, ends = np.reshape([first, second], (2, 2, 2)).swapaxes(0, 1)
    shared = (ends.min(0) - starts.max(0)).clip(0).prod()
    return float(shared / ((ends - starts).prod(1).sum() - shared))
