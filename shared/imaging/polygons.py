"""A region's outline as a short list of points."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import find_contours

SMOOTHING_PX = 1.0
MOST_POINTS = 40


def outline_of(region: NDArray[np.bool_]) -> list[tuple[float, float]]:
    """Returns the longest outline of a region that is not empty, as x and y from the corner of the first pixel."""
    [(rows, columns)] = ndimage.find_objects(region.astype(np.uint8))
    smooth = ndimage.gaussian_filter(np.pad(region[rows, columns], 2).astype(np.float32), SMOOTHING_PX)
    ring = max(find_contours(np.pad(smooth, 1), smooth.max() / 2), key=len)
    corner = np.array([rows.start, columns.start]) - 2.5  # less both paddings, and to the pixels' centres
    return [(x, y) for y, x in (ring[:: math.ceil(len(ring) / MOST_POINTS)] + corner).tolist()]
