"""Maps a head onto a standard one, by the centre, pitch and proportions of its cranial cavity."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from services.classification.bleeds.voxels import Voxels, from_centre_mm, positions_mm, thinned
from shared.records.head_ct import Anatomy, Volume

STANDARD_SPREAD_MM = (30.0, 35.0, 27.0)  # standard deviations of a usual cavity: across, along and upward
PITCH_RANGE_DEGREES = (-20.0, 32.0)  # the long axis of a round cavity is unreliable, and overshoots
MOST_CAVITY_POINTS = 20_000
WHOLE_CAVITY_END_SHARE, LEAST_HEIGHT_MM = 0.6, 70  # a scan that ends in a wider section gives no frame


@dataclass(frozen=True)
class CavityFrame:
    """Coordinates in mm of the standard head, from the cavity's centre, which lies at the top of the thalami.

    They run to the patient's left, forward along the cavity's long axis, and upward.
    """

    volume: Volume
    anatomy: Anatomy
    centre_mm: NDArray[np.float64]
    to_standard: NDArray[np.float64]  # (3, 3)

    @classmethod
    def of(cls, volume: Volume, anatomy: Anatomy) -> Self | None:
        """Returns the scan's frame, or None unless it shows nearly the whole cavity."""
        area_cm2 = np.array(anatomy.cavity_cm2)
        ends_in_brain = max(area_cm2[0], area_cm2[-1]) > WHOLE_CAVITY_END_SHARE * area_cm2.max()
        height_mm = np.sum(volume.thickness_mm, where=area_cm2 > 0)
        if anatomy.cavity is None or ends_in_brain or height_mm < LEAST_HEIGHT_MM:
            return None
        slabs, rows, columns = np.nonzero(anatomy.cavity.values)
        block_px = np.divide(anatomy.cavity.box[:1:-1], anatomy.cavity.values.shape[1:])
        rows, columns = ((np.column_stack([rows, columns]) + 0.5) * block_px).astype(np.intp).T
        cavity = thinned((slabs, rows, columns), MOST_CAVITY_POINTS)
        points_mm = _head_mm(cavity, volume, anatomy)
        weights = np.take(volume.thickness_mm, cavity[0])
        covariance = np.cov(points_mm.T, aweights=weights) + np.eye(3)
        pitch = np.arctan2(2 * covariance[1, 2], covariance[1, 1] - covariance[2, 2]) / 2
        pitch = np.clip(pitch, *np.radians(PITCH_RANGE_DEGREES))
        rotation = np.array([[1, 0, 0], [0, np.cos(pitch), np.sin(pitch)], [0, -np.sin(pitch), np.cos(pitch)]])
        spread_mm = np.sqrt(np.diag(rotation @ covariance @ rotation.T))
        centre_mm = np.average(points_mm, 0, weights) * (0, 1, 1)  # sides count from the midline
        return cls(volume, anatomy, centre_mm, rotation * (STANDARD_SPREAD_MM / spread_mm)[:, None])

    def standard_mm(self, voxels: Voxels) -> NDArray[np.float64]:
        """Returns (3, voxels): where each voxel would lie in the standard head."""
        return np.asarray(self.to_standard @ (_head_mm(voxels, self.volume, self.anatomy) - self.centre_mm).T)


def _head_mm(voxels: Voxels, volume: Volume, anatomy: Anatomy) -> NDArray[np.float64]:
    """Returns (voxels, 3): how far each lies to the left of the midline, forward within the slabs, and upward."""
    positions = positions_mm(voxels, volume)
    forward_mm = positions[:, :2] @ (-anatomy.leftward[1], anatomy.leftward[0])
    return np.column_stack([from_centre_mm(voxels, volume, anatomy)[0], forward_mm, positions[:, 2]])
