"""Images that are open in the viewer, and their outlines as SVG."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import approximate_polygon, find_contours

from shared.records.viewing import View, Window

Pixels = NDArray[Any]


@dataclass(frozen=True)
class ViewerImages:
    """A case's frames and outlines, with a function that gives a frame's grey levels in a window."""

    view: View
    grey: Callable[[int, Window], Pixels]


def to_upright(as_source: Callable[[Pixels], Pixels], rows: int, columns: int) -> list[float]:
    """Returns the SVG matrix from the source's pixels to those of the upright image.

    It is read off from where the upright image's own coordinates land on the source's grid.
    """
    grids = np.meshgrid(np.arange(columns) + 0.5, np.arange(rows) + 0.5, copy=False)
    corner = np.stack([as_source(grid)[:2, :2] for grid in grids], -1)
    across, down = corner[0, 1] - corner[0, 0], corner[1, 0] - corner[0, 0]
    return [*across.tolist(), *down.tolist(), *(corner[0, 0] - (across + down) / 2).tolist()]


def label_paths(labels: Pixels, origin: tuple[int, int] = (0, 0)) -> dict[int, str]:
    """Returns the outline of each label in a 2-D mask, as the `d` of an SVG path.

    `origin` is the row and column at which the mask lies in its image.
    """
    paths = {}
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box:
            corner = np.array([box[0].start, box[1].start]) - 0.5  # less the padding, and to the pixels' centres
            rings = [approximate_polygon(ring, 0.4) for ring in find_contours(np.pad(labels[box] == label, 1), 0.5)]
            paths[label] = "".join(_closed_path(ring + corner + origin) for ring in rings)
    return paths


def _closed_path(ring: Pixels) -> str:
    points = " ".join(f"{x:g},{y:g}" for y, x in ring)
    return f"M{points}Z"
