"""Outlines cavities by SSFC-SC, which fits the lesion network's coarse blob to the dark patch that the image shows."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import expit

from services.clustering.fuzzy.refine import refine
from shared.imaging.polygons import outline_of
from shared.records.dental import Mouth, Position

# Lengths are in the lesion network's pixels. The values were tuned on lesion masks of the tuning patients.
CELL_PX = 4
PATCH_RADIUS_PX = 32
CAVITY_NEIGHBOURHOOD_PX = 21
FAINTEST_LOGIT = -1.0  # a fainter spot is not worth outlining
EDGE_BELOW_PEAK = 1.5  # in logits: where the prior is a half
LEAST_PRIOR = 0.1  # other pixels take no part
PRIOR_WEIGHT = 0.9  # SSFC-SC's alpha
SMOOTHING = 2.0  # SSFC-SC's gamma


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
        grey = ndimage.map_coordinates(mouth.grey, places - 0.5, np.float32, order=1, mode="nearest")
        logits = ndimage.map_coordinates(
            mouth.caries_logits, places / cell[:, None, None] - 0.5, np.float32, order=1, mode="nearest"
        )
        outline = np.subtract(outline_of(cavity_pixels(grey, logits)), PATCH_RADIUS_PX + 0.5) * step[::-1] + spot
        cavities[tooth] = [(x, y) for x, y in outline.tolist()]
    return cavities


def cavity_pixels(grey: NDArray[np.float32], logits: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Returns the cavity in a square patch round a caries spot. It is one region, and never empty."""
    middle = PATCH_RADIUS_PX, PATCH_RADIUS_PX
    prior = expit(logits - logits[middle] + EDGE_BELOW_PEAK)
    smooth = ndimage.gaussian_filter(grey, 1)
    contrast = smooth - ndimage.uniform_filter(smooth, CAVITY_NEIGHBOURHOOD_PX)
    inside = refine(contrast, np.stack([prior, 1 - prior]), prior > LEAST_PRIOR, PRIOR_WEIGHT, SMOOTHING)[0] > 0.5
    regions, _ = ndimage.label(inside if inside.any() else prior > 0.5)
    pixels = np.argwhere(regions)
    nearest = pixels[np.square(pixels - middle).sum(1).argmin()]
    return np.asarray(regions == regions[tuple(nearest)])
