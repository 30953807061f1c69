"""Regions as runs of pixels along rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Runs = NDArray[np.int64]
"""One (row, first column, last column) per run, both ends included."""


def label_runs(labels: NDArray[Any]) -> tuple[Runs, NDArray[np.int64]]:
    """The runs of equal, non-zero value in a 2-D array, in raster order, and the value of each."""
    starts = labels != 0
    ends = starts.copy()
    changes = labels[:, 1:] != labels[:, :-1]
    starts[:, 1:] &= changes
    ends[:, :-1] &= changes
    rows, firsts = np.divmod(np.flatnonzero(starts), labels.shape[1])
    lasts = np.flatnonzero(ends) % labels.shape[1]
    return np.column_stack([rows, firsts, lasts]), labels[rows, firsts].astype(np.int64)


@dataclass(frozen=True)
class Scanlines:
    """One region. Its runs are sorted, and neither overlap nor touch."""

    runs: Runs

    @classmethod
    def from_mask(cls, mask: NDArray[np.bool_]) -> Self:
        return cls(label_runs(mask)[0])

    @classmethod
    def from_runs(cls, runs: Iterable[tuple[int, int, int]]) -> Self:
        merged: list[list[int]] = []
        for row, first, last in sorted(runs):
            if merged and merged[-1][0] == row and first <= merged[-1][2] + 1:
                merged[-1][2] = max(merged[-1][2], last)
            else:
                merged.append([row, first, last])
        return cls(np.array(merged, np.int64).reshape(-1, 3))

    @property
    def area(self) -> int:
        return int((self.runs[:, 2] - self.runs[:, 1] + 1).sum())

    def __contains__(self, point: tuple[int, int]) -> bool:
        row, column = point
        begin, end = np.searchsorted(self.runs[:, 0], [row, row + 1])
        return any(first <= column <= last for _, first, last in self.runs[begin:end])

    def __iter__(self) -> Iterator[tuple[int, int]]:
        for row, first, last in self.runs.tolist():
            for column in range(first, last + 1):
                yield row, column
