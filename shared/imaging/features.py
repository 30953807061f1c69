"""Five per-pixel features of a radiograph.

The names are those of Tran Manh Tuan's thesis on dental segmentation (2016). The formulas are Readroom's own.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.compiled import kernel
from shared.imaging.filters import gaussian, gradient_magnitude, in_strips, padded, sobel, window_sum

NAMES = ("entropy_edge_intensity", "local_binary_pattern", "colour_mean", "gradient", "patch")
RADIUS = 2
WINDOW = (2 * RADIUS + 1) ** 2
_CHAIN_STEPS = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))  # anticlockwise from east
_FIXED_POINT = 2.0**40  # whole numbers, so that a sliding sum does not drift
_COUNTS = np.arange(WINDOW + 1)
_N_LOG_N_STEPS = np.diff(np.rint(_COUNTS * np.log2(np.maximum(_COUNTS, 1)) * _FIXED_POINT)).astype(np.int64)


def pixel_features(grey: NDArray[Any], colour: NDArray[np.uint8] | None = None) -> NDArray[np.float32]:
    """(5, rows, columns) in the order of NAMES, from grey levels on the scale 0 to 255. Windows are 5 x 5."""
    grey = np.asarray(grey, np.float32)
    features = np.empty((len(NAMES), *grey.shape), np.float32)
    edges = in_strips(gradient_magnitude, [grey], 1, np.empty_like(grey))
    mean_edge = float(edges.mean(dtype=np.float64))
    in_strips(partial(_entropy_edge_intensity, mean_edge=mean_edge), [grey, edges], RADIUS, features[0])
    in_strips(local_binary_pattern, [grey], 1, features[1])
    features[2] = grey if colour is None else colour.mean(axis=2, dtype=np.float32)
    in_strips(lambda strip: gradient_magnitude(gaussian(strip)), [grey], 4, features[3])
    features[3] /= features[3].max() or 1
    in_strips(_patch, [grey, edges], RADIUS + 1, features[4])
    return features


def local_binary_pattern(grey: NDArray[Any]) -> NDArray[np.uint8]:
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
    total += window_sum(grey, RADIUS) / WINDOW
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
                out[row, first] = max(np.log2(WINDOW) - total * (1 / (_FIXED_POINT * WINDOW)), 0.0)
                for offset in range(side):
                    level = source[row + offset, first]
                    counts[level] -= 1
                    total -= steps[counts[level]]


def _patch(grey: NDArray[Any], edges: NDArray[Any]) -> NDArray[Any]:
    """How far the window's gradients agree on one of eight directions."""
    right, down = sobel(grey)
    slope = float(np.tan(np.pi / 8))
    horizontal = np.sign(right).astype(np.int8) * (np.abs(right) > slope * np.abs(down))
    vertical = np.sign(down).astype(np.int8) * (np.abs(down) > slope * np.abs(right))
    direction = 3 * vertical + horizontal
    strongest = np.zeros_like(edges)
    for step_down, step_right in _CHAIN_STEPS:
        np.maximum(strongest, window_sum(edges * (direction == 3 * step_down + step_right), RADIUS), out=strongest)
    return np.asarray(strongest / np.sqrt(window_sum(edges * edges, RADIUS) + 1e-6))
