"""Small window filters on (rows, columns) arrays of floats. Each replicates the border and keeps the dtype."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.blocks import map_blocks

STRIP_PIXELS = 120_000  # a strip and its temporaries stay in the processor's cache


def padded(image: NDArray[Any], radius: int) -> NDArray[Any]:
    """Returns the image with its border replicated. The overhead of `np.pad` is several times the work on a patch."""
    rows, columns = image.shape
    result = np.empty((rows + 2 * radius, columns + 2 * radius), image.dtype)
    middle = result[radius : radius + rows]
    middle[:, radius : radius + columns] = image
    middle[:, :radius], middle[:, radius + columns :] = image[:, :1], image[:, -1:]
    result[:radius], result[radius + rows :] = middle[0], middle[-1]
    return result


def in_strips(
    function: Callable[..., NDArray[Any]], images: list[NDArray[Any]], reach: int, out: NDArray[Any]
) -> NDArray[Any]:
    """Fills `out` with `function(*images)`, a filter that reads at most `reach` rows away, strip by strip."""
    rows, columns = out.shape

    def fill(start: int, stop: int) -> None:
        top = max(start - reach, 0)
        out[start:stop] = function(*(image[top : stop + reach] for image in images))[start - top : stop - top]

    map_blocks(fill, rows, max(STRIP_PIXELS // columns, 8 * reach, 1))
    return out


def window_sum(image: NDArray[Any], radius: int) -> NDArray[Any]:
    """Returns each pixel's sum over the square of side 2 * radius + 1, for a radius of 1 to about 5."""
    rows, columns = image.shape
    source = padded(image, radius)
    down = source[:rows] + source[1 : rows + 1]
    for offset in range(2, 2 * radius + 1):
        down += source[offset : rows + offset]
    total: NDArray[Any] = down[:, :columns] + down[:, 1 : columns + 1]
    for offset in range(2, 2 * radius + 1):
        total += down[:, offset : columns + offset]
    return total


def sobel(image: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the Sobel gradient to the right, and downward."""
    source = padded(image, 1)
    across, down = source[:, 2:] - source[:, :-2], source[2:] - source[:-2]
    return across[:-2] + 2 * across[1:-1] + across[2:], down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]


def gradient_magnitude(image: NDArray[Any]) -> NDArray[Any]:
    """Returns the length of the Sobel gradient."""
    right, down = sobel(image)
    return np.asarray(np.sqrt(right * right + down * down))


def gaussian(image: NDArray[Any]) -> NDArray[Any]:
    """Returns the image smoothed by a Gaussian with a sigma of 1 pixel and a radius of 3."""
    taps = np.exp(-0.5 * np.arange(-3, 4) ** 2)
    weights = (taps / taps.sum()).tolist()

    def along_rows(source: NDArray[Any]) -> NDArray[Any]:
        length = len(source) - 6
        total: NDArray[Any] = weights[3] * source[3 : 3 + length]
        for offset in range(3):
            total += weights[offset] * (source[offset : offset + length] + source[6 - offset : 6 - offset + length])
        return total

    return along_rows(along_rows(padded(image, 3)).T).T
