"""Region merging after Chang and Li. The similarity test is Readroom's own.

A region's range is from its 10% to its 90% quantile. Two neighbours pass when each one's mean lies in the other's
range, and the passing pair with the closest means merges first. A histogram is a rising array of level << 32 | count.

All regions' histograms lie in one pool, and their lists of neighbours in another: with an array for each, a third of
the time goes into allocation. `spans` has each region's start and size in its pool, and in its last row the pool's end.
"""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.compiled import kernel

Integers = NDArray[np.signedinteger]

BLOCK = 4
# In one turn a region takes one passing neighbour for each so many that it has. Otherwise every merge would re-examine
# the whole border of a large region. Below twice this many neighbours the order is exact.
NEIGHBOURS_PER_MERGE = 32
_COUNT_MASK = (1 << 32) - 1
_MEAN, _LOW, _HIGH = range(3)
_START, _SIZE = range(2)


def merge_regions(bins: NDArray[Any], block: int = BLOCK) -> NDArray[np.int32]:
    """Returns regions numbered from 0, merged from squares of side `block` until no two neighbours pass."""
    rows, columns = (-(-length // block) for length in bins.shape)
    histograms = np.empty(2 * bins.size, np.int64)
    levels = np.zeros((rows * columns + 1, 2), np.int32)
    _count_levels(bins.astype(np.uint16), block, columns, histograms, levels)
    parents = np.arange(rows * columns, dtype=np.int32)
    neighbours, borders = _adjacent(parents.reshape(rows, columns))
    leaves = 1 << len(parents).bit_length()
    gaps = np.full(2 * leaves, np.inf)
    winners = np.arange(-leaves, leaves, dtype=np.int32)
    _merge(parents, histograms[: 2 * levels[-1, _START]], levels, neighbours, borders, gaps, winners)
    numbers = np.cumsum(parents == np.arange(len(parents)), dtype=np.int32) - 1
    grid = numbers[parents].reshape(rows, columns)
    return grid[np.arange(bins.shape[0]) // block].take(np.arange(bins.shape[1]) // block, axis=1)


def _adjacent(grid: Integers) -> tuple[Integers, Integers]:
    """Returns the pool of neighbours and its spans. On the border a block is its own neighbour."""
    around = np.pad(grid, 1, "edge")
    pool = np.empty((2, *grid.shape, 4), np.int32)
    np.stack([around[:-2, 1:-1], around[1:-1, :-2], around[1:-1, 2:], around[2:, 1:-1]], axis=-1, out=pool[0])
    starts = 4 * np.arange(grid.size + 1, dtype=np.int32)
    return pool.reshape(-1), np.column_stack([starts, np.full_like(starts, 4)])


@kernel
def _count_levels(bins: NDArray[np.uint16], block: int, columns: int, pool: Integers, spans: Integers) -> None:
    counts = np.zeros(65536, np.int64)
    for region in range(len(spans) - 1):
        row, column = divmod(region, columns)
        histogram = pool[spans[-1, _START] :]
        size = 0
        for level in bins[row * block : (row + 1) * block, column * block : (column + 1) * block].flat:
            counts[level] += 1
            if counts[level] == 1:  # insertion sort of the distinct levels
                place = size
                size += 1
                while place and histogram[place - 1] > level:
                    histogram[place] = histogram[place - 1]
                    place -= 1
                histogram[place] = level
        for place in range(size):
            level = histogram[place]
            histogram[place] = level << 32 | counts[level]
            counts[level] = 0
        _set_span(spans, region, spans[-1, _START], size)


@kernel
def _entries(pool: Integers, spans: Integers, region: Any) -> Integers:
    return pool[spans[region, _START] : spans[region, _START] + spans[region, _SIZE]]


@kernel
def _set_span(spans: Integers, region: Any, start: Any, size: Any) -> None:
    """Records that the entries that were written last are the region's."""
    spans[region, _START] = start
    spans[region, _SIZE] = size
    spans[-1, _START] = start + size


@kernel
def _copy(entries: Integers, pool: Integers, start: Any) -> None:
    for offset in range(len(entries)):
        pool[start + offset] = entries[offset]


@kernel
def _make_room(pool: Integers, spans: Integers, size: Any) -> Any:
    """Returns where `size` entries can be written. Merging never adds any, so packing frees at least half a pool."""
    if spans[-1, _START] + size > len(pool):
        old = pool.copy()
        spans[-1, _START] = 0
        for region in range(len(spans) - 1):
            _copy(_entries(old, spans, region), pool, spans[-1, _START])
            _set_span(spans, region, spans[-1, _START], spans[region, _SIZE])
    return spans[-1, _START]


@kernel
def _join_histograms(pool: Integers, spans: Integers, region: Any, other: Any) -> None:
    start = end = _make_room(pool, spans, spans[region, _SIZE] + spans[other, _SIZE])
    first, second = _entries(pool, spans, region), _entries(pool, spans, other)
    i = j = 0
    while i < len(first) or j < len(second):
        if j == len(second) or (i < len(first) and first[i] <= second[j]):
            entry = first[i]
            i += 1
        else:
            entry = second[j]
            j += 1
        if end > start and pool[end - 1] >> 32 == entry >> 32:
            pool[end - 1] += entry & _COUNT_MASK
        else:
            pool[end] = entry
            end += 1
    spans[other, _SIZE] = 0
    _set_span(spans, region, start, end - start)


@kernel
def _join_neighbours(pool: Integers, spans: Integers, region: Any, other: Any) -> None:
    own = spans[region, _SIZE]
    size = own + spans[other, _SIZE]
    start = _make_room(pool, spans, size)
    if spans[region, _START] + own == start:  # as after the first of a batch
        start -= own
    else:
        _copy(_entries(pool, spans, region), pool, start)
    _copy(_entries(pool, spans, other), pool, start + own)
    spans[other, _SIZE] = 0
    _set_span(spans, region, start, size)


@kernel
def _describe(histogram: Integers, summary: NDArray[np.float64]) -> None:
    """Writes a histogram's mean and its 10% and 90% quantiles into `summary`."""
    pixels = total = seen = 0
    for entry in histogram:
        pixels += entry & _COUNT_MASK
        total += (entry >> 32) * (entry & _COUNT_MASK)
    summary[_MEAN] = total / pixels
    for entry in histogram:
        if 10 * seen < pixels:
            summary[_LOW] = entry >> 32
        if 10 * seen < 9 * pixels:
            summary[_HIGH] = entry >> 32
        seen += entry & _COUNT_MASK


@kernel
def _gap(summaries: NDArray[np.float64], a: Any, b: Any) -> Any:
    """Returns the distance between the means of a passing pair, and infinity for any other."""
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
def _closest_neighbour(
    region: int,
    pool: Integers,
    spans: Integers,
    parents: Integers,
    summaries: NDArray[np.float64],
    seen: NDArray[np.bool_],
) -> tuple[float, int]:
    """Brings the region's neighbours up to date in place, and returns the closest passing one's gap and number."""
    neighbours = _entries(pool, spans, region)
    size = 0
    least, closest = np.inf, -1
    for old in neighbours:
        other = _root(parents, old)
        if other != region and not seen[other]:
            seen[other] = True
            neighbours[size] = other
            size += 1
            gap = _gap(summaries, region, other)
            if gap < least or (gap == least and other < closest):
                least, closest = gap, other
    for index in range(size):
        seen[neighbours[index]] = False
    spans[region, _SIZE] = size
    return least, closest


@kernel
def _update_tournament(gaps: NDArray[np.float64], winners: Integers, region: int, gap: float) -> None:
    """Sets a region's gap in a tournament tree, whose node 1 has the least gap and the first region with it.

    Unlike a heap the tree holds no outdated entries, and neighbours in the picture are neighbours in memory.
    """
    node = len(gaps) // 2 + region
    gaps[node] = gap
    while node > 1:
        left = node & ~1
        better = left + (gaps[left + 1] < gaps[left])
        node >>= 1
        if gaps[node] == gaps[better] and winners[node] == winners[better]:
            break
        gaps[node], winners[node] = gaps[better], winners[better]


@kernel
def _merge(
    parents: Integers,
    histograms: Integers,
    levels: Integers,
    neighbours: Integers,
    borders: Integers,
    gaps: NDArray[np.float64],
    winners: Integers,
) -> None:
    """Leaves each block's region in `parents`, named after one of its blocks. `levels` and `borders` are the spans."""
    blocks = len(parents)
    region: Any  # always widened to 64 bits, or Numba compiles each function that takes one twice
    summaries = np.empty((blocks, 3))
    seen = np.zeros(blocks, np.bool_)
    partners = parents.copy()
    for region in range(blocks):
        _describe(_entries(histograms, levels, region), summaries[region])
    for region in range(blocks):
        gap, partners[region] = _closest_neighbour(region, neighbours, borders, parents, summaries, seen)
        _update_tournament(gaps, winners, region, gap)

    # Each region waits with its closest passing neighbour. A pair that has changed since is looked at again.
    passing: list[tuple[float, Any]] = [(0.0, 0)]
    while gaps[1] < np.inf:
        region, partner = np.int64(winners[1]), np.int64(partners[winners[1]])
        if parents[partner] == partner and _gap(summaries, region, partner) == gaps[1]:
            if borders[partner, _SIZE] > borders[region, _SIZE]:
                region, partner = partner, region
            batch = max(1, borders[region, _SIZE] // NEIGHBOURS_PER_MERGE)
            passing.clear()
            passing.append((-1.0, partner))
            if batch > 1:
                for near in _entries(neighbours, borders, region):
                    if near != partner and parents[near] == near and _gap(summaries, region, near) < np.inf:
                        heapq.heappush(passing, (_gap(summaries, region, near), np.int64(near)))
            for _ in range(min(len(passing), batch)):
                _, other = heapq.heappop(passing)
                if _gap(summaries, region, other) < np.inf:
                    parents[other] = region
                    _join_histograms(histograms, levels, region, other)
                    _join_neighbours(neighbours, borders, region, other)
                    _describe(_entries(histograms, levels, region), summaries[region])
                    _update_tournament(gaps, winners, other, np.inf)
        gap, partners[region] = _closest_neighbour(region, neighbours, borders, parents, summaries, seen)
        _update_tournament(gaps, winners, region, gap)
    for region in range(blocks):
        parents[region] = _root(parents, region)
