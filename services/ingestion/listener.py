"""The DICOM front door: C-ECHO and C-STORE."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field

from pydicom import Dataset, uid
from pynetdicom import _config, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from shared.cases import arrivals
from shared.cases.database import Database
from shared.dicom_network import application_entity, send_without_delay
from shared.errors import InputError, UnavailableError
from shared.intake.files import printable
from shared.intake.headers import identify
from shared.logs import fault, log
from shared.objects import ObjectStore
from shared.settings import Settings

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
MOST_ASSOCIATIONS = 64
LOSSY = {uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K}


@dataclass
class Transfer:
    """One association's images."""

    database: Database
    store: ObjectStore
    quiet_s: float
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    study_ids: set[str] = field(default_factory=set)

    def receive(self, event: evt.Event) -> int | Dataset:
        """Success is answered only once the bytes, and the record of them, are durable."""
        try:
            data = event.encoded_dataset()
            image = identify(printable(str(event.request.AffectedSOPInstanceUID)), data)
            if not image.own_result:
                arrivals.store_original(self.store, image, data)
                arrivals.record_transferred(self.database, image, self.id)
                self.study_ids.add(arrivals.study_id_of(image))
        except (InputError, UnavailableError) as error:
            log.warning("image refused", cause=str(error))
            return _failure(CANNOT_UNDERSTAND if isinstance(error, InputError) else OUT_OF_RESOURCES, str(error))
        except Exception as error:
            log.error("image refused", **fault(error))
            return _failure(OUT_OF_RESOURCES, "internal error")
        return SUCCESS

    def end(self, _: evt.Event) -> None:
        with suppress(UnavailableError):  # the transfer then expires by itself
            for study_id in list(self.study_ids):
                arrivals.end_transfer(self.database, study_id, self.id, self.quiet_s)


def _failure(code: int, comment: str) -> Dataset:
    status = Dataset()
    status.Status, status.ErrorComment = code, comment[:64]
    return status


def _prefer_faithful_syntaxes(event: evt.Event) -> None:
    """The first syntax of each context is accepted. The sender's order is kept, since it knows how its files are
    stored, but lossy ones and implicit VR go last."""
    for context in event.assoc.requestor.requested_contexts:
        context.transfer_syntax.sort(key=lambda syntax: (syntax in LOSSY, syntax == uid.ImplicitVRLittleEndian))


def start_listener(settings: Settings, database: Database, store: ObjectStore) -> ThreadedAssociationServer:
    def begin_transfer(event: evt.Event) -> None:
        transfer = Transfer(database, store, settings.quiet_s)
        event.assoc.bind(evt.EVT_C_STORE, transfer.receive)
        event.assoc.bind(evt.EVT_CONN_CLOSE, transfer.end)
        _prefer_faithful_syntaxes(event)

    _config.UNRESTRICTED_STORAGE_SERVICE = True  # a private class must not fail the rest of its study
    _config.LOG_HANDLER_LEVEL = "none"
    entity = application_entity(settings.ae_title)
    entity.require_called_aet = True
    entity.maximum_associations = MOST_ASSOCIATIONS
    entity.add_supported_context(Verification)
    handlers: list[evt.EventHandlerType] = [
        (evt.EVT_CONN_OPEN, send_without_delay),
        (evt.EVT_REQUESTED, begin_transfer),
    ]
    try:
        server = entity.start_server((settings.host, settings.dicom_port), block=False, evt_handlers=handlers)
    except OSError as error:
        raise InputError(
            f"Cannot listen for DICOM on {settings.host}:{settings.dicom_port}: {error.strerror}"
        ) from None
    assert server is not None
    server.socket.listen(MOST_ASSOCIATIONS)
    return server
