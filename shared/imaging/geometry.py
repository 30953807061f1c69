"""Where a stack of parallel slices lies in the patient. Coordinates are DICOM's: mm toward left, back and head."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.records.base import Record

SAME_POSITION_MM = 0.05


def slice_normal(orientation: Sequence[float]) -> NDArray[np.float64]:
    """The unit normal of an Image Orientation, pointing toward the head; zero if the orientation is degenerate."""
    normal = np.cross(orientation[:3], orientation[3:]).astype(np.float64)
    return normal * math.copysign(1 / max(float(np.linalg.norm(normal)), 1e-6), normal[2])


class Geometry(Record):
    """The source's pixel grid, with its slices from foot to head."""

    orientation: list[float]  # the direction of rising column, then of rising row
    spacing_mm: tuple[float, float]  # between rows, between columns
    positions_mm: list[tuple[float, float, float]]  # of each slice's first pixel

    @property
    def heights_mm(self) -> NDArray[np.float64]:
        """Each slice's distance along the normal. With a tilted gantry these are closer than the table's steps."""
        return np.asarray(self.positions_mm @ slice_normal(self.orientation))

    @property
    def upright_spacing_mm(self) -> tuple[float, float]:
        return self.spacing_mm[::-1] if self._turns[0] else self.spacing_mm

    @property
    def _turns(self) -> tuple[bool, int, int]:
        across, down = self.orientation[:3], self.orientation[3:]
        transposed = abs(across[0]) < abs(down[0])
        if transposed:
            across, down = down, across
        return transposed, 1 if down[1] > 0 else -1, 1 if across[0] > 0 else -1

    def upright(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """A view of source pixels as radiologists hang them: face up, the patient's left on the right."""
        transposed, row_step, column_step = self._turns
        return (pixels.swapaxes(-1, -2) if transposed else pixels)[..., ::row_step, ::column_step]

    def as_stored(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """The inverse of `upright`."""
        transposed, row_step, column_step = self._turns
        pixels = pixels[..., ::row_step, ::column_step]
        return pixels.swapaxes(-1, -2) if transposed else pixels

    def nifti_affine(self, lone_thickness_mm: float) -> NDArray[np.float64]:
        """[column, row, slice] to NIfTI's RAS. An affine has one step, so uneven slices get their mean."""
        positions = np.asarray(self.positions_mm)
        affine = np.eye(4)
        affine[:3, 0] = np.multiply(self.orientation[:3], self.spacing_mm[1])
        affine[:3, 1] = np.multiply(self.orientation[3:], self.spacing_mm[0])
        affine[:3, 2] = slice_normal(self.orientation) * lone_thickness_mm
        if len(positions) > 1:
            affine[:3, 2] = (positions[-1] - positions[0]) / (len(positions) - 1)
        affine[:3, 3] = positions[0]
        return np.diag([-1.0, -1.0, 1.0, 1.0]) @ affine
