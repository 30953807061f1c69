"""Where each tooth is and which way it points. Points are (x, y) on the mouth's grid."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from shared.records.dental import Box

UPRIGHT_BIAS = 60.0  # variance added to the vertical, so that a round tooth counts as upright


@dataclass(frozen=True)
class ToothShape:
    """A tooth's box, centre and long axis."""

    box: Box
    centre: NDArray[np.float64]
    axis: NDArray[np.float64]  # unit vector along the tooth, pointing down
    reach: tuple[float, float]  # of the tooth along the axis, from the centre

    @property
    def tilt_degrees(self) -> float:
        """Returns the angle between the tooth's axis and the vertical."""
        return float(np.degrees(np.arctan2(abs(self.axis[0]), self.axis[1])))

    @property
    def length(self) -> float:
        """Returns the tooth's length along its axis, in pixels of the grid."""
        return self.reach[1] - self.reach[0]


def tooth_shapes(teeth: NDArray[np.uint8]) -> list[ToothShape]:
    """Returns the shape of each label from 1; none may be empty."""
    shapes = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(teeth), 1):
        points = np.argwhere(teeth[rows, columns] == label)[:, ::-1] + np.array([columns.start, rows.start])
        centre = points.mean(0)
        axis = np.linalg.eigh(np.cov(points.T, bias=True) + np.diag([0, UPRIGHT_BIAS]))[1][:, 1]
        axis *= np.copysign(1, axis[1])
        along = (points - centre) @ axis
        box = columns.start, rows.start, columns.stop, rows.stop
        shapes.append(ToothShape(box, centre, axis, (along.min(), along.max())))
    return shapes
