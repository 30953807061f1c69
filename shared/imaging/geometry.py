"""Where a stack of parallel slices lies in the patient. Coordinates are DICOM's: mm toward left, back and head."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.records.base import Record

SAME_POSITION_MM = 0.05


def slice_normal(orientation: Sequence[float]) -> NDArray[np.float64]:
    """Returns the unit normal of an Image Orientation, pointing toward the head; zero for a degenerate one."""
    normal = np.cross(orientation[:3], orientation[3:]).astype(np.float64)
    return normal * math.copysign(1 / max(float(np.linalg.norm(normal)), 1e-6), normal[2])


def _stack_normal(
    orientation: Sequence[float], first_mm: Sequence[float], last_mm: Sequence[float]
) -> NDArray[np.float64]:
    normal = slice_normal(orientation)
    return -normal if normal @ np.subtract(last_mm, first_mm) < 0 else normal


@lru_cache(maxsize=16)  # a read asks hundreds of times
def _upright_flips(
    orientation: tuple[float, ...], first_mm: tuple[float, ...], last_mm: tuple[float, ...]
) -> tuple[bool, int, int]:
    """Returns whether to transpose, and the steps along rows and columns, to stand the header's patient upright."""
    across, down = np.reshape(orientation, (2, 3))
    transposed = bool(abs(across[0]) < abs(down[0]))
    if transposed:
        across, down = down, across
    row_step = 1 if down[1] > 0 else -1
    # Left, back and head are right-handed, so the image is never shown in a mirror.
    normal = _stack_normal(orientation, first_mm, last_mm)
    column_step = 1 if np.cross(across, row_step * down) @ normal > 0 else -1
    return transposed, row_step, column_step


class Geometry(Record):
    """The source's pixel grid, with its slices from foot to head."""

    orientation: list[float]  # the direction of rising column, then of rising row
    spacing_mm: tuple[float, float]  # between rows, between columns
    positions_mm: list[tuple[float, float, float]]  # of each slice's first pixel
    quarter_turns: int = 0  # anticlockwise, that put the face up where the head does not lie as the header says

    @property
    def normal(self) -> NDArray[np.float64]:
        """Returns the slices' unit normal, pointing from the first to the last."""
        return _stack_normal(self.orientation, self.positions_mm[0], self.positions_mm[-1])

    @property
    def heights_mm(self) -> NDArray[np.float64]:
        """Returns each slice's distance along the normal. A tilted gantry makes them closer than the table's steps."""
        return np.asarray(self.positions_mm @ self.normal)

    @property
    def upright_spacing_mm(self) -> tuple[float, float]:
        """Returns the distance between the upright image's rows, and between its columns."""
        transposed = self._flips[0] != bool(self.quarter_turns % 2)
        return self.spacing_mm[::-1] if transposed else self.spacing_mm

    @property
    def upright_axes(self) -> NDArray[np.float64]:
        """Returns the directions of the upright image's rising column, rising row and rising slice, as rows."""
        across, down = np.reshape(self.orientation, (2, 3, 1, 1))
        corners = self.upright(down * [[0], [1]] + across * [0, 1])
        return np.array([corners[:, 0, 1] - corners[:, 0, 0], corners[:, 1, 0] - corners[:, 0, 0], self.normal])

    @property
    def _flips(self) -> tuple[bool, int, int]:
        return _upright_flips(tuple(self.orientation), tuple(self.positions_mm[0]), tuple(self.positions_mm[-1]))

    def upright(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Returns a view of source pixels as radiologists hang them: face up, the patient's left on the right."""
        transposed, row_step, column_step = self._flips
        by_header = (pixels.swapaxes(-1, -2) if transposed else pixels)[..., ::row_step, ::column_step]
        return np.rot90(by_header, self.quarter_turns, axes=(-2, -1))

    def as_stored(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Returns a view of upright pixels as the source stores them: the inverse of `upright`."""
        transposed, row_step, column_step = self._flips
        pixels = np.rot90(pixels, -self.quarter_turns, axes=(-2, -1))[..., ::row_step, ::column_step]
        return pixels.swapaxes(-1, -2) if transposed else pixels

    def nifti_affine(self, lone_thickness_mm: float) -> NDArray[np.float64]:
        """Returns the 4 x 4 affine from [column, row, slice] to NIfTI's RAS. Uneven slices get their mean step."""
        positions = np.asarray(self.positions_mm)
        affine = np.eye(4)
        affine[:3, 0] = np.multiply(self.orientation[:3], self.spacing_mm[1])
        affine[:3, 1] = np.multiply(self.orientation[3:], self.spacing_mm[0])
        affine[:3, 2] = slice_normal(self.orientation) * lone_thickness_mm
        if len(positions) > 1:
            affine[:3, 2] = (positions[-1] - positions[0]) / (len(positions) - 1)
        affine[:3, 3] = positions[0]
        return np.diag([-1.0, -1.0, 1.0, 1.0]) @ affine
