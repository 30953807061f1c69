"""An accepted association that wakes when something arrives.

pynetdicom gives each association two threads, one for the socket and one for requests, and each polls for work once a
millisecond. An image would wait for three such polls, and idle associations would keep a core busy.
"""

import queue
import select
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pynetdicom import evt
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.service_class import StorageServiceClass

from shared.logs import fault, log

SHORTEST_BLOCK_S, LONGEST_BLOCK_S = 0.0005, 0.1
CLOSING, INVALID_PDU = "Sta13", "Evt19"  # a state and an event of the standard's state machine


def wait_without_polling(event: evt.Event) -> None:
    """Makes the association of a newly accepted connection block on its socket and queues instead of polling."""
    _Waits(event.assoc)


class _Waits:
    def __init__(self, association: Any) -> None:
        self._association, self._link, self._messages = association, association.dul, association.dimse.msg_queue
        self._news, self._notified_at = threading.Event(), time.monotonic()
        link, messages = self._link, self._messages
        self._read_if_ready, self._hand_over = link._is_transport_event, self._notifying(messages.put)
        link._run_loop_delay, link._is_transport_event = 0, self._read_when_ready
        link.to_user_queue.put = self._notifying(link.to_user_queue.put)
        messages.put, association.dimse.get_msg = self._serve, self._next_message

    def _read_when_ready(self) -> bool:
        """The other thread's answer cannot end this wait, so it is short while one may be due."""
        link = self._link
        if link.event_queue.empty() and link.state_machine.current_state != CLOSING and not link.socket.ready:
            wait_s = min(SHORTEST_BLOCK_S + (time.monotonic() - self._notified_at) / 10, LONGEST_BLOCK_S)
            with suppress(OSError, TypeError, ValueError):  # closed, as pynetdicom is about to find
                select.select([link.socket.socket], [], [], wait_s)
        return bool(self._read_if_ready())

    def _serve(self, message: tuple[int, object]) -> None:
        """A C-STORE is served on the socket's thread, which then sends the answer without waking another."""
        (context_id, request), association = message, self._association
        context = association.is_established and association._accepted_cx.get(context_id)
        if not (context and isinstance(request, C_STORE) and request.is_valid_request):
            return self._hand_over(message)
        try:
            StorageServiceClass(association).SCP(request, context)
        except Exception as error:
            log.error("association aborted", **fault(error))
            self._link.event_queue.put(INVALID_PDU)  # `abort` would wait for this very thread

    def _notifying(self, put: Callable[[object], None]) -> Callable[[object], None]:
        def put_and_notify(item: object) -> None:
            put(item)
            self._notified_at = time.monotonic()
            self._news.set()

        return put_and_notify

    def _next_message(self, block: bool) -> Any:
        if self._messages.empty() and self._link.to_user_queue.empty():
            self._news.wait(LONGEST_BLOCK_S)
            self._news.clear()
        with suppress(queue.Empty):
            return self._messages.get(block)
        return None, None
