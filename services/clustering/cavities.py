"""Outlines cavities: the lesion network's coarse map gives the shape, and SSFC-SC fits its edge to the grey levels."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import expit

from services.clustering.fuzzy.refine import refine
from shared.imaging.polygons import outline_of
from shared.records.dental import Mouth, Position

# Lengths are in the lesion network's pixels.
CELL_PX = 4
PATCH_RADIUS_PX = 32
MIDDLE = PATCH_RADIUS_PX, PATCH_RADIUS_PX
SURROUNDINGS_PX = 8  # the Gaussian's sigma
FAINTEST_LOGIT = -1.0  # a fainter spot is not worth outlining
# These fitted the tuning patients' lesion masks best.
EDGE_BELOW_SPOT = 2.0  # in logits
EDGE_BAND = 0.3  # only probabilities this near to 0.5 are judged again
EDGE_SMOOTHING = 2.0  # SSFC-SC's gamma
CAVITY_MEMBERSHIP = 0.56


def outline_cavities(mouth: Mouth) -> dict[int, list[Position]]:
    """Returns the outline round each suspicious tooth's caries spot, on the mouth's grid, by the tooth's row."""
    if mouth.caries_logits is None:
        return {}
    cell = np.divide(mouth.grey.shape, mouth.caries_logits.shape)
    step = cell / CELL_PX
    offsets = np.indices((2 * PATCH_RADIUS_PX + 1,) * 2) - PATCH_RADIUS_PX
    cavities = {}
    for tooth in np.flatnonzero(mouth.condition_logits[:, 0, 1] > FAINTEST_LOGIT).tolist():
        spot = mouth.caries_spots[tooth]
        places = spot[::-1, None, None] + offsets * step[:, None, None]
        logits = ndimage.map_coordinates(
            mouth.caries_logits, places / cell[:, None, None] - 0.5, np.float32, order=1, mode="nearest"
        )
        grey = ndimage.map_coordinates(mouth.grey, places - 0.5, np.float32, order=1, mode="nearest")
        outline = np.subtract(outline_of(cavity_pixels(grey, logits)), PATCH_RADIUS_PX + 0.5) * step[::-1] + spot
        cavities[tooth] = [(x, y) for x, y in outline.tolist()]
    return cavities


def cavity_pixels(grey: NDArray[np.float32], logits: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Returns which pixels belong to the cavity in the middle of a patch, given the network's logits for it."""
    cavity = expit(logits - logits[MIDDLE] + EDGE_BELOW_SPOT)
    contrast = grey - ndimage.gaussian_filter(grey, SURROUNDINGS_PX)
    on_edge = np.abs(cavity - 0.5) < EDGE_BAND
    memberships = refine(contrast, np.stack([cavity, 1 - cavity]), on_edge, gamma=EDGE_SMOOTHING)
    regions, _ = ndimage.label(memberships[0] > CAVITY_MEMBERSHIP)
    return np.asarray(regions == regions[MIDDLE])
