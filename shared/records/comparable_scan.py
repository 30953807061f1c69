"""What is kept of a head CT so that a later one can be compared with it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from shared.records.base import Record
from shared.records.report import Side

Points = NDArray[np.float64]  # (3, n): mm along the scan's rising slab, row and column


class OutlinedLesion(Record):
    """One lesion as the scan's own read reported it."""

    finding: int  # index into the report's findings
    label: str
    side: Side | None
    name: str  # such as "left frontal epidural"
    is_low_density: bool
    volume_ml: float


class ComparableScan(Record):
    """An upright head in pixels of about 1 mm, indexed (slab, row, column). It names no patient."""

    hu: NDArray[np.int16]
    lesion_numbers: NDArray[np.uint16]  # 0, or 1 + an index into `lesions`
    lesions: list[OutlinedLesion]
    spacing_mm: tuple[float, float]
    thickness_mm: list[float]
    origins_mm: NDArray[np.float64]  # (slab, 3): each slab's first pixel. A tilted gantry shifts them sideways.
    slice_of_slab: list[int]  # the middle one of each slab's source slices
    image_numbers: list[int]  # as in Volume
    centre_mm: tuple[float, float, float]  # of the cranial cavity, as far as it is shown
    turn_degrees: float  # of the face, clockwise from the top of the image
    brain_hu: float
    sides_known: bool
    partial: bool

    @property
    def is_tilted(self) -> bool:
        """Returns whether the slabs are shifted sideways against each other, by more than a millimetre in all."""
        return bool(np.ptp(self.origins_mm[:, 1:], axis=0).max() > 1)

    def without_tilt(self) -> "ComparableScan":
        """Returns the scan with its slabs stacked straight, through its centre."""
        origins_mm = self.origins_mm.copy()
        for axis in (1, 2):
            origins_mm[:, axis] = np.interp(self.centre_mm[0], origins_mm[:, 0], origins_mm[:, axis])
        return self.replace(origins_mm=origins_mm)

    def points_of(self, voxels: tuple[NDArray[np.intp], ...]) -> Points:
        """Returns where the centres of these voxels (slabs, rows, columns) lie."""
        slabs, rows, columns = voxels
        in_plane = [np.zeros(len(slabs)), rows * self.spacing_mm[0], columns * self.spacing_mm[1]]
        return np.asarray(self.origins_mm[slabs].T + in_plane)

    def indices_of(self, points: Points) -> NDArray[np.float64]:
        """Returns the points as fractional (slab, row, column) indices. Past either end they lie in the end slab."""
        heights_mm, first_row_mm, first_column_mm = self.origins_mm.T
        slabs = np.interp(points[0], heights_mm, np.arange(len(heights_mm)))
        rows = (points[1] - np.interp(points[0], heights_mm, first_row_mm)) / self.spacing_mm[0]
        columns = (points[2] - np.interp(points[0], heights_mm, first_column_mm)) / self.spacing_mm[1]
        return np.array([slabs, rows, columns])

    def sample(self, values: NDArray[Any], points: Points, outside: float = 0, order: int = 1) -> NDArray[np.float32]:
        """Returns an array on the scan's grid at these points: interpolated, or with `order` 0 the nearest value."""
        return np.asarray(ndimage.map_coordinates(values, self.indices_of(points), np.float32, order, cval=outside))

    def slab_at(self, point: Points) -> int:
        """Returns the slab that is nearest to one point."""
        return round(float(self.indices_of(point)[0, 0]))

    def slice_at(self, point: Points) -> int:
        """Returns the index of the source slice that is nearest to one point."""
        return self.slice_of_slab[self.slab_at(point)]

    def spans(self, points: Points) -> NDArray[np.bool_]:
        """Returns whether each point lies at the height of a slab: not above or below the scan, nor in a hole."""
        slabs = np.rint(self.indices_of(points)[0]).astype(np.intp)
        reach_mm = 0.6 * np.take(self.thickness_mm, slabs)  # more than half, for uneven steps
        return np.asarray(np.abs(points[0] - self.origins_mm[slabs, 0]) <= reach_mm)
