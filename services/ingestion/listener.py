"""The DICOM listener, which answers C-ECHO and C-STORE."""

import socket
import socketserver
import ssl
import threading
import time
from typing import Any

from pydicom import uid
from pynetdicom import _config, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from services.ingestion.plain_stores import serve_plain_stores
from services.ingestion.polling import wait_without_polling
from services.ingestion.security import is_allowed, listener_tls
from services.ingestion.storing import Receiver
from shared.cases.database import Database
from shared.cases.group_commit import GroupCommit
from shared.cases.transfers import Transfer
from shared.dicom_network import application_entity, send_without_delay
from shared.errors import InputError
from shared.imaging.dicom import LOSSY_SYNTAXES, READABLE_SYNTAXES
from shared.logs import log
from shared.objects import ObjectStore
from shared.settings import Settings

MOST_ASSOCIATIONS = 64  # in each process
GREETING_S = 10  # for a new connection to ask for an association
IDLE_S = 60
DRAIN_S = 10
HESITATION_S = 0.002  # for each association that a process has
LONGEST_HESITATION_S = 0.02
UNKNOWN_CALLER = (1, 1, 3)  # permanent, by the service user: calling AE title not recognised


class Listener(ThreadedAssociationServer):
    """An association server that waits for each connection's first bytes, and shakes hands, on a thread of its own.

    pynetdicom would shake hands on the thread that accepts all connections, where a silent one stops the rest, and
    would keep an association's place for a port monitor's every probe.
    """

    daemon_threads = True
    request_queue_size = MOST_ASSOCIATIONS
    tls: ssl.SSLContext | None = None

    def start(self) -> None:
        """Starts to accept connections, on a thread. Each process that has inherited the port may do so."""
        assert self.socket is not None
        self.socket.setblocking(False)  # another process may take the connection first
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def get_request(self) -> Any:
        """Accepts a connection. A busy process hesitates, so that the one with the fewest associations gets it."""
        time.sleep(min(len(self.active_associations) * HESITATION_S, LONGEST_HESITATION_S))
        return super().get_request()

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Starts an association on a new connection, once the peer has sent something and TLS is set up."""
        try:
            request.settimeout(GREETING_S)
            if not request.recv(1, socket.MSG_PEEK):
                raise ConnectionAbortedError
            connection = self.tls.wrap_socket(request, server_side=True) if self.tls else request
        except OSError as error:
            if isinstance(error, ssl.SSLError):
                log.warning("TLS handshake failed", host=client_address[0], cause=error.reason)
            request.close()
        else:
            super().finish_request(connection, client_address)

    def drain(self) -> None:
        """Takes no more associations in this process, gives the open ones time to end, and aborts the rest."""
        socketserver.BaseServer.shutdown(self)
        assert self.socket is not None
        self.socket.close()
        deadline = time.monotonic() + DRAIN_S
        for association in self.active_associations:
            association.join(max(0.0, deadline - time.monotonic()))
        self.ae.shutdown()

    def shutdown(self) -> None:
        """Closes the port and aborts the associations that are still open."""
        socketserver.BaseServer.shutdown(self)
        self.server_close()
        self.ae.shutdown()


def open_listener(settings: Settings, database: Database, store: ObjectStore) -> Listener:
    """Opens the DICOM port and returns the server, which has yet to be started."""
    group_commit = GroupCommit(database)

    def open_connection(event: evt.Event) -> None:
        transfer = Transfer(database, store, settings.quiet_s, group_commit)
        receiver = Receiver(transfer, settings.character_sets, settings.ae_title)
        receiver.attach(event)
        event.assoc.bind(evt.EVT_REQUESTED, admit, [receiver])

    def admit(event: evt.Event, receiver: Receiver) -> None:
        """Rejects an unknown caller. pynetdicom carries on after an error here, so storing is bound only on success."""
        if is_allowed(settings.allowed_callers, _request(event).calling_ae_title, event.assoc.requestor.address):
            event.assoc.bind(evt.EVT_C_STORE, receiver.store)
            serve_plain_stores(event.assoc, receiver)
            _prefer_faithful_syntaxes(event)
        else:
            event.assoc.acse.send_reject(*UNKNOWN_CALLER)
            _log_rejection(event)
            event.assoc.kill()

    if not (settings.on_loopback or settings.allowed_callers):
        raise InputError(
            f"On {settings.host} other machines can reach the DICOM listener. List those that may send in "
            "`allowed_callers` (READROOM_ALLOWED_CALLERS), each as AE_TITLE@HOST."
        )
    _config.UNRESTRICTED_STORAGE_SERVICE = True  # a private class must not fail the rest of its study
    _config.LOG_HANDLER_LEVEL = "none"
    tls = listener_tls(settings)
    entity = application_entity(settings.ae_title)
    entity.require_called_aet = True
    entity.maximum_associations = MOST_ASSOCIATIONS
    entity.acse_timeout = GREETING_S
    entity.network_timeout = IDLE_S
    entity.add_supported_context(Verification)
    handlers: list[evt.EventHandlerType] = [
        (evt.EVT_CONN_OPEN, send_without_delay),
        (evt.EVT_CONN_OPEN, wait_without_polling),
        (evt.EVT_CONN_OPEN, open_connection),
        (evt.EVT_REJECTED, _log_rejection),
    ]
    try:
        server = entity.make_server((settings.host, settings.dicom_port), evt_handlers=handlers, server_class=Listener)
    except OSError as error:
        raise InputError(
            f"Cannot listen for DICOM on {settings.host}:{settings.dicom_port}: {error.strerror}"
        ) from None
    assert isinstance(server, Listener)
    server.tls = tls
    return server


def _request(event: evt.Event) -> Any:
    return event.assoc.requestor.primitive


def _log_rejection(event: evt.Event) -> None:
    request, answer = _request(event), event.assoc.acceptor.primitive
    assert answer is not None
    log.warning(
        "association rejected",
        calling=request.calling_ae_title,
        called=request.called_ae_title,
        host=event.assoc.requestor.address,
        cause=answer.reason_str,
    )


def _prefer_faithful_syntaxes(event: evt.Event) -> None:
    """Reorders each context's transfer syntaxes, since the first is the one that is accepted.

    The sender's order is kept, since it knows how its files are stored, but those that cannot be decoded, lossy ones
    and implicit VR go last.
    """
    for context in event.assoc.requestor.requested_contexts:
        context.transfer_syntax.sort(
            key=lambda syntax: (
                syntax not in READABLE_SYNTAXES,
                syntax in LOSSY_SYNTAXES,
                syntax == uid.ImplicitVRLittleEndian,
            )
        )
