"""Reads several cases at a time, and gives their results in order.

Threads serve, since the networks, the kernels and the decoders release the GIL. Unlike processes they share the loaded
models, start at once, and need no `if __name__ == "__main__"` in the caller's script.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")

# A seventh of a case's work holds the GIL, so more would only cost memory. Each case's networks use every core.
MOST_AT_ONCE = 8


def map_in_order(
    work: Callable[[Item], Output], items: Iterable[Item], threads: int, has_failed: Callable[[Output], bool]
) -> Iterator[tuple[Item, Output]]:
    """Yields each item with its output. Only a few items are taken ahead, and a single one needs no thread.

    An item that has failed among others is done again alone, since they may have taken the memory that it needed.
    """
    remaining = iter(items)
    at_once = min(threads, MOST_AT_ONCE)
    first = list(islice(remaining, min(at_once, 2)))
    if len(first) < 2:
        yield from ((item, work(item)) for item in chain(first, remaining))
        return
    remaining = chain(first, remaining)
    pending: deque[tuple[Item, Future[Output]]] = deque()
    pool = ThreadPoolExecutor(at_once)
    try:
        while True:
            # Twice as many wait as run, so that one slow case does not leave the other threads idle.
            pending.extend((item, pool.submit(work, item)) for item in islice(remaining, 2 * at_once - len(pending)))
            if not pending:
                return
            item, future = pending.popleft()
            output = future.result()
            if has_failed(output):
                wait([other for _, other in pending])
                output = work(item)
            yield item, output
    finally:
        pool.shutdown(cancel_futures=True)
