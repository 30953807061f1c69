"""What Readroom's DICOM listener and sender have in common."""

import socket
from typing import Any

from pynetdicom import AE, evt

LARGEST_PDU = 1024 * 1024


def application_entity(ae_title: str) -> AE:
    """Returns a pynetdicom application entity with large PDUs and a time limit on connecting."""
    entity = AE(ae_title)
    entity.maximum_pdu_size = LARGEST_PDU
    entity.connection_timeout = 5  # pynetdicom would wait on a dead host for ever
    return entity


def send_without_delay(event: evt.Event) -> None:
    """Turns off Nagle's algorithm and delayed acknowledgements on an association's new connection.

    Otherwise each message can stall 40 ms on a delayed acknowledgement: the peer's, or with DCMTK's defaults ours. Only
    Linux can be told to acknowledge at once, and it forgets whenever it has sent something.
    """
    connection: Any = event.assoc.dul.socket.socket  # type: ignore[union-attr]
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if quick := getattr(socket, "TCP_QUICKACK", None):
        event.assoc.bind(evt.EVT_DATA_SENT, lambda _: connection.setsockopt(socket.IPPROTO_TCP, quick, 1))


def keep_answers_for_requests(event: evt.Event) -> None:
    """Makes sure that every answer on a new outgoing association reaches the call that waits for it.

    When one request closely follows another, pynetdicom's own thread can take an answer off the queue and drop it. A
    search then lacks a study, or waits until it times out. Only that thread reads without blocking.
    """
    dimse: Any = event.assoc.dimse
    get_message = dimse.get_msg
    dimse.get_msg = lambda block=False: get_message(block=True) if block else (None, None)
