"""Five per-pixel features of a radiograph.

The names are those of Tran Manh Tuan's thesis on dental segmentation (2016). The formulas are Readroom's own.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.compiled import kernel
from shared.imaging.filters import gaussian, gradient_magnitude, in_strips, padded, sobel, window_sum

NAMES = ("entropy_edge_intensity", "local_binary_pattern", "colour_mean", "gradient", "patch")
RADIUS = 2
WINDOW_PIXELS = (2 * RADIUS + 1) ** 2
_CHAIN_STEPS = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))  # anticlockwise from east
_FIXED_POINT = 2.0**40  # whole numbers, so that a sliding sum does not drift
_COUNTS = np.arange(WINDOW_PIXELS + 1)
_N_LOG_N_STEPS = np.diff(np.rint(_COUNTS * np.log2(np.maximum(_COUNTS, 1)) * _FIXED_POINT)).astype(np.int64)


def pixel_features(grey: NDArray[Any], colour: NDArray[np.uint8] | None = None) -> NDArray[np.float32]:
    """Returns (5, rows, columns) in the order of NAMES, from grey levels of 0 to 255. Windows are 5 x 5."""
    features = np.empty((len(NAMES), *grey.shape), np.float32)
    for out, plane in zip(features, _planes(grey, colour), strict=True):
        out[:] = plane
    return features


def feature_mean(grey: NDArray[Any], colour: NDArray[np.uint8] | None = None) -> NDArray[np.float32]:
    """Returns the mean of the five features, each divided by its maximum, shaped (rows, columns)."""
    total = np.zeros(grey.shape, np.float32)
    for plane in _planes(grey, colour):
        plane *= 1 / (len(NAMES) * (plane.max() or 1))
        total += plane
    return total


def _planes(grey: NDArray[Any], colour: NDArray[np.uint8] | None) -> Iterator[NDArray[np.float32]]:
    """Yields each feature in turn, in one array that the next overwrites."""
    grey = np.asarray(grey, np.float32)
    plane = np.empty(grey.shape, np.float32)
    edges = in_strips(gradient_magnitude, [grey], 1, np.empty_like(plane))
    mean_edge = float(edges.mean(dtype=np.float64))
    yield in_strips(partial(_entropy_edge_intensity, mean_edge=mean_edge), [grey, edges], RADIUS, plane)
    yield in_strips(local_binary_pattern, [grey], 1, plane)
    yield in_strips(np.asarray, [grey], 0, plane) if colour is None else in_strips(_channel_mean, [colour], 0, plane)
    in_strips(lambda strip: gradient_magnitude(gaussian(strip)), [grey], 4, plane)
    plane /= plane.max() or 1
    yield plane
    yield in_strips(_patch, [grey, edges], RADIUS + 1, plane)


def _channel_mean(colour: NDArray[np.uint8]) -> NDArray[Any]:
    return np.asarray((colour[..., 0].astype(np.float32) + colour[..., 1] + colour[..., 2]) / 3)


def local_binary_pattern(grey: NDArray[Any]) -> NDArray[np.uint8]:
    """Returns for each pixel a byte with one bit for each of its eight neighbours that is at least as bright."""
    rows, columns = grey.shape
    source = padded(grey, 1)
    pattern = np.zeros(grey.shape, np.uint8)
    for bit, (down, right) in enumerate(_CHAIN_STEPS):
        neighbour = source[1 + down : 1 + down + rows, 1 + right : 1 + right + columns]
        pattern += (neighbour >= grey).view(np.uint8) * np.uint8(1 << bit)
    return pattern


def _entropy_edge_intensity(grey: NDArray[Any], edges: NDArray[Any], mean_edge: float) -> NDArray[Any]:
    total = np.empty(grey.shape, np.float32)
    _window_entropy(padded(np.rint(grey).astype(np.uint8), RADIUS), _N_LOG_N_STEPS, total)
    total += window_sum((edges > mean_edge).view(np.uint8), RADIUS)
    total += window_sum(grey, RADIUS) / WINDOW_PIXELS
    return total / 3


@kernel
def _window_entropy(source: NDArray[np.uint8], steps: NDArray[np.int64], out: NDArray[np.float32]) -> None:
    """Slides a histogram along each row, keeping the sum of n log2 n over its bins."""
    side = 2 * RADIUS + 1
    counts = np.zeros(256, np.uint32)
    for row in range(out.shape[0]):
        counts[:] = 0
        total = 0
        for column in range(source.shape[1]):
            for offset in range(side):
                level = source[row + offset, column]
                total += steps[counts[level]]
                counts[level] += 1
            first = column - side + 1
            if first >= 0:
                out[row, first] = max(np.log2(WINDOW_PIXELS) - total * (1 / (_FIXED_POINT * WINDOW_PIXELS)), 0.0)
                for offset in range(side):
                    level = source[row + offset, first]
                    counts[level] -= 1
                    total -= steps[counts[level]]


def _patch(grey: NDArray[Any], edges: NDArray[Any]) -> NDArray[Any]:
    """Returns how far each window's gradients agree on one of eight directions."""
    right, down = sobel(grey)
    across, along = np.abs(right), np.abs(down)
    directions = _sign_beyond(right, along) + np.int8(3) * _sign_beyond(down, across)
    strongest = np.zeros_like(edges)
    _strongest_direction(padded(edges, RADIUS), padded(directions, RADIUS), strongest)
    return np.asarray(strongest / np.sqrt(window_sum(edges * edges, RADIUS) + 1e-6))


def _sign_beyond(component: NDArray[Any], other: NDArray[Any]) -> NDArray[np.int8]:
    """Returns the sign of `component`, or 0 within 22.5 degrees of the other axis. Two signs name a direction."""
    limit = other * np.float32(np.tan(np.pi / 8))
    return np.asarray((component > limit).view(np.int8) - (-component > limit).view(np.int8))


@kernel
def _strongest_direction(edges: NDArray[np.float32], directions: NDArray[np.int8], out: NDArray[np.float32]) -> None:
    sums = np.empty(edges.shape[1], np.float32)
    for row in range(len(out)):
        strongest = out[row]
        for direction in range(-4, 5):
            for i in range(len(sums)):
                total = np.float32(0)
                for offset in range(2 * RADIUS + 1):
                    total += edges[row + offset, i] * np.float32(directions[row + offset, i] == direction)
                sums[i] = total
            for i in range(len(strongest)):
                strongest[i] = max(strongest[i], sums[i] + sums[i + 1] + sums[i + 2] + sums[i + 3] + sums[i + 4])
