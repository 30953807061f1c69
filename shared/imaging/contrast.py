"""One contrast for radiographs of any exposure, tone curve and bit depth."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

# The grey levels of an average training image at evenly spaced ranks, from its darkest pixel to its brightest.
STANDARD_TONES = {
    "panoramic": (0, 26, 46, 62, 74, 85, 96, 106, 115, 124, 134, 144, 154, 166, 181, 203, 255),
    "intraoral": (0, 38, 58, 82, 107, 122, 134, 144, 154, 163, 172, 181, 190, 200, 212, 231, 255),
}
SAMPLED_SIDE_PX = 256
PLAIN_PATCH_SAMPLES = 5


def stretched(levels: NDArray[Any]) -> NDArray[np.uint8]:
    """Returns the levels stretched over eight bits, with the darkest and brightest 0.5% clipped."""
    low, high = np.percentile(levels[::2, ::2], (0.5, 99.5)).tolist()
    scaled = (levels.astype(np.float32) - low) * (255 / max(high - low, 1))
    return np.asarray(scaled.clip(0, 255).round(), np.uint8)


def standardised(levels: NDArray[Any], kind: str, like: NDArray[Any] | None = None) -> NDArray[np.uint8]:
    """Returns unsigned levels as eight bits with the standard histogram of a kind of radiograph.

    Only the order of the levels counts, so no rising tone curve changes the result. The histogram is that of
    `like`, a part of the picture, if one is given.
    """
    counted = levels if like is None else like
    step = max(1, min(counted.shape) // SAMPLED_SIDE_PX)
    sample = counted[::step, ::step]
    # A plain surround or a masked corner is no part of the radiograph, and would shift every rank.
    textured = ndimage.maximum_filter(sample, PLAIN_PATCH_SAMPLES) > ndimage.minimum_filter(sample, PLAIN_PATCH_SAMPLES)
    counts = np.bincount(sample[textured], minlength=int(levels.max()) + 1)
    ranks = (counts.cumsum() - counts / 2) / max(counts.sum(), 1)
    tones = STANDARD_TONES[kind]
    curve = np.interp(ranks, np.linspace(0, 1, len(tones)), tones).round().astype(np.uint8)
    return np.asarray(curve[levels])
