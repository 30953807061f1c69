"""Serving the usual C-STORE request straight from its fragments, on the thread that reads the socket.

pynetdicom would decode and encode each command with pydicom, copy the image many times, and pass it to another thread.
Any message but a plain C-STORE request still goes that way.
"""

import struct
from functools import cached_property
from typing import Any

from pydicom import Dataset
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu_primitives import P_DATA

from services.ingestion.encoding import StoreRequest, decode_store_request, success_command
from services.ingestion.storing import SUCCESS, Receiver
from shared.logs import log
from shared.redaction import fault

# The bits of a fragment's first byte (PS3.8, E.2).
IS_COMMAND = 1
IS_LAST = 2
WHOLE_COMMAND = bytes([IS_COMMAND | IS_LAST])
LONGEST_SUCCESS_BYTES = 256
PDU_START = struct.Struct(">BxI")  # type and length (PS3.8, 9.3)
FRAGMENT_START = struct.Struct(">IB")  # length, and the presentation context's id, which that length includes
PDU_TYPES = range(1, 8)
P_DATA_TF = 4
# A state and two events of the standard's state machine.
ESTABLISHED = "Sta6"
CONNECTION_CLOSED = "Evt17"
INVALID_PDU = "Evt19"


def serve_plain_stores(association: Association, receiver: Receiver) -> None:
    """Reads the association's PDUs in place of pynetdicom. Call it only for an admitted caller."""
    association.dul._read_pdu_data = _PlainStores(association, receiver).read_pdu  # type: ignore[method-assign]


class _PlainStores:
    def __init__(self, association: Any, receiver: Receiver) -> None:
        self._association = association
        self._link = association.dul
        self._receiver = receiver
        self._read_with_pynetdicom = self._link._read_pdu_data
        self._request: StoreRequest | None = None  # whose data set is arriving
        self._context_id = 0
        self._pieces: list[bytes | memoryview] = []

    def read_pdu(self) -> None:
        """Reads one PDU. Its fragments are taken here, and any other kind goes to the state machine."""
        if self._link.state_machine.current_state != ESTABLISHED:
            self._read_with_pynetdicom()
            return
        try:
            start = self._read(PDU_START.size)
            kind, length = PDU_START.unpack(start)
            if kind not in PDU_TYPES:
                raise ValueError("Unknown type of PDU")
            body = self._read(length)
            if kind == P_DATA_TF:
                self._take_fragments(memoryview(body))
            else:
                pdu, event = self._link._decode_pdu(start + body)
                self._link._recv_pdu.put(pdu)
                self._link.event_queue.put(event)
        except OSError:
            self._link.event_queue.put(CONNECTION_CLOSED)
        except Exception as error:
            log.error("association aborted", **fault(error))
            self._link.event_queue.put(INVALID_PDU)  # `abort` would wait for this very thread

    def _read(self, count: int) -> bytes:
        data: bytes = self._link.socket.recv(count)
        if len(data) < count:
            raise ConnectionResetError
        return data

    def _take_fragments(self, rest: memoryview) -> None:
        while rest:
            length, context_id = FRAGMENT_START.unpack_from(rest)
            end = FRAGMENT_START.size + length - 1
            if not FRAGMENT_START.size < end <= len(rest):
                raise ValueError("A fragment is empty, or longer than its PDU")
            fragment = rest[FRAGMENT_START.size : end]
            rest = rest[end:]
            if self._request:
                self._add_piece(self._request, fragment)
            elif not self._begin(context_id, fragment):
                self._association.dimse.receive_primitive(_primitive(context_id, bytes(fragment)))

    @cached_property
    def _syntaxes(self) -> dict[int, str]:
        """Returns the transfer syntax of each accepted presentation context, by its id."""
        return {context.context_id: context.transfer_syntax[0] for context in self._association.accepted_contexts}

    def _begin(self, context_id: int, fragment: memoryview) -> bool:
        """Begins a request if the fragment is the whole of a plain one, and returns whether it is."""
        is_between_messages = self._association.dimse.message is None
        if is_between_messages and fragment[:1] == WHOLE_COMMAND and context_id in self._syntaxes:
            self._request = decode_store_request(bytes(fragment[1:]))
            self._context_id = context_id
        return self._request is not None

    def _add_piece(self, request: StoreRequest, fragment: memoryview) -> None:
        """Adds a piece of the data set. After the last, it stores the image and answers."""
        if fragment[0] & IS_COMMAND:
            raise ValueError("A command came in the middle of a data set")
        self._pieces.append(fragment[1:])
        if fragment[0] & IS_LAST:
            pieces = self._pieces
            self._pieces = []
            self._request = None
            sender = self._association.requestor.ae_title
            self._answer(
                request, self._receiver.store_pieces(sender, request, self._syntaxes[self._context_id], pieces)
            )

    def _answer(self, request: StoreRequest, failure: Dataset | None) -> None:
        dimse = self._association.dimse
        fits_one_pdu = not 0 < dimse.maximum_pdu_size < LONGEST_SUCCESS_BYTES
        if fits_one_pdu and not failure:
            dimse.dul.send_pdu(_primitive(self._context_id, WHOLE_COMMAND + success_command(request)))
            return
        response: Any = C_STORE()
        response.MessageIDBeingRespondedTo = request.message_id
        response.AffectedSOPClassUID = request.sop_class_uid
        response.AffectedSOPInstanceUID = request.sop_instance_uid
        response.Status = failure.Status if failure else SUCCESS
        response.ErrorComment = failure.ErrorComment if failure else None
        dimse.send_msg(response, self._context_id)


def _primitive(context_id: int, fragment: bytes) -> P_DATA:
    primitive = P_DATA()
    primitive.presentation_data_value_list.append((context_id, fragment))
    return primitive
