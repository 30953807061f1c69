"""Tells touching teeth apart. Lengths are in pixels at the tooth network's scale, where a molar is about 40 wide."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.segmentation import watershed

VOTE_BLUR_PX = (5.0, 2.0)  # down, across: neighbours stand side by side, and votes scatter along the tooth
MIN_TOOTH_AREA_PX = 130
SEED_RADIUS = 2.5  # in units of the blur
MAX_TEETH = 64
LEAST_PEAK_DENSITY = 1.0  # of the blurred votes, at the centre of the smallest tooth
OVERLOOKED_SHARE = 0.7  # of a suspicious region, that must lie outside every tooth


def separate_teeth(
    tooth: NDArray[np.float32], border: NDArray[np.float32], offsets: NDArray[np.float32], pixel: float
) -> NDArray[np.uint8]:
    """Returns each tooth labelled from 1. Pixels vote for their tooth's centre; those that agree seed a watershed.

    `tooth` and `border` are probabilities, `offsets` (down, across) the way to the centre, `pixel` a pixel's size.
    """
    inside = tooth > 0.5
    rows, columns = np.nonzero(inside)
    votes = np.column_stack([rows, columns]) * pixel + offsets[:, rows, columns].T
    clear = border[rows, columns] < 0.5
    centres = _peaks(votes[clear] / VOTE_BLUR_PX, pixel**2)
    if not len(centres):
        return np.zeros(tooth.shape, np.uint8)
    distance, nearest = KDTree(centres).query(votes / VOTE_BLUR_PX)
    large = np.bincount(nearest, minlength=len(centres)) * pixel**2 >= MIN_TOOTH_AREA_PX
    seeding = clear & (distance < SEED_RADIUS) & large[nearest]
    seeds = np.zeros(tooth.shape, np.uint8)
    seeds[rows[seeding], columns[seeding]] = np.cumsum(large)[nearest[seeding]]
    return _largest_parts(watershed(border, _largest_parts(seeds), mask=inside), MIN_TOOTH_AREA_PX / pixel**2)


def with_overlooked(teeth: NDArray[np.uint8], suspicious: NDArray[np.bool_], pixel: float) -> NDArray[np.uint8]:
    """Returns the teeth, with one more for each tooth-sized suspicious region that lies mostly outside them."""
    regions, count = ndimage.label(suspicious)
    areas, free = np.bincount(regions.ravel()), np.bincount(regions[teeth == 0], minlength=count + 1)
    overlooked = np.flatnonzero((free * pixel**2 >= MIN_TOOTH_AREA_PX) & (free > OVERLOOKED_SHARE * areas))
    teeth = teeth.copy()
    for region in overlooked[overlooked > 0][:MAX_TEETH]:
        teeth[(regions == region) & (teeth == 0)] = teeth.max() + 1
    return teeth


def _peaks(votes: NDArray[np.float64], weight: float) -> NDArray[np.float64]:
    """Returns the modes of the votes' density under a unit Gaussian, strongest first."""
    if not len(votes):
        return votes
    origin = votes.min(0) - 2
    bins = np.rint(2 * (votes - origin)).astype(np.intp)
    counts = np.zeros(bins.max(0) + 5, np.float32)
    np.add.at(counts, tuple(bins.T), weight)
    density = ndimage.gaussian_filter(counts, 2, mode="constant", truncate=3)
    peaks = np.argwhere((density == ndimage.maximum_filter(density, 7)) & (density > LEAST_PEAK_DENSITY))
    strongest: NDArray[np.float64] = peaks[np.argsort(-density[tuple(peaks.T)])[:MAX_TEETH]] / 2 + origin
    return strongest


def _largest_parts(labels: NDArray[np.uint8], min_area: float = 1) -> NDArray[np.uint8]:
    """Returns each label's largest connected part, if it is large enough, labelled from 1 again."""
    kept = np.zeros(labels.shape, np.uint8)
    count = 0
    for label, window in enumerate(ndimage.find_objects(labels), 1):
        if window is not None:
            parts = ndimage.label(labels[window] == label)[0]
            areas = np.bincount(parts.ravel())[1:]
            if areas.max() >= min_area:
                count += 1
                kept[window][parts == areas.argmax() + 1] = count
    return kept
