"""Segmentation by mutual information, after the outline of Bardera et al. The formulas are Readroom's own.

Regions and grey bins are the two ends of a channel. The picture is split for the largest gain in information, and the
bins are then joined for the least loss. For counts h with total n, the "spread" is n times their entropy, in bits.
"""

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.compiled import kernel
from shared.imaging.histogram import level_counts, occupied_levels, threshold_labels

Box = tuple[int, int, int, int]  # top, bottom, left, right; the ends are exclusive

SHARE_OF_ENTROPY = 0.4
MAX_REGIONS = 1024
_TIE = 1e-9  # relative: spreads this close are equal, and the first wins


@dataclass(frozen=True)
class Split:
    boxes: list[Box]
    gains: list[float]  # of each cut, in bits per pixel; their sum is the mutual information


def mutual_information(bins: NDArray[Any], classes: int = 3, regions: int | None = None) -> NDArray[np.uint8]:
    """`regions`, if given, is how many regions are left by merging before the bins are joined."""
    occupied = occupied_levels(level_counts(bins), classes)
    boxes = split(bins).boxes
    size = occupied[-1] + 1
    counts = np.array([np.bincount(bins[a:b, c:d].ravel(), minlength=size)[occupied] for a, b, c, d in boxes])
    if regions:
        counts = merge(boxes, counts, regions)
    return threshold_labels(bins, occupied[join_bins(counts.T, classes)].tolist())


def split(bins: NDArray[Any], share: float = SHARE_OF_ENTROPY, max_regions: int = MAX_REGIONS) -> Split:
    """Cut rectangles until they carry `share` of the picture's entropy, number `max_regions`, or gain nothing."""
    image = bins.astype(np.uint16)
    counts, flipped = level_counts(image), np.ascontiguousarray(image.T)
    table, scratch = _n_log_n(np.arange(image.size + 1)), np.zeros((2, len(counts)), np.int64)
    wanted = share * float(_spread(counts))
    queue: list[tuple[float, Box, Box, Box]] = []

    def offer(box: Box) -> None:
        top, bottom, left, right = box
        across, row = _best_cut(image, top, bottom, left, right, table, scratch)
        along, column = _best_cut(flipped, left, right, top, bottom, table, scratch)
        if along > across * (1 + _TIE):
            heapq.heappush(queue, (-along, box, (top, bottom, left, column), (top, bottom, column, right)))
        else:
            heapq.heappush(queue, (-across, box, (top, row, left, right), (row, bottom, left, right)))

    offer((0, image.shape[0], 0, image.shape[1]))
    gains, gained = [], 0.0
    while gained < wanted and len(queue) < max_regions and queue[0][0] < 0:
        loss, _, first, second = heapq.heappop(queue)
        gains.append(-loss / image.size)
        gained -= loss
        offer(first)
        offer(second)
    return Split(sorted(entry[1] for entry in queue), gains)


def merge(boxes: list[Box], counts: NDArray[Any], regions: int) -> NDArray[Any]:
    """Join the adjacent regions that lose least until `regions` remain. `counts` is (boxes, bins), as is the result."""
    top, bottom, left, right = np.array(boxes).T
    rows = np.minimum.outer(bottom, bottom) - np.maximum.outer(top, top)
    columns = np.minimum.outer(right, right) - np.maximum.outer(left, left)
    adjacent = ((rows > 0) & (columns == 0)) | ((rows == 0) & (columns > 0))
    counts, losses, alive = counts.copy(), np.full(adjacent.shape, np.inf), np.ones(len(boxes), bool)

    def price(region: int) -> None:
        others = np.flatnonzero(adjacent[region] & alive)
        losses[region, others] = losses[others, region] = information_loss(counts[region], counts[others])

    for region in range(len(boxes)):
        price(region)
    for _ in range(len(boxes) - regions):
        kept, gone = divmod(int(losses.argmin()), len(boxes))
        counts[kept] += counts[gone]
        adjacent[kept] = adjacent[:, kept] = adjacent[kept] | adjacent[gone]
        alive[gone] = adjacent[kept, kept] = False
        losses[gone] = losses[:, gone] = np.inf
        price(kept)
    return np.asarray(counts[alive])


def join_bins(counts: NDArray[Any], groups: int) -> list[int]:
    """Join the neighbouring rows of (bins, regions) that lose least. Gives each group's last bin, but the top's."""
    rows, ends = list(np.ascontiguousarray(counts)), list(range(len(counts)))
    losses = information_loss(counts[:-1], counts[1:]).tolist()
    while len(rows) > groups:
        first = int(np.argmin(losses))
        rows[first : first + 2] = [rows[first] + rows[first + 1]]
        del ends[first], losses[first]
        for pair in range(max(first - 1, 0), min(first + 1, len(losses))):
            losses[pair] = float(information_loss(rows[pair], rows[pair + 1]))
    return ends[:-1]


def information_loss(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """Of adding two count vectors (the last axis), in bits for all pixels together."""
    return np.asarray(np.round(_spread(first + second) - _spread(first) - _spread(second), 6))


def _n_log_n(counts: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(counts * np.log2(np.maximum(counts, 1)))


def _spread(counts: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(_n_log_n(counts.sum(axis=-1)) - _n_log_n(counts).sum(axis=-1))


@kernel
def _best_cut(
    image: NDArray[np.uint16],
    top: int,
    bottom: int,
    left: int,
    right: int,
    n_log_n: NDArray[np.float64],
    scratch: NDArray[np.int64],
) -> tuple[float, int]:
    """The largest gain of a cut above some row, and that row. `scratch` is zeros, and is left so."""
    whole, upper = scratch[0], scratch[1]
    present, size = np.empty(len(whole), np.uint16), 0
    for row in range(top, bottom):
        for level in image[row, left:right]:
            if not whole[level]:
                present[size], size = level, size + 1
            whole[level] += 1
    present, pixels = present[:size], (bottom - top) * (right - left)
    spread = n_log_n[pixels]
    for level in present:
        spread -= n_log_n[whole[level]]
    best, best_row = 0.0, top
    for row in range(top + 1, bottom):
        for level in image[row - 1, left:right]:
            upper[level] += 1
        above = (row - top) * (right - left)
        gain = spread - n_log_n[above] - n_log_n[pixels - above]
        for level in present:
            gain += n_log_n[upper[level]] + n_log_n[whole[level] - upper[level]]
        if gain > best + _TIE * pixels:
            best, best_row = gain, row
    for level in present:
        whole[level] = upper[level] = 0
    return best, best_row
