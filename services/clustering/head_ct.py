"""Outlines blood by SSFC-SC on the full-resolution HU around each candidate, with the network as its prior."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from services.clustering.fuzzy.refine import refine
from shared.imaging.sections import BLOOD_MAX_HU, spread
from shared.models.folder import Models
from shared.records.head_ct import Outline, Segmentation, Volume

CANDIDATE_PROBABILITY = 0.4  # the probability that a patch must reach somewhere
MARGIN_MM = 2.5  # how far an outline may move outward
BLOOD_SMOOTHING = 2.0  # SSFC-SC's gamma


def run(volume: Volume, segmentation: Segmentation) -> Outline:
    """Returns which voxels of the volume are blood."""
    blood = np.zeros(volume.hu.shape, bool)
    margin_px = max(1, round(MARGIN_MM / min(volume.spacing_mm)))
    for slab in np.flatnonzero(segmentation.blood.max((1, 2)) > 255 * CANDIDATE_PROBABILITY):
        patches, _ = ndimage.label(spread(segmentation.blood[slab] > 255 * CANDIDATE_PROBABILITY, margin_px))
        for number, box in enumerate(ndimage.find_objects(patches), 1):
            probability = segmentation.blood[slab][box] / np.float32(255)
            blood[slab][box] |= outline_patch(volume.hu[slab][box], probability, patches[box] == number)
    return Outline(blood=blood)


def outline_patch(
    hu: NDArray[np.int16], probability: NDArray[np.float32], near: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Returns which pixels of a patch are blood, among those that `near` marks.

    There are two clusters, brain and blood. Bone and air fit neither, and are never blood.
    """
    soft = near & (hu < BLOOD_MAX_HU) & (hu > -20)
    smooth = ndimage.gaussian_filter(np.clip(hu, 0, BLOOD_MAX_HU).astype(np.float32), 1.0)
    memberships = refine(smooth, np.stack([1 - probability, probability]), soft, gamma=BLOOD_SMOOTHING)
    return np.asarray(soft & (memberships[1] > 0.5))


def warm_up(_: Models) -> None:
    """Compiles this stage's kernels on a tiny patch."""
    ramp = np.arange(64).reshape(8, 8)
    outline_patch(ramp.astype(np.int16), (ramp / 64).astype(np.float32), ramp >= 0)
