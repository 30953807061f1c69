"""Sobel and Laplace edges: 1 on an edge, else 0. Neither smooths first, so both respond to noise."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.imaging.filters import gradient_magnitude, in_strips, padded
from shared.imaging.histogram import level_counts
from shared.imaging.otsu import otsu_thresholds

_MAGNITUDE_BINS = 256


def sobel_edges(image: NDArray[Any], threshold: float | None = None) -> NDArray[np.uint8]:
    """Returns 1 where the gradient's magnitude exceeds `threshold`, by default Otsu's."""
    magnitude = np.empty(image.shape, np.float32)
    in_strips(lambda strip: gradient_magnitude(strip.astype(np.float32)), [image], 1, magnitude)
    if threshold is not None:
        return np.asarray(magnitude > threshold).view(np.uint8)
    magnitude *= (_MAGNITUDE_BINS - 1) / (magnitude.max() or 1)
    bins = np.rint(magnitude, out=magnitude).astype(np.uint8)
    counts = level_counts(bins)
    otsu_bin = otsu_thresholds(counts)[0] if np.count_nonzero(counts) > 1 else 0
    return np.asarray(bins > otsu_bin).view(np.uint8)


def laplacian(image: NDArray[Any]) -> NDArray[np.float32]:
    """Returns the four-neighbour Laplacian of a 2-D image, at the same size."""
    source = padded(image.astype(np.float32), 1)
    return np.asarray(
        source[:-2, 1:-1] + source[2:, 1:-1] + source[1:-1, :-2] + source[1:-1, 2:] - 4 * source[1:-1, 1:-1]
    )


def laplace_edges(image: NDArray[Any], threshold: float = 0) -> NDArray[np.uint8]:
    """Returns 1 where the Laplacian changes sign, by more than `threshold`.

    Of two neighbours with opposite signs the upper or left one is marked; so is a zero between two such pixels.
    """
    return in_strips(partial(_sign_changes, threshold=threshold), [image], 2, np.empty(image.shape, np.uint8))


def _sign_changes(image: NDArray[Any], threshold: float) -> NDArray[np.bool_]:
    source = padded(laplacian(image), 1)
    here = source[1:-1, 1:-1]
    is_zero = here == 0
    edges = np.zeros(image.shape, bool)
    for before, after in ((source[:-2, 1:-1], source[2:, 1:-1]), (source[1:-1, :-2], source[1:-1, 2:])):
        first = here + before * is_zero
        edges |= (first * after < 0) & (np.abs(first - after) > threshold)
    return edges
