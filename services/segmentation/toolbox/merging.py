"""Region merging after Chang and Li. The similarity test is Readroom's own.

A region's range is from its 10% to its 90% quantile. Two neighbours pass when each one's mean lies in the other's
range, and the passing pair with the closest means merges first. A histogram is a rising array of level << 32 | count.
"""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.compiled import kernel

Integers = NDArray[np.int64]

BLOCK = 4
# A region takes one passing neighbour per CROWD neighbours in a turn. Otherwise every merge would re-examine the whole
# border of a large region. Below twice this many neighbours the order is exact.
CROWD = 32
_COUNT = (1 << 32) - 1
_MEAN, _LOW, _HIGH = range(3)


def merge_regions(bins: NDArray[Any], block: int = BLOCK) -> NDArray[np.int32]:
    """Regions numbered from 0, merged from squares of side `block` until no two neighbours pass."""
    rows, columns = (-(-length // block) for length in bins.shape)
    _, regions = np.unique(_merged(bins.astype(np.uint16), block, rows, columns), return_inverse=True)
    grid = regions.astype(np.int32).reshape(rows, columns)
    return grid[np.arange(bins.shape[0]) // block].take(np.arange(bins.shape[1]) // block, axis=1)


@kernel
def _joined(first: Integers, second: Integers) -> Integers:
    out = np.empty(len(first) + len(second), np.int64)
    i = j = size = 0
    while i < len(first) or j < len(second):
        if j == len(second) or (i < len(first) and first[i] <= second[j]):
            entry, i = first[i], i + 1
        else:
            entry, j = second[j], j + 1
        if size and out[size - 1] >> 32 == entry >> 32:
            out[size - 1] += entry & _COUNT
        else:
            out[size], size = entry, size + 1
    return out[:size]


@kernel
def _describe(histogram: Integers, summary: NDArray[np.float64]) -> None:
    pixels = total = seen = 0
    for entry in histogram:
        pixels += entry & _COUNT
        total += (entry >> 32) * (entry & _COUNT)
    summary[_MEAN] = total / pixels
    for entry in histogram:
        if 10 * seen < pixels:
            summary[_LOW] = entry >> 32
        if 10 * seen < 9 * pixels:
            summary[_HIGH] = entry >> 32
        seen += entry & _COUNT


@kernel
def _gap(summaries: NDArray[np.float64], a: Any, b: Any) -> Any:
    """Between the means of a passing pair; infinite for any other."""
    mean_a, mean_b = summaries[a, _MEAN], summaries[b, _MEAN]
    if summaries[b, _LOW] <= mean_a <= summaries[b, _HIGH] and summaries[a, _LOW] <= mean_b <= summaries[a, _HIGH]:
        return abs(mean_a - mean_b)
    return np.inf


@kernel
def _root(parents: Integers, region: int) -> int:
    while parents[region] != region:
        parents[region] = parents[parents[region]]
        region = parents[region]
    return region


@kernel
def _survey(
    region: int, neighbours: Integers, parents: Integers, summaries: NDArray[np.float64], seen: NDArray[np.bool_]
) -> tuple[int, float, int]:
    """Bring `neighbours` up to date in place. Gives their number, and the closest passing one's gap and identity."""
    size, least, closest = 0, np.inf, -1
    for old in neighbours:
        other = _root(parents, old)
        if other != region and not seen[other]:
            seen[other], neighbours[size], size = True, other, size + 1
            gap = _gap(summaries, region, other)
            if gap < least or (gap == least and other < closest):
                least, closest = gap, other
    for index in range(size):
        seen[neighbours[index]] = False
    return size, least, closest


@kernel
def _merged(bins: NDArray[np.uint16], block: int, rows: int, columns: int) -> Integers:
    """Each block's region, named after one of its blocks."""
    blocks, nothing = rows * columns, np.empty(0, np.int64)
    parents, summaries, seen = np.arange(blocks), np.empty((blocks, 3)), np.zeros(blocks, np.bool_)
    histograms, neighbours, counts = [nothing] * blocks, [nothing] * blocks, np.zeros(65536, np.int64)
    for region in range(blocks):
        row, column = divmod(region, columns)
        square = bins[row * block : (row + 1) * block, column * block : (column + 1) * block]
        histogram, size = np.empty(square.size, np.int64), 0
        for level in square.flat:
            counts[level] += 1
            if counts[level] == 1:  # insertion sort of the distinct levels
                place, size = size, size + 1
                while place and histogram[place - 1] > level:
                    histogram[place], place = histogram[place - 1], place - 1
                histogram[place] = level
        for place in range(size):
            level = histogram[place]
            histogram[place], counts[level] = level << 32 | counts[level], 0
        histograms[region] = histogram[:size]
        _describe(histograms[region], summaries[region])
        above, below = region - columns * (row > 0), region + columns * (row < rows - 1)
        neighbours[region] = np.array((above, region - (column > 0), region + (column < columns - 1), below))

    # Each region waits with its closest passing neighbour. A pair that has changed since is looked at again.
    queue = [(-1.0, region, 0) for region in range(blocks)]
    gaps, partners = np.full(blocks, -1.0), np.zeros(blocks, np.int64)
    while queue:
        gap, region, partner = heapq.heappop(queue)
        if parents[region] != region or gap != gaps[region] or partner != partners[region]:
            continue
        if parents[partner] == partner and _gap(summaries, region, partner) == gap:
            if len(neighbours[partner]) > len(neighbours[region]):
                region, partner = partner, region
            taken = [partner]
            if len(neighbours[region]) >= 2 * CROWD:
                passing = [(0.0, 0, 0)][:0]
                for near in neighbours[region]:
                    if near != partner and parents[near] == near and _gap(summaries, region, near) < np.inf:
                        heapq.heappush(passing, (_gap(summaries, region, near), int(near), 0))
                for _ in range(min(len(passing), len(neighbours[region]) // CROWD - 1)):
                    taken.append(heapq.heappop(passing)[1])
            border = [neighbours[region]]
            for other in taken:
                if _gap(summaries, region, other) < np.inf:
                    parents[other], histograms[region] = region, _joined(histograms[region], histograms[other])
                    _describe(histograms[region], summaries[region])
                    border.append(neighbours[other])
                    histograms[other] = neighbours[other] = nothing
            neighbours[region] = _concatenated(border)
        size, gaps[region], partners[region] = _survey(region, neighbours[region], parents, summaries, seen)
        neighbours[region] = neighbours[region][:size]
        if partners[region] >= 0:
            heapq.heappush(queue, (gaps[region], region, partners[region]))
    for region in range(blocks):
        parents[region] = _root(parents, region)
    return parents


@kernel
def _concatenated(parts: list[Integers]) -> Integers:
    size = 0
    for part in parts:
        size += len(part)
    out, size = np.empty(size, np.int64), 0
    for part in parts:
        for value in part:
            out[size], size = value, size + 1
    return out
