"""Sends HL7 alerts over MLLP."""

import re
import socket
import time
from dataclasses import replace

from services.reporting.alert import Alert
from services.reporting.finished import FinishedCase
from services.reporting.formats.oru import oru
from services.reporting.sending.connections import LONGEST_ANSWER_BYTES, NotTakenError, connect, unreachable
from shared.destinations import Hl7Destination

START_BLOCK, END_BLOCK = b"\x0b", b"\x1c\r"
CONTROL_ID_LENGTH = 20


def send(to: Hl7Destination, alert: Alert, finished: FinishedCase) -> None:
    """Sends the alert and waits for its acknowledgement, whose text is not kept since it may name the patient."""
    control_id = alert.id[:CONTROL_ID_LENGTH]
    message = oru(to, replace(alert, id=control_id), finished)
    with connect(to, to.host, to.port) as connection:
        try:
            connection.sendall(START_BLOCK + message + END_BLOCK)
            answer = _receive(connection, time.monotonic() + to.timeout_s)
        except OSError as error:
            raise unreachable(error) from error
    acknowledgement = re.search(rb"[\r\n]MSA(.)([AC][AER])\1(\w*)", answer)
    if not acknowledgement or acknowledgement[3] != control_id.encode():
        raise NotTakenError("it did not acknowledge the message")
    if acknowledgement[2] not in (b"AA", b"CA"):
        raise NotTakenError(f"it answered {acknowledgement[2].decode()}; its own log says why")


def probe(to: Hl7Destination) -> None:
    """Connects and sends nothing, since any message might page someone."""
    connect(to, to.host, to.port).close()


def _receive(connection: socket.socket, deadline: float) -> bytes:
    answer = b""
    while END_BLOCK not in answer and len(answer) < LONGEST_ANSWER_BYTES and time.monotonic() < deadline:
        if not (chunk := connection.recv(65536)):
            break
        answer += chunk
    return answer
