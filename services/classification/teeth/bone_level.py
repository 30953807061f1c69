"""The bone level beside a tooth: the share of its length, from the apex, that lies in bone. Not validated."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from services.classification.teeth.shapes import ToothShape

STEPS = 100  # along the tooth, from the biting edge
NECK = slice(15, 45)  # where the space beside a tooth is darkest
ROOT = slice(45, STEPS)
CREST_STEPS = range(22, 82)
STRIP_PX = (2, 10)  # beside the tooth, past its ligament
REACH_PX = 55  # from the axis
MIN_CONTRAST = 20.0  # grey levels between that space and bone
CREST_RISE = 0.35  # bone thins towards its crest, so the crest is less than half way to bone's grey


def bone_level(
    grey: NDArray[np.uint8], teeth: NDArray[np.uint8], label: int, shape: ToothShape, upper: bool
) -> float | None:
    """Returns the mean bone level over the tooth's sides on which the crest shows, or None if it shows on neither."""
    edge, apex = shape.reach[::-1] if upper else shape.reach
    spine = shape.centre + np.linspace(edge, apex, STEPS + 1)[:, None] * shape.axis
    shares = []
    for side in (-1, 1):
        points = spine[:, None] + np.arange(REACH_PX)[:, None] * side * np.array([shape.axis[1], -shape.axis[0]])
        where = points[..., 1], points[..., 0]
        owners = ndimage.map_coordinates(teeth, where, order=0, cval=255)
        outline = ((owners == label) * np.arange(REACH_PX)).max(1)
        beyond = np.arange(REACH_PX) - outline[:, None]
        before_neighbour = ~np.logical_or.accumulate((beyond > 0) & (owners != 0), axis=1)
        strip = (beyond >= STRIP_PX[0]) & (beyond <= STRIP_PX[1]) & np.roll(before_neighbour, -1, axis=1)
        greys = ndimage.map_coordinates(grey, where, np.float64, order=1)
        sums, counts = (np.convolve(values.sum(1), np.ones(5), "same") for values in (greys * strip, strip))
        if (step := _crest(sums / np.where(counts >= 5, counts, np.nan))) is not None:
            shares.append(1 - step / STEPS)
    return float(np.mean(shares)) if shares else None


def _crest(profile: NDArray[np.float64]) -> int | None:
    """Returns the step at which the dark space beside the neck gives way to bone. NaN means that there is no space."""
    if np.isnan(profile[NECK]).all() or np.isnan(profile[ROOT]).mean() > 0.5:
        return None
    darkest = NECK.start + int(np.nanargmin(profile[NECK]))
    contrast = np.nanpercentile(profile[ROOT], 70) - profile[darkest]
    if contrast < MIN_CONTRAST:
        return None
    step = darkest + int(np.argmax(profile[darkest:] > profile[darkest] + CREST_RISE * contrast))
    return step if step in CREST_STEPS and not np.isnan(profile[step - 1]) else None
