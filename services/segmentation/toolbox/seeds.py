"""Region growing without a user: the histogram's peaks give the start pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.imaging.histogram import level_counts
from shared.imaging.peaks import histogram_peaks


def peak_pixels(bins: NDArray[Any]) -> NDArray[np.intp]:
    """Returns the flat indices of the pixels at a peak's level: highest peak first, then in raster order."""
    counts = level_counts(bins)
    peaks = histogram_peaks(counts)
    ranks = np.full(len(counts), len(peaks), np.min_scalar_type(len(peaks)))
    ranks[peaks] = np.arange(len(peaks))
    rank = ranks[bins.ravel()]
    pixels = np.flatnonzero(rank < len(peaks))
    return pixels[np.argsort(rank[pixels], kind="stable")]
