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
