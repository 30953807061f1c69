"""Chores that a process repeats beside its main work."""

import threading
from collections.abc import Callable

from shared.errors import UnavailableError
from shared.logs import fault, log

PAUSE_AFTER_FAULT_S = 2.0


class Loops:
    """Runs periodic chores, each on a thread of its own."""

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def repeat(self, action: Callable[[], object], every_s: float) -> None:
        """Calls the action now, and again `every_s` seconds after each call has ended. Its errors are logged."""

        def loop() -> None:
            while not self._stopping.is_set():
                try:
                    action()
                    self._stopping.wait(every_s)
                except Exception as error:  # a store or the broker is down; the loop must outlive that
                    cause = {"cause": str(error)} if isinstance(error, UnavailableError) else fault(error)
                    log.warning("chore failed", chore=action.__name__, **cause)
                    self._stopping.wait(PAUSE_AFTER_FAULT_S)

        self._threads.append(threading.Thread(target=loop, daemon=True))
        self._threads[-1].start()

    def finish(self) -> None:
        """Stops the chores, and waits for the calls that have begun."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()
