"""The spatial term of SSFC-SC: a cluster is cheap where the neighbours belong to it.

The thesis that introduced the method describes a self-adjusting window and gives no formula. This one is Readroom's.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.clustering.fuzzy.kernels import Singles
from shared.compiled import kernel
from shared.imaging.filters import in_strips, padded

GAMMA = 2.0
MAX_RADIUS = 3


def window_radii(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Returns each pixel's window radius, 1 to 3.

    A window grows while its variance stays within twice the median 3 x 3 variance.
    """
    smallest = in_strips(partial(_window_variance, radius=1), [image], 1, np.empty(image.shape, np.float32)).ravel()
    middle = len(smallest) // 2
    smallest.partition(middle)  # np.median takes several times as long
    lower_median = smallest[middle] if len(smallest) % 2 else smallest[:middle].max()
    limit = smallest[middle] + lower_median

    def radii(strip: NDArray[Any]) -> NDArray[Any]:
        uniform = _window_variance(strip, 2) <= limit
        return np.asarray(1 + uniform.view(np.uint8) + (uniform & (_window_variance(strip, 3) <= limit)))

    return in_strips(radii, [image], MAX_RADIUS, np.empty(image.shape, np.uint8))


def disagreement(memberships: Singles, radii: NDArray[np.uint8]) -> Singles:
    """Returns 1 less the mean of one cluster's memberships round each pixel, weighted by 1 / distance."""
    out = np.empty(radii.shape, np.float32)
    _disagreement(padded(memberships, MAX_RADIUS), radii, out)
    return out


def _window_variance(image: NDArray[Any], radius: int) -> Singles:
    out = np.empty(image.shape, np.float32)
    _variances(padded(np.asarray(image, np.float32), radius), 2 * radius + 1, out)
    return out


@kernel
def _variances(source: Singles, side: int, out: Singles) -> None:
    columns, width, count = out.shape[1], source.shape[1], side * side
    sums, squares, total, square = np.empty(width), np.empty(width), np.empty(columns), np.empty(columns)
    for row in range(len(out)):
        sums[:] = squares[:] = total[:] = square[:] = 0
        for offset in range(side):
            line = source[row + offset]
            for i in range(width):
                sums[i] += line[i]
                squares[i] += np.float64(line[i]) * line[i]
        for offset in range(side):
            shifted_sums, shifted_squares = sums[offset:], squares[offset:]
            for i in range(columns):
                total[i] += shifted_sums[i]
                square[i] += shifted_squares[i]
        result = out[row]
        for i in range(columns):
            result[i] = max(count * square[i] - total[i] * total[i], 0.0) / (count * count)


@kernel
def _disagreement(source: Singles, radii: NDArray[np.uint8], out: Singles) -> None:
    columns = radii.shape[1]
    total = np.empty(columns, np.float32)
    for row in range(len(out)):
        total[:] = 0
        radius_at, result, weight_sum = radii[row], out[row], np.float32(0)
        for ring in range(1, MAX_RADIUS + 1):
            for along in range(-ring, ring):  # four pixels at a time, a quarter turn apart
                weight = np.float32(1 / np.sqrt(ring * ring + along * along))
                weight_sum += np.float32(4) * weight
                above = source[row + MAX_RADIUS - ring, MAX_RADIUS + along :]
                right = source[row + MAX_RADIUS + along, MAX_RADIUS + ring :]
                below = source[row + MAX_RADIUS + ring, MAX_RADIUS - along :]
                left = source[row + MAX_RADIUS - along, MAX_RADIUS - ring :]
                for i in range(columns):
                    total[i] += weight * (above[i] + right[i] + below[i] + left[i])
            for i in range(columns):
                if radius_at[i] == ring:
                    result[i] = max(weight_sum - total[i], np.float32(0)) / weight_sum
