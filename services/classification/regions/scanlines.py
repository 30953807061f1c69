"""Regions as runs of pixels along rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Runs = NDArray[np.int64]
"""One (row, first column, last column) per run, both ends included."""


def label_runs(labels: NDArray[Any]) -> tuple[Runs, NDArray[np.int64]]:
    """Returns the runs of equal, non-zero value in a 2-D array, in raster order, and the value of each."""
    starts = labels != 0
    ends = starts.copy()
    changes = labels[:, 1:] != labels[:, :-1]
    starts[:, 1:] &= changes
    ends[:, :-1] &= changes
    rows, firsts = np.divmod(np.flatnonzero(starts), labels.shape[1])
    lasts = np.flatnonzero(ends) % labels.shape[1]
    return np.column_stack([rows, firsts, lasts]), labels[rows, firsts].astype(np.int64)
