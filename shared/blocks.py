"""Work on fixed blocks, spread over threads. The blocks never depend on the thread count, so neither do results."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from shared.models.folder import usable_cores

Result = TypeVar("Result")


def map_blocks(
    function: Callable[[int, int], Result], length: int, block: int, threads: int | None = None
) -> list[Result]:
    """Returns `function(start, stop)` for each block of `range(length)`, in order. By default every core is used."""
    starts = range(0, length, block)
    stops = [min(start + block, length) for start in starts]
    if len(starts) < 2:
        threads = 1
    threads = threads or usable_cores()
    if threads < 2:
        return list(map(function, starts, stops))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, starts, stops))
