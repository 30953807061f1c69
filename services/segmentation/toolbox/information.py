"""Segmentation by mutual information, after the outline of Bardera et al. The formulas are Readroom's own.

Regions and grey bins are the two ends of a channel. The picture is split for the largest gain in information, and the
bins are then joined for the least loss.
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
MAX_RECTANGLES = 1024
_TIE = 1e-9  # relative: gains this close are equal, and the first wins


@dataclass(frozen=True)
class Split:
    """The rectangles that a picture was cut into, and the information that each cut gained."""

    boxes: list[Box]
    gains: list[float]  # of each cut, in bits per pixel; their sum is the mutual information


def mutual_information(bins: NDArray[Any], classes: int = 3, regions: int | None = None) -> NDArray[np.uint8]:
    """Returns a label from 0 to `classes` - 1 for each pixel of a 2-D picture of grey bins.

    `regions`, if given, is how many regions are left by merging before the bins are joined.
    """
    occupied = occupied_levels(level_counts(bins), classes)
    boxes = split(bins).boxes
    size = occupied[-1] + 1
    counts = np.array([np.bincount(bins[a:b, c:d].ravel(), minlength=size)[occupied] for a, b, c, d in boxes])
    if regions:
        counts = merge(boxes, counts, regions)
    return threshold_labels(bins, occupied[join_bins(counts.T, classes)].tolist())


def split(bins: NDArray[Any], share: float = SHARE_OF_ENTROPY, max_regions: int = MAX_RECTANGLES) -> Split:
    """Cuts rectangles until they carry `share` of the picture's entropy, number `max_regions`, or gain nothing."""
    image = bins.astype(np.uint16)
    counts = level_counts(image)
    flipped = np.ascontiguousarray(image.T)
    table = _n_log_n(np.arange(image.size + 1))
    scratch = np.zeros((2, len(counts)), np.int64)
    wanted = share * float(_total_entropy(counts))
    queue: list[tuple[float, Box, Box, Box]] = []

    def queue_best_cut(box: Box) -> None:
        top, bottom, left, right = box
        across, row = _best_cut(image, top, bottom, left, right, table, scratch)
        along, column = _best_cut(flipped, left, right, top, bottom, table, scratch)
        if along > across * (1 + _TIE):
            heapq.heappush(queue, (-along, box, (top, bottom, left, column), (top, bottom, column, right)))
        else:
            heapq.heappush(queue, (-across, box, (top, row, left, right), (row, bottom, left, right)))

    queue_best_cut((0, image.shape[0], 0, image.shape[1]))
    gains = []
    gained = 0.0
    while gained < wanted and len(queue) < max_regions and queue[0][0] < 0:
        loss, _, first, second = heapq.heappop(queue)
        gains.append(-loss / image.size)
        gained -= loss
        queue_best_cut(first)
        queue_best_cut(second)
    return Split(sorted(entry[1] for entry in queue), gains)


def merge(boxes: list[Box], counts: NDArray[Any], regions: int) -> NDArray[Any]:
    """Returns the counts (regions, bins) after joining the adjacent boxes that lose least, from (boxes, bins)."""
    top, bottom, left, right = np.array(boxes).T
    rows = np.minimum.outer(bottom, bottom) - np.maximum.outer(top, top)
    columns = np.minimum.outer(right, right) - np.maximum.outer(left, left)
    adjacent = ((rows > 0) & (columns == 0)) | ((rows == 0) & (columns > 0))
    counts = counts.copy()
    losses = np.full(adjacent.shape, np.inf)
    alive = np.ones(len(boxes), bool)

    def update_losses(region: int) -> None:
        others = np.flatnonzero(adjacent[region] & alive)
        losses[region, others] = losses[others, region] = information_loss(counts[region], counts[others])

    for region in range(len(boxes)):
        update_losses(region)
    for _ in range(len(boxes) - regions):
        kept, absorbed = divmod(int(losses.argmin()), len(boxes))
        counts[kept] += counts[absorbed]
        adjacent[kept] = adjacent[:, kept] = adjacent[kept] | adjacent[absorbed]
        alive[absorbed] = adjacent[kept, kept] = False
        losses[absorbed] = losses[:, absorbed] = np.inf
        update_losses(kept)
    return np.asarray(counts[alive])


def join_bins(counts: NDArray[Any], groups: int) -> list[int]:
    """Joins the neighbouring rows of (bins, regions) that lose least, and returns all but the top group's last bin."""
    rows = list(np.ascontiguousarray(counts))
    ends = list(range(len(counts)))
    losses = information_loss(counts[:-1], counts[1:]).tolist()
    while len(rows) > groups:
        first = int(np.argmin(losses))
        rows[first : first + 2] = [rows[first] + rows[first + 1]]
        del ends[first], losses[first]
        for pair in range(max(first - 1, 0), min(first + 1, len(losses))):
            losses[pair] = float(information_loss(rows[pair], rows[pair + 1]))
    return ends[:-1]


def information_loss(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """Returns what is lost by adding two count vectors (the last axis), in bits for all pixels together."""
    return np.asarray(np.round(_total_entropy(first + second) - _total_entropy(first) - _total_entropy(second), 6))


def _n_log_n(counts: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(counts * np.log2(np.maximum(counts, 1)))


def _total_entropy(counts: NDArray[Any]) -> NDArray[np.float64]:
    """Returns the entropy of the counts along the last axis, in bits, times their total."""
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
    """Returns the largest gain of a cut above some row, and that row. `scratch` is zeros, and is left so."""
    whole, upper = scratch[0], scratch[1]
    present = np.empty(len(whole), np.uint16)
    size = 0
    for row in range(top, bottom):
        for level in image[row, left:right]:
            if not whole[level]:
                present[size] = level
                size += 1
            whole[level] += 1
    present = present[:size]
    pixels = (bottom - top) * (right - left)
    entropy = n_log_n[pixels]
    for level in present:
        entropy -= n_log_n[whole[level]]
    best, best_row = 0.0, top
    for row in range(top + 1, bottom):
        for level in image[row - 1, left:right]:
            upper[level] += 1
        above = (row - top) * (right - left)
        gain = entropy - n_log_n[above] - n_log_n[pixels - above]
        for level in present:
            gain += n_log_n[upper[level]] + n_log_n[whole[level] - upper[level]]
        if gain > best + _TIE * pixels:
            best, best_row = gain, row
    for level in present:
        whole[level] = upper[level] = 0
    return best, best_row
