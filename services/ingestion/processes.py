"""The listener as several processes on one port, since one Python process keeps no more than one core busy."""

import gc
import multiprocessing
import os
import signal
import time
from collections.abc import Callable

from services.ingestion.listener import Listener
from shared.logs import log

CHILD_CHECK_S = 0.1
KEPT_BYTES = 8 * 1024**2


def serve_in_processes(listener: Listener, count: int, on_start: Callable[[], None]) -> None:
    """Serves the open port from this process and `count - 1` forks of it, until SIGTERM or until one of them dies.

    Open associations are then given time to end. No thread, and no connection to a store, may exist before the call.
    """
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    parent_id = os.getpid()

    def serve_as_fork() -> None:
        listener.start()
        _wait_until(lambda: bool(signals) or os.getppid() != parent_id)
        listener.drain()

    _keep_freed_memory()
    gc.freeze()  # or each collection would copy the pages that the processes share
    forks = [multiprocessing.get_context("fork").Process(target=serve_as_fork) for _ in range(count - 1)]
    for fork in forks:
        fork.start()
    try:
        listener.start()
        on_start()
        _wait_until(lambda: bool(signals) or not all(fork.is_alive() for fork in forks))
        if not signals:
            log.error("a listener process ended", exit_codes=[fork.exitcode for fork in forks])
    finally:
        for fork in forks:
            fork.terminate()
    listener.drain()
    for fork in forks:
        fork.join()


def _keep_freed_memory() -> None:
    """Stops glibc from giving each image's memory back to the system, only to fault it in again for the next.

    It keeps twice the largest block that has been freed (mallopt(3), M_MMAP_THRESHOLD), so one such block is freed.
    """
    bytes(KEPT_BYTES // 2)


def _wait_until(is_over: Callable[[], bool]) -> None:
    while not is_over():  # a signal that reaches another thread would not end a wait on a lock
        time.sleep(CHILD_CHECK_S)
