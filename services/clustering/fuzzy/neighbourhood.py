"""The spatial term of SSFC-SC: a cluster is cheap where the neighbours belong to it.

The thesis that introduced the method describes a self-adjusting window and gives no formula. This one is Readroom's.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.clustering.fuzzy.kernels import Singles
from shared.blocks import map_blocks
from shared.compiled import kernel
from shared.imaging.filters import in_strips, padded, window_sum

GAMMA = 2.0
MAX_RADIUS = 3
_BLOCK_PIXELS = 1 << 18


def window_radii(image: NDArray[Any]) -> NDArray[np.uint8]:
    """1 to 3 per pixel: the window grows while its variance stays within twice the median 3 x 3 variance."""
    smallest = in_strips(partial(_window_variance, radius=1), [image], 1, np.empty(image.shape, np.float32)).ravel()
    middle = len(smallest) // 2
    smallest.partition(middle)  # np.median takes several times as long
    limit = smallest[middle] + (smallest[middle] if len(smallest) % 2 else smallest[:middle].max())

    def radii(strip: NDArray[Any]) -> NDArray[Any]:
        calm = _window_variance(strip, 2) <= limit
        return np.asarray(1 + calm.view(np.uint8) + (calm & (_window_variance(strip, 3) <= limit)))

    return in_strips(radii, [image], MAX_RADIUS, np.empty(image.shape, np.uint8))


def disagreement(memberships: Singles, radii: NDArray[np.uint8], out: Singles) -> None:
    """Fill `out` with 1 - the mean of one cluster's memberships round each pixel, weighted by 1 / distance."""
    rows, columns = radii.shape
    source = padded(memberships, MAX_RADIUS)
    map_blocks(partial(_disagreement, source, radii, out), rows, max(_BLOCK_PIXELS // columns, 1))


def _window_variance(image: NDArray[Any], radius: int) -> Singles:
    values, count = image.astype(np.float64), (2 * radius + 1) ** 2
    spread = count * window_sum(values * values, radius) - np.square(window_sum(values, radius))
    return np.asarray(np.maximum(spread.astype(np.float32), 0) / count**2)


@kernel
def _disagreement(source: Singles, radii: NDArray[np.uint8], out: Singles, start: int, stop: int) -> None:
    columns = radii.shape[1]
    total = np.empty(columns, np.float32)
    for row in range(start, stop):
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
