"""Outlines teeth by SSFC-SC into tooth, supporting bone and background, with the network's probability as prior."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import expit

from services.clustering.cavities import outline_cavities
from services.clustering.fuzzy.refine import refine
from shared.imaging.features import pixel_features
from shared.models.folder import Models
from shared.records.dental import Mouth, Outlines

# Only probabilities this near to 0.5 are judged again, or fillings and pulps would be cut out.
UNCERTAIN_BAND = 0.15
PRIOR_WEIGHT = 0.9  # SSFC-SC's alpha
TOOTH_SMOOTHING = 8.0  # SSFC-SC's gamma
TOOTH_MEMBERSHIP = 0.42  # under a half, since two other clusters share the rest
NEIGHBOURHOOD_PX = 41
BACKGROUND_CONTRAST = 18.0  # grey levels below the neighbourhood at which bone and background are equally likely


def run(mouth: Mouth) -> Outlines:
    """Returns the outlines of teeth and cavities on the mouth's grid, and each tooth's mean of each pixel feature."""
    teeth = np.where(tooth_pixels(mouth.grey, mouth.tooth_probability), mouth.territories, 0)
    count = len(mouth.number_probabilities) + 1
    areas = np.bincount(teeth[::2, ::2].ravel(), minlength=count)
    for label in np.flatnonzero(areas[1:] == 0) + 1:
        teeth[(mouth.territories == label) & (mouth.tooth_probability > 127)] = label  # outlining erases no tooth
    labels = teeth[::2, ::2].ravel()
    sums = [np.bincount(labels, feature.ravel(), count) for feature in pixel_features(mouth.grey[::2, ::2])]
    means = np.array(sums) / np.maximum(np.bincount(labels, minlength=count), 1)
    return Outlines(teeth=teeth, features=means.T[1:], cavities=outline_cavities(mouth))


def warm_up(_: Models) -> None:
    """Compiles this stage's kernels on a tiny image."""
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    tooth_pixels(ramp, ramp)
    pixel_features(ramp)


def tooth_pixels(grey: NDArray[np.uint8], probability: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Returns which pixels are tooth. Both arguments are (rows, columns), from 0 to 255.

    Exposure varies across a radiograph, so the clusters are of contrast with the neighbourhood.
    """
    tooth = probability / np.float32(255)
    levels = grey.astype(np.float32)
    contrast = levels - ndimage.uniform_filter(levels, NEIGHBOURHOOD_PX)
    background = (1 - tooth) * expit(-(contrast + BACKGROUND_CONTRAST) / 4)
    prior = np.stack([tooth, 1 - tooth - background, background])
    memberships = refine(contrast, prior, np.abs(tooth - 0.5) < UNCERTAIN_BAND, PRIOR_WEIGHT, TOOTH_SMOOTHING)
    return np.asarray(memberships[0] > TOOTH_MEMBERSHIP)
