"""Answering C-STORE requests, whether a sender makes them or they come in reply to a C-GET."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from pydicom import Dataset
from pynetdicom import evt

from services.ingestion.encoding import StoreRequest, file_header
from shared.cases import backfills
from shared.cases.transfers import Transfer
from shared.dicom_network import LARGEST_PDU
from shared.errors import InputError, UnavailableError
from shared.imaging.limits import MAX_FILE_BYTES
from shared.intake.headers import identify
from shared.logs import log
from shared.printable import printable
from shared.records.images import DeliveryScope, ImageHeader
from shared.redaction import fault

SUCCESS = 0x0000
OUT_OF_RESOURCES = 0xA700
CANNOT_UNDERSTAND = 0xC000
HIGH = 1  # a request's priority
LONGEST_COMMENT = 64


@dataclass
class Receiver:
    """Stores the images that arrive on one association."""

    transfer: Transfer
    encodings: dict[str, str]  # by AE title
    ae_title: str  # Readroom's own
    backfill_scope: DeliveryScope | None = None  # set if all that comes on this association is a back-fill's
    _bytes_read: int = 0

    def store(self, event: evt.Event) -> int | Dataset:
        """Stores the image of a C-STORE request that pynetdicom has decoded, and returns the status to answer with."""
        command: Any = event.request
        uids = str(command.AffectedSOPClassUID), str(command.AffectedSOPInstanceUID)
        originator = (command.MoveOriginatorApplicationEntityTitle or "").strip(), command.MoveOriginatorMessageID
        request = StoreRequest(*uids, command.MessageID, command.Priority, originator)
        data_set = event.encoded_dataset(include_meta=False)
        failure = self.store_pieces(event.assoc.remote["ae_title"], request, event.context.transfer_syntax, [data_set])
        return failure or SUCCESS

    def store_pieces(
        self, sender: str, request: StoreRequest, transfer_syntax: str, pieces: list[bytes | memoryview]
    ) -> Dataset | None:
        """Stores the data set that is made of these pieces. Returns None once it is durable, or else a failure status.

        A sender retries after "out of resources", and gives the image up after "cannot understand".
        """
        self._bytes_read = 0
        try:
            data = b"".join([file_header(request, transfer_syntax), *pieces])
            image = identify(printable(request.sop_instance_uid), data, self.encodings.get(sender))
            self.transfer.add(self._as_requested(image, request), data)
        except (InputError, UnavailableError) as error:
            log.warning("image refused", sender=sender, cause=str(error))
            return _failure(CANNOT_UNDERSTAND if isinstance(error, InputError) else OUT_OF_RESOURCES, str(error))
        except Exception as error:
            log.error("image refused", sender=sender, **fault(error))
            return _failure(OUT_OF_RESOURCES, "internal error")
        return None

    def _as_requested(self, image: ImageHeader, request: StoreRequest) -> ImageHeader:
        """Returns the image as a back-fill's if one asked for it, or else with the request's urgency."""
        scope = self.backfill_scope
        if request.move_originator and request.move_originator[0] == self.ae_title:
            scope = scope or backfills.SCOPE_BY_MESSAGE_ID.get(request.move_originator[1])
        if scope:
            return backfills.marked(image, scope)
        return image.replace(urgency="urgent") if request.priority == HIGH else image

    def attach(self, event: evt.Event) -> None:
        """Takes over the reading of a new connection, and ends the transfer when the connection closes."""
        association: Any = event.assoc
        association.bind(evt.EVT_CONN_CLOSE, lambda _: self.transfer.end())
        association.dul.socket.socket.settimeout(association.network_timeout)  # or half a message is awaited for ever
        association.dul.socket.recv = partial(self._read, association)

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
        connection = association.dul.socket.socket
        pieces = []
        while count and (piece := connection.recv(min(count, LARGEST_PDU))):
            pieces.append(piece)
            count -= len(piece)
        return b"".join(pieces)


def _failure(code: int, comment: str) -> Dataset:
    status = Dataset()
    status.Status = code
    status.ErrorComment = comment[:LONGEST_COMMENT]
    return status
