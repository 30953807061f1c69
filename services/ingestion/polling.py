"""An accepted association that wakes when something arrives.

pynetdicom gives each association two threads, one for the socket and one for requests, and each looks for work once a
millisecond. An image would wait for three such looks, and idle associations would keep a core busy.
"""

import queue
import select
import threading
import time
from contextlib import suppress
from typing import Any

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.service_class import StorageServiceClass

SHORTEST_WAIT_S, LONGEST_WAIT_S = 0.0002, 0.1
CLOSING, INVALID_PDU = "Sta13", "Evt19"  # a state and an event of the standard's state machine


class _Announcing(queue.Queue[Any]):
    def __init__(self, news: threading.Event) -> None:
        super().__init__()
        self.news = news

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(item, block, timeout)
        self.news.set()


class _Requests(_Announcing):
    """Serves a C-STORE on the socket's thread, which then sends the answer without waking another."""

    def __init__(self, news: threading.Event, association: Association) -> None:
        super().__init__(news)
        self._association = association

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        (context_id, request), association = item, self._association
        context = association.is_established and association._accepted_cx.get(context_id)
        if not (context and isinstance(request, C_STORE) and request.is_valid_request):
            return super().put(item, block, timeout)
        try:
            StorageServiceClass(association).SCP(request, context)
        except Exception:  # `abort` would wait for this very thread
            association.dul.event_queue.put(INVALID_PDU)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if self.empty() and self._association.dul.to_user_queue.empty():
            self.news.wait(LONGEST_WAIT_S)
            self.news.clear()
        return super().get(block, timeout)


def wait_without_polling(event: evt.Event) -> None:
    """For a connection that has just been accepted."""
    link: Any = event.assoc.dul
    news, read_if_ready, heard_at = threading.Event(), link._is_transport_event, time.monotonic()

    def read_when_ready() -> bool:
        """The other thread's answers cannot end this wait, so it is short while they may be due."""
        nonlocal heard_at
        if link.event_queue.empty() and link.state_machine.current_state != CLOSING and not link.socket.ready:
            wait_s = min(SHORTEST_WAIT_S + (time.monotonic() - heard_at) / 10, LONGEST_WAIT_S)
            with suppress(OSError, TypeError, ValueError):  # closed, as pynetdicom is about to find
                select.select([link.socket.socket], [], [], wait_s)
        if has_read := read_if_ready():
            heard_at = time.monotonic()
        return bool(has_read)

    link._run_loop_delay, link._is_transport_event, link.to_user_queue = 0, read_when_ready, _Announcing(news)
    event.assoc.dimse.msg_queue = _Requests(news, event.assoc)
