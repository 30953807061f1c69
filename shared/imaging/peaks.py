"""The peaks of a histogram and the valleys between them."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from shared.errors import InputError

SIGMA_BINS = 2
LEAST_PROMINENCE = 0.05  # of the highest peak


def histogram_peaks(counts: NDArray[Any], keep: int | None = None) -> list[int]:
    """Returns the peaks' bins by falling height: the `keep` most prominent, or else all that are prominent enough."""
    smooth = _smoothed(counts)
    least = 0 if keep else LEAST_PROMINENCE * smooth.max()
    places, properties = find_peaks(np.pad(smooth, 1), prominence=least)
    if keep and len(places) < keep:
        raise InputError(f"the histogram has too few peaks for {keep} clusters: {len(places)}")
    peaks = np.sort(places[np.argsort(-properties["prominences"], kind="stable")[:keep]]) - 1
    return [int(peak) for peak in peaks[np.argsort(-smooth[peaks], kind="stable")]]


def valley_thresholds(counts: NDArray[Any], keep: int | None = None) -> list[int]:
    """Returns the middle bin of the lowest run between each two neighbouring peaks."""
    smooth = _smoothed(counts)
    thresholds = []
    for left, right in pairwise(sorted(histogram_peaks(counts, keep))):
        first = left + int(smooth[left:right].argmin())
        length = int((smooth[first : right + 1] > smooth[first]).argmax())
        thresholds.append(first + (length - 1) // 2)
    return thresholds


def _smoothed(counts: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(gaussian_filter1d(counts.astype(np.float64), SIGMA_BINS, mode="constant"))
