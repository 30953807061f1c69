"""Chores that a process repeats beside its main work."""

import threading
import time
from collections.abc import Callable

from shared.errors import UnavailableError
from shared.logs import log
from shared.queue.election import Election
from shared.redaction import fault

PAUSE_AFTER_FAULT_S = 2.0


class Loops:
    """Runs chores, each on a thread of its own. An error is logged, and the chore is tried again after a pause."""

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._triggers: list[threading.Event] = []

    def run(self, step: Callable[[], float], name: str) -> None:
        """Calls `step` again and again. Each call returns how many seconds to wait before the next."""

        def loop() -> None:
            while not self._stopping.is_set():
                try:
                    pause_s = step()
                except Exception as error:  # a store or the broker is down; the loop must outlive that
                    cause = {"cause": str(error)} if isinstance(error, UnavailableError) else fault(error)
                    log.warning("chore failed", chore=name, **cause)
                    pause_s = PAUSE_AFTER_FAULT_S
                self._stopping.wait(pause_s)

        self._threads.append(threading.Thread(target=loop, daemon=True))
        self._threads[-1].start()

    def repeat(self, action: Callable[[], object], every_s: float) -> None:
        """Calls the action now, and again `every_s` seconds after each call has ended."""

        def step() -> float:
            action()
            return every_s

        self.run(step, action.__name__)

    def repeat_as_leader(self, election: Election, action: Callable[[], object], every_s: float) -> None:
        """Repeats the action only while this process leads the election, starting as soon as it first does."""
        due_at = 0.0

        def step() -> float:
            nonlocal due_at
            if election.is_leader and time.monotonic() >= due_at:
                action()
                due_at = time.monotonic() + every_s
            return min(every_s, 1.0)

        self.run(step, election.name)

    def on_demand(self, action: Callable[[], object]) -> threading.Event:
        """Returns an event. Each time that it is set, the action is called, once any call in progress has ended."""
        trigger = threading.Event()

        def step() -> float:
            trigger.wait()
            trigger.clear()
            if not self._stopping.is_set():
                action()
            return 0

        self._triggers.append(trigger)
        self.run(step, action.__name__)
        return trigger

    def finish(self) -> None:
        """Stops the chores, and waits for the calls that have begun."""
        self._stopping.set()
        for trigger in self._triggers:
            trigger.set()
        for thread in self._threads:
            thread.join()
