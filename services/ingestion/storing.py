"""Answering C-STORE requests, whether a sender makes them or they come in reply to a C-GET."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from pydicom import Dataset
from pynetdicom import evt
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu_primitives import P_DATA

from services.ingestion.encoding import file_header, success_command
from shared.cases.transfers import Transfer
from shared.dicom_network import LARGEST_PDU
from shared.errors import InputError, UnavailableError
from shared.imaging.limits import MAX_FILE_BYTES
from shared.intake.headers import identify
from shared.logs import fault, log
from shared.printable import printable

SUCCESS = 0x0000
OUT_OF_RESOURCES = 0xA700
CANNOT_UNDERSTAND = 0xC000
HIGH = 1  # a request's priority
WHOLE_COMMAND = b"\3"  # a fragment's first byte
LONGEST_ANSWER = 256  # in bytes, of success


@dataclass
class Receiver:
    """Stores the images that arrive on one association."""

    transfer: Transfer
    encodings: dict[str, str]  # by AE title
    _bytes_read: int = 0

    def store(self, event: evt.Event) -> int | Dataset:
        """Stores a C-STORE request's image, and returns the status to answer with.

        A sender retries after "out of resources", and gives the image up after "cannot understand".
        """
        self._bytes_read, sender = 0, event.assoc.remote["ae_title"]
        try:
            request: Any = event.request
            data = file_header(request, event.context.transfer_syntax) + event.encoded_dataset(include_meta=False)
            image = identify(printable(str(request.AffectedSOPInstanceUID)), data, self.encodings.get(sender))
            self.transfer.add(image.replace(urgency="urgent") if request.Priority == HIGH else image, data)
        except (InputError, UnavailableError) as error:
            log.warning("image refused", sender=sender, cause=str(error))
            return _failure(CANNOT_UNDERSTAND if isinstance(error, InputError) else OUT_OF_RESOURCES, str(error))
        except Exception as error:
            log.error("image refused", sender=sender, **fault(error))
            return _failure(OUT_OF_RESOURCES, "internal error")
        return SUCCESS

    def attach(self, event: evt.Event) -> None:
        """Takes over a new connection's reading and answering, and ends the transfer when the connection closes."""
        association: Any = event.assoc
        association.bind(evt.EVT_CONN_CLOSE, lambda _: self.transfer.end())
        association.dul.socket.socket.settimeout(association.network_timeout)  # or half a message is awaited for ever
        association.dul.socket.recv = partial(self._read, association)
        association.dimse.send_msg = partial(_send, association.dimse)

    def _read(self, association: Any, count: int) -> bytes:
        """Returns the next `count` bytes, or closes the connection with an OSError if the message grows too large.

        pynetdicom would gather a message of any size in memory, 4 KB at a time.
        """
        self._bytes_read += count
        if self._bytes_read > MAX_FILE_BYTES:
            log.warning(
                "connection closed", host=association.remote["address"], cause="a message is past the limit on size"
            )
            raise OSError
        connection, pieces = association.dul.socket.socket, []
        while count and (piece := connection.recv(min(count, LARGEST_PDU))):
            pieces.append(piece)
            count -= len(piece)
        return b"".join(pieces)


def _send(dimse: DIMSEServiceProvider, message: Any, context_id: int) -> None:
    fits = not 0 < dimse.maximum_pdu_size < LONGEST_ANSWER
    if fits and isinstance(message, C_STORE) and message.Status == SUCCESS:
        fragment = P_DATA()
        fragment.presentation_data_value_list.append((context_id, WHOLE_COMMAND + success_command(message)))
        dimse.dul.send_pdu(fragment)
    else:
        DIMSEServiceProvider.send_msg(dimse, message, context_id)


def _failure(code: int, comment: str) -> Dataset:
    status = Dataset()
    status.Status, status.ErrorComment = code, comment[:64]
    return status
