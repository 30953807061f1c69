"""What Readroom's DICOM listener and sender have in common."""

import socket

from pynetdicom import AE, evt

LARGEST_PDU = 1024 * 1024


def application_entity(ae_title: str) -> AE:
    entity = AE(ae_title)
    entity.maximum_pdu_size = LARGEST_PDU
    entity.connection_timeout = 5  # pynetdicom would wait on a dead host for ever
    return entity


def send_without_delay(event: evt.Event) -> None:
    """Otherwise each message can stall 40 ms on the peer's delayed acknowledgement."""
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]


def acknowledge_without_delay(connection: socket.socket) -> None:
    """The same stall, for a peer that has not seen to it, as DCMTK by default. Only Linux can, and it soon forgets."""
    if hasattr(socket, "TCP_QUICKACK"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
