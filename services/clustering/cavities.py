"""Outlines cavities from the lesion network's map. SSFC-SC is not used: on unseen patients it made them worse."""

import numpy as np
from scipy import ndimage

from shared.imaging.polygons import outline_of
from shared.records.dental import Mouth, Position

# Lengths are in the lesion network's pixels.
CELL_PX = 4
PATCH_RADIUS_PX = 32
FAINTEST_LOGIT = -1.0  # a fainter spot is not worth outlining
EDGE_BELOW_SPOT = 2.0  # in logits; it fitted the tuning patients' lesion masks best


def outline_cavities(mouth: Mouth) -> dict[int, list[Position]]:
    """Returns the outline round each suspicious tooth's caries spot, on the mouth's grid, by the tooth's row."""
    if mouth.caries_logits is None:
        return {}
    cell = np.divide(mouth.grey.shape, mouth.caries_logits.shape)
    step = cell / CELL_PX
    offsets = np.indices((2 * PATCH_RADIUS_PX + 1,) * 2) - PATCH_RADIUS_PX
    middle = PATCH_RADIUS_PX, PATCH_RADIUS_PX
    cavities = {}
    for tooth in np.flatnonzero(mouth.condition_logits[:, 0, 1] > FAINTEST_LOGIT).tolist():
        spot = mouth.caries_spots[tooth]
        places = spot[::-1, None, None] + offsets * step[:, None, None]
        logits = ndimage.map_coordinates(
            mouth.caries_logits, places / cell[:, None, None] - 0.5, np.float32, order=1, mode="nearest"
        )
        regions, _ = ndimage.label(logits > logits[middle] - EDGE_BELOW_SPOT)
        outline = np.subtract(outline_of(regions == regions[middle]), PATCH_RADIUS_PX + 0.5) * step[::-1] + spot
        cavities[tooth] = [(x, y) for x, y in outline.tolist()]
    return cavities
