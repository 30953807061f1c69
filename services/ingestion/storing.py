"""Answering C-STORE requests, whether a sender makes them or they come in reply to a C-GET."""

from dataclasses import dataclass
from typing import Any

from pydicom import Dataset
from pynetdicom import evt

from shared.cases.transfers import Transfer
from shared.errors import InputError, UnavailableError
from shared.imaging.limits import MAX_FILE_BYTES
from shared.intake.files import printable
from shared.intake.headers import identify
from shared.logs import fault, log

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
HIGH = 1  # a request's priority


@dataclass
class Receiver:
    """Of one association."""

    transfer: Transfer
    encodings: dict[str, str]  # by AE title
    _bytes_read: int = 0

    def store(self, event: evt.Event) -> int | Dataset:
        """A sender retries after "out of resources", and gives the image up after "cannot understand"."""
        self._bytes_read, sender = 0, event.assoc.remote["ae_title"]
        try:
            data = event.encoded_dataset()
            name = printable(str(event.file_meta.MediaStorageSOPInstanceUID))
            image = identify(name, data, self.encodings.get(sender))
            request: Any = event.request
            self.transfer.add(image.replace(urgency="urgent") if request.Priority == HIGH else image, data)
        except (InputError, UnavailableError) as error:
            log.warning("image refused", sender=sender, cause=str(error))
            return _failure(CANNOT_UNDERSTAND if isinstance(error, InputError) else OUT_OF_RESOURCES, str(error))
        except Exception as error:
            log.error("image refused", sender=sender, **fault(error))
            return _failure(OUT_OF_RESOURCES, "internal error")
        return SUCCESS

    def attach(self, event: evt.Event) -> None:
        """To a new connection. pynetdicom would gather a message of any size in memory, and wait for the rest of one
        for ever. An OSError makes it close the connection."""
        event.assoc.bind(evt.EVT_CONN_CLOSE, lambda _: self.transfer.end())
        connection: Any = event.assoc.dul.socket
        connection.socket.settimeout(event.assoc.network_timeout)
        read = connection.recv

        def read_within_limit(nr_bytes: int) -> Any:
            self._bytes_read += nr_bytes
            if self._bytes_read > MAX_FILE_BYTES:
                log.warning(
                    "connection closed", host=event.assoc.remote["address"], cause="a message is past the limit on size"
                )
                raise OSError
            return read(nr_bytes)

        connection.recv = read_within_limit


def _failure(code: int, comment: str) -> Dataset:
    status = Dataset()
    status.Status, status.ErrorComment = code, comment[:64]
    return status
