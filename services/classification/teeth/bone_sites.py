"""A site is one side of a tooth. Its view is the same way up for every tooth: crown on top, and the space to the right.

A level runs along the tooth, from 0 at the biting edge to 1 at the apex. Points are (x, y) on the mouth's grid.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from services.classification.teeth.shapes import ToothShape
from shared.records.dental import UNNUMBERED, Surface, ToothFinding, jaw_of, side_of

# In the tooth's lengths: the level of each row of a view, and each column's distance from the tooth's axis.
VIEW_LEVELS = -0.01 + 0.015 * np.arange(72)
VIEW_OFFSETS = -0.09 + 0.0175 * np.arange(32)
VIEW_BLUR_PX = 0.7  # a view is coarser than the grid
SHORTEST_TOOTH_PX = 70  # half the usual length: a shorter outline is a pontic, or a tooth whose root was missed
NOT_WHOLE_AND_ERUPTED = ("impacted_tooth", "root_fracture")


@dataclass(frozen=True)
class Site:
    """The mesial or distal side of a numbered tooth."""

    tooth: int  # its row in the mouth
    number: int
    shape: ToothShape
    rightwards: bool  # in the upright picture

    @property
    def surface(self) -> Surface:
        """Returns whether the site faces the midline or away from it."""
        return "mesial" if self.rightwards == (side_of(self.number) == "right") else "distal"

    def points(self, levels: ArrayLike, offsets: ArrayLike = 0) -> NDArray[np.float64]:
        """Returns the points at these levels and distances from the axis, which are broadcast together."""
        edge, apex = self._ends()
        outwards = self.shape.axis[::-1] * (1, -1) * self.shape.length * (1 if self.rightwards else -1)
        return np.asarray(edge + np.multiply.outer(levels, apex - edge) + np.multiply.outer(offsets, outwards))

    def levels(self, points: ArrayLike) -> NDArray[np.float64]:
        """Returns the level of each point."""
        edge, apex = self._ends()
        return np.asarray((np.asarray(points) - edge) @ (apex - edge) / self.shape.length**2)

    def is_on_its_side(self, points: ArrayLike) -> NDArray[np.bool_]:
        """Returns whether each point lies on the site's side of the tooth's axis."""
        on_axis, beside = self.points(0, [0, 1])
        return np.asarray((np.asarray(points) - on_axis) @ (beside - on_axis) >= 0)

    def _ends(self) -> NDArray[np.float64]:
        reach = self.shape.reach[::-1] if jaw_of(self.number) == "upper" else self.shape.reach
        return np.asarray(self.shape.centre + np.multiply.outer(reach, self.shape.axis))


def sites_of(shapes: Sequence[ToothShape], numbers: Sequence[int], findings: Iterable[ToothFinding]) -> list[Site]:
    """Returns both sites of each numbered tooth that is whole and erupted: only its length means anything."""
    unfit = {UNNUMBERED, *(finding.tooth for finding in findings if finding.label in NOT_WHOLE_AND_ERUPTED)}
    return [
        Site(tooth, number, shape, rightwards)
        for tooth, (shape, number) in enumerate(zip(shapes, numbers, strict=True))
        if number not in unfit and shape.length >= SHORTEST_TOOTH_PX
        for rightwards in (False, True)
    ]


def views_of(
    sites: Sequence[Site],
    grey: NDArray[np.uint8],
    teeth: NDArray[np.uint8],
    levels: NDArray[np.floating] = VIEW_LEVELS,
    offsets: NDArray[np.floating] = VIEW_OFFSETS,
) -> NDArray[np.float32]:
    """Returns (sites, 3, levels, offsets), from 0 to 1: the picture, the site's own tooth, and the other teeth."""
    x, y = np.moveaxis(np.array([site.points(levels[:, None], offsets) for site in sites]), -1, 0)
    blurred = ndimage.gaussian_filter(grey / np.float32(255), VIEW_BLUR_PX)
    picture = ndimage.map_coordinates(blurred, (y, x), order=1, mode="nearest")
    owners = ndimage.map_coordinates(teeth, (y, x), order=0)
    own = owners == np.array([site.tooth + 1 for site in sites])[:, None, None]
    return np.stack([picture, own, (owners > 0) & ~own], axis=1, dtype=np.float32)
