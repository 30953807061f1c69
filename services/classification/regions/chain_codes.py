"""Outer boundaries as Freeman chain codes, traced anticlockwise from a piece's first pixel in raster order.

Eight directions: 0 is east, 1 north-east, and so on to 7, south-east. Four: 0 east, 1 north, 2 west, 3 south.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from skimage.measure import label

from services.classification.regions.scanlines import label_runs
from shared.compiled import kernel

_MOVES = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)])


@dataclass(frozen=True, slots=True)
class ChainCode:
    """The outer boundary of one connected piece."""

    start: tuple[int, int]
    """The row and column of the first pixel."""
    code: str
    """One digit per move; empty for an isolated pixel."""
    directions: Literal[4, 8]

    @property
    def length(self) -> float:
        """Returns the boundary's length in pixels, with a diagonal move as the square root of 2."""
        diagonal = sum(map(self.code.count, "1357")) if self.directions == 8 else 0
        return len(self.code) - diagonal + diagonal * math.sqrt(2)


def chain_codes(labels: NDArray[Any], directions: Literal[4, 8] = 8) -> dict[int, list[ChainCode]]:
    """Returns the outer boundary of each 4- or 8-connected piece, for each non-zero value of a 2-D array."""
    pieces = label(labels, connectivity=directions // 4)
    runs, piece_of_run = label_runs(pieces)
    rows, columns, _ = runs[np.unique(piece_of_run, return_index=True)[1]].T
    width = labels.shape[1] + 2
    steps = _MOVES[:: 8 // directions] @ (width, 1)
    moves = np.empty(4 * np.count_nonzero(pieces), np.uint8)  # a boundary passes through a pixel at most four times
    starts = (rows + 1) * width + columns + 1
    ends = np.empty(len(rows), np.int64)
    count = _trace(np.pad(pieces, 1).astype(np.int32).ravel(), starts, steps, moves, ends)
    digits = (moves[:count] + ord("0")).tobytes().decode()
    codes: dict[int, list[ChainCode]] = {}
    begin = 0
    for row, column, end in zip(rows.tolist(), columns.tolist(), ends.tolist(), strict=True):
        codes.setdefault(int(labels[row, column]), []).append(ChainCode((row, column), digits[begin:end], directions))
        begin = end
    return codes


@kernel
def _trace(
    pieces: NDArray[np.int32],
    starts: NDArray[np.int64],
    steps: NDArray[np.int64],
    moves: NDArray[np.uint8],
    ends: NDArray[np.int64],
) -> int:
    """Fills in all the pieces' moves, and where each piece's moves end. Returns the number of moves."""
    directions = len(steps)
    count = 0
    for index, start in enumerate(starts):
        at = start
        heading = directions - 1
        begin = count
        while True:
            # The search resumes one step clockwise of the last move, or two after a diagonal one.
            steps_back = 2 if directions == 8 and heading % 2 else 1
            heading = (heading + directions - steps_back) % directions
            turns = 0
            while turns < directions and pieces[at + steps[heading]] != pieces[start]:
                heading = (heading + 1) % directions
                turns += 1
            if turns == directions or (at == start and count > begin and heading == moves[begin]):
                break
            moves[count] = heading
            count += 1
            at += steps[heading]
        ends[index] = count
    return count
