"""How far each tooth's crown stays below the bite, judged by its neighbour's."""

import numpy as np
from numpy.typing import NDArray

from services.classification.teeth.numbers import PLACES_PER_ARCH
from services.classification.teeth.shapes import ToothShape

USUAL_TOOTH_LENGTH_PX = 140  # on the mouth's grid
NEIGHBOUR_WITHIN_PX = 110  # across, between centres
DEEPEST = 0.5  # a crown that is deeper is no more impacted


def crown_depths(shapes: list[ToothShape], number_probabilities: NDArray[np.floating]) -> NDArray[np.float64]:
    """Returns how far each tooth is from the bite beyond its neighbour towards the midline, in tooth lengths.

    It is 0 for a tooth that stands as high as that neighbour, or has none.
    """
    by_quadrant = number_probabilities.reshape(-1, 4, PLACES_PER_ARCH // 2).sum(2).argmax(1)
    is_upper, is_right = by_quadrant < 2, by_quadrant % 2 == 0
    boxes = np.reshape([shape.box for shape in shapes], (-1, 4))
    heights = np.where(is_upper, boxes[:, 3], -boxes[:, 1])  # towards the bite
    across = np.array([shape.centre[0] for shape in shapes])
    depths = np.zeros(len(shapes))
    for tooth in range(len(shapes)):
        inward = (across - across[tooth]) * (1 if is_right[tooth] else -1)
        beside = (is_upper == is_upper[tooth]) & (inward > 0) & (inward < NEIGHBOUR_WITHIN_PX)
        if beside.any():
            neighbour = np.flatnonzero(beside)[inward[beside].argmin()]
            depths[tooth] = (heights[neighbour] - heights[tooth]) / USUAL_TOOTH_LENGTH_PX
    return depths.clip(0, DEEPEST)
