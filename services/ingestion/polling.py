"""An accepted association that wakes when something arrives.

pynetdicom gives each association two threads, one for the socket and one for requests, and each polls for work once a
millisecond. An image would wait for those polls, and idle associations would keep a core busy.
"""

import queue
import select
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pynetdicom import evt

SHORTEST_BLOCK_S = 0.0005
LONGEST_BLOCK_S = 0.1
BLOCK_GROWTH = 0.1  # of the time since the request thread was last given work
CLOSING = "Sta13"  # a state of the standard's state machine


def wait_without_polling(event: evt.Event) -> None:
    """Makes the association of a newly accepted connection block on its socket and queues instead of polling."""
    _BlockingWaits(event.assoc)


class _BlockingWaits:
    def __init__(self, association: Any) -> None:
        self._link = association.dul
        self._messages = association.dimse.msg_queue
        self._has_work = threading.Event()  # for the request thread
        self._notified_at = time.monotonic()
        self._read_if_ready = self._link._is_transport_event
        self._link._run_loop_delay = 0
        self._link._is_transport_event = self._read_when_ready
        self._link.to_user_queue.put = self._notifying(self._link.to_user_queue.put)
        self._messages.put = self._notifying(self._messages.put)
        association.dimse.get_msg = self._next_message

    def _read_when_ready(self) -> bool:
        """Waits for input and reads a PDU. The request thread's answer cannot end the wait, so it starts short."""
        link = self._link
        if link.event_queue.empty() and link.state_machine.current_state != CLOSING and not link.socket.ready:
            wait_s = min(SHORTEST_BLOCK_S + BLOCK_GROWTH * (time.monotonic() - self._notified_at), LONGEST_BLOCK_S)
            with suppress(OSError, TypeError, ValueError):  # closed, as pynetdicom is about to find
                select.select([link.socket.socket], [], [], wait_s)
        return bool(self._read_if_ready())

    def _notifying(self, put: Callable[[object], None]) -> Callable[[object], None]:
        """Returns a queue's `put` that also wakes the request thread."""

        def put_and_notify(item: object) -> None:
            put(item)
            self._notified_at = time.monotonic()
            self._has_work.set()

        return put_and_notify

    def _next_message(self, block: bool) -> Any:
        """Returns the next context id and message as pynetdicom's `get_msg` does, having first waited for work."""
        if self._messages.empty() and self._link.to_user_queue.empty():
            self._has_work.wait(LONGEST_BLOCK_S)
            self._has_work.clear()
        with suppress(queue.Empty):
            return self._messages.get(block)
        return None, None
