"""Sends DICOM objects to an archive by C-STORE."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from services.reporting.sending.connections import NotTakenError, RefusedError, UnreachableError, connect, unreachable
from shared.destinations import DicomDestination
from shared.dicom_network import application_entity, keep_answers_for_requests, send_without_delay

SOP_CLASSES = {
    "overview": uid.SecondaryCaptureImageStorage,
    "segmentation": uid.SegmentationStorage,
    "measurements": uid.ComprehensiveSRStorage,
    "pdf": uid.EncapsulatedPDFStorage,
    "slices": uid.SecondaryCaptureImageStorage,
}
DUPLICATE_STATUS = 0x0111  # it holds the object already, as after a lost confirmation or a resend
CLASS_NOT_SUPPORTED = (0x0122, 0xA800)


def send(to: DicomDestination, calling_title: str, datasets: list[Dataset]) -> None:
    """Stores datasets of one SOP class over one association. Raises NotTakenError unless the archive holds them all."""
    with _association(to, calling_title, [datasets[0].SOPClassUID]) as association:
        if datasets[0].SOPClassUID not in _accepted(association):
            raise RefusedError(f"it does not accept {datasets[0].SOPClassUID.name}")
        for dataset in datasets:
            _store(association, dataset)


def _store(association: Association, dataset: Dataset) -> None:
    try:
        status = association.send_c_store(dataset).get("Status")
    except RuntimeError:  # it has aborted already
        status = None
    if status is None:
        raise NotTakenError("the association was aborted, or timed out")
    if status != DUPLICATE_STATUS and code_to_category(status) not in ("Success", "Warning"):
        raise failure(status)


def failure(status: int) -> NotTakenError:
    """Returns the error for a failure status.

    Only "class not supported" is final: archives give almost any other status while their storage is down.
    """
    if status in CLASS_NOT_SUPPORTED:
        return RefusedError(f"it does not accept this class of object (status 0x{status:04X})")
    _, meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", "a failure"))
    return NotTakenError(f"it answered with status 0x{status:04X} ({meaning})")


def probe(to: DicomDestination, calling_title: str) -> list[str]:
    """Returns the outputs that the destination is to get, but does not accept."""
    with _association(to, calling_title, list(dict.fromkeys(SOP_CLASSES[name] for name in to.send))) as association:
        accepted = _accepted(association)
        if Verification in accepted and association.send_c_echo().get("Status") != 0:
            raise UnreachableError("C-ECHO failed", "Look at the destination's log.")
    return [name for name in to.send if SOP_CLASSES[name] not in accepted]


def _accepted(association: Association) -> set[uid.UID | None]:
    return {context.abstract_syntax for context in association.accepted_contexts}


def _name_connection_fault(to: DicomDestination) -> None:
    """Raises the cause for which a plain connection fails, since pynetdicom does not report it."""
    try:
        connect(to, to.address.host, to.address.port).close()
    except UnreachableError as error:
        error.may_have_arrived = False
        raise


@contextmanager
def _association(to: DicomDestination, calling_title: str, sop_classes: list[uid.UID]) -> Iterator[Association]:
    has_opened = Event()

    def opened(event: evt.Event) -> None:
        has_opened.set()
        send_without_delay(event)
        keep_answers_for_requests(event)
        # Without this, a peer that stops reading blocks the sender for ever, whatever the other timeouts.
        event.assoc.dul.socket.socket.settimeout(to.timeout_s)  # type: ignore[union-attr]

    title, host, port = to.address
    entity = application_entity(calling_title)
    entity.acse_timeout = entity.dimse_timeout = entity.network_timeout = to.timeout_s
    # Some archives reject an association that has no context they accept, which would pass for an outage.
    for sop_class in (Verification, *sop_classes):
        entity.add_requested_context(sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    try:
        context = to.tls_context()
        association = entity.associate(
            host,
            port,
            ae_title=title,
            tls_args=(context, host) if context else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, opened)],
        )
    except (OSError, UnicodeError) as error:
        raise unreachable(error) from error
    if not has_opened.is_set():
        _name_connection_fault(to)
    if association.is_rejected:
        remedy = f"Check that its AE title is {title}, and have {calling_title} on this machine added to its callers."
        raise UnreachableError("the association was rejected", remedy)
    if not association.is_established and not association.rejected_contexts:
        raise UnreachableError("no DICOM answer", "Check that this is its DICOM port, and whether it expects `tls`.")
    try:
        yield association
    finally:
        association.release()
