"""Fetching a study from the PACS: C-FIND, then C-GET or C-MOVE. From there on it is read like any other."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from sqlalchemy import func, select

from services.ingestion.security import fetch_tls
from services.ingestion.storing import Receiver
from shared.cases import backfills
from shared.cases.arrivals import study_id_for
from shared.cases.database import Database
from shared.cases.tables import images, studies
from shared.cases.transfers import Transfer
from shared.dicom_network import application_entity, keep_answers_for_requests, send_without_delay
from shared.errors import InputError, UnavailableError
from shared.imaging.dicom import READABLE_SYNTAXES
from shared.objects import ObjectStore
from shared.records.fetching import ByAccessionNumber, FetchedStudy, StudyQuery
from shared.records.images import DeliveryScope
from shared.settings import Settings

Reply = tuple[Dataset, Dataset | None]  # its status, and its identifier

# The Study Root models.
FIND, MOVE, GET = (uid.UID(f"1.2.840.10008.5.1.4.1.2.2.{last}") for last in (1, 2, 3))
PENDING = (0xFF00, 0xFF01)
FAILURES_OR_WARNINGS = 0xB000
COMPLETE = (0x0000, FAILURES_OR_WARNINGS)
NONE_SENT, UNKNOWN_DESTINATION = 0xA702, 0xA801
COULD_SEND_NONE = "The PACS could send none of the study's images"
MOST_STUDIES = 10
MOST_ANSWERS = 1000  # that are waited for, so that the association can be used for another search
PACS_TIMEOUT_S = 120  # an archive may have to recall a study before it sends the first image
# An association has at most 128 contexts: one per syntax for the classes that may be read, and one per other class.
READ_CLASSES = (
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
    uid.DigitalIntraOralXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForPresentation,
    uid.ComputedRadiographyImageStorage,
    uid.SecondaryCaptureImageStorage,
)
OTHER_CLASSES = (
    uid.DigitalIntraOralXRayImageStorageForProcessing,
    uid.DigitalXRayImageStorageForProcessing,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.XRayRadiationDoseSRStorage,
    uid.BasicTextSRStorage,
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.Comprehensive3DSRStorage,
    uid.KeyObjectSelectionDocumentStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.SegmentationStorage,
    uid.EncapsulatedPDFStorage,
    uid.RawDataStorage,
)


def fetch(settings: Settings, database: Database, store: ObjectStore, query: StudyQuery) -> list[FetchedStudy]:
    """Retrieves every study that matches, and returns how many images came of each; there may be no study.

    Raises UnavailableError if the PACS fails.
    """
    receiver = Receiver(Transfer(database, store, settings.quiet_s), settings.character_sets, settings.ae_title)
    with pacs_association(settings, receiver) as association:
        study_uids = [str(match.StudyInstanceUID) for match in matching_studies(association, query)]
        with database.writing() as connection:
            for study_uid in study_uids:
                backfills.stop_expecting(connection, study_id_for(study_uid))
        return [_retrieve(association, settings, database, study_uid) for study_uid in study_uids]


def retrieve(
    settings: Settings, database: Database, store: ObjectStore, scope: DeliveryScope, study_uid: str
) -> FetchedStudy:
    """Retrieves a study for a back-fill. Raises UnavailableError if the PACS fails."""
    receiver = Receiver(Transfer(database, store, settings.quiet_s), settings.character_sets, settings.ae_title, scope)
    with pacs_association(settings, receiver) as association:
        return _retrieve(association, settings, database, study_uid, backfills.MESSAGE_ID_BY_SCOPE[scope])


@contextmanager
def pacs_association(settings: Settings, receiver: Receiver | None = None) -> Iterator[Association]:
    """Yields an association with the PACS for searching, and with a `receiver` also for retrieving."""
    pacs = settings.fetch_from
    tls = fetch_tls(settings)
    by_get = settings.fetch_by == "get"
    if pacs is None:
        raise InputError("No PACS to fetch from is set. Set `fetch_from` to its AE_TITLE@HOST:PORT.")
    entity = application_entity(settings.ae_title)
    entity.dimse_timeout = entity.network_timeout = PACS_TIMEOUT_S
    services = {FIND: "C-FIND", GET if by_get else MOVE: f"C-{settings.fetch_by.upper()}"}
    handlers: list[Any] = [(evt.EVT_CONN_OPEN, send_without_delay), (evt.EVT_CONN_OPEN, keep_answers_for_requests)]
    if receiver:
        handlers += [(evt.EVT_C_STORE, receiver.store), (evt.EVT_CONN_OPEN, receiver.attach)]
    try:
        association = entity.associate(
            pacs.host,
            pacs.port,
            [*map(build_context, services), *(_storage_contexts() if by_get else [])],
            pacs.ae_title,
            ext_neg=[build_role(kind, scp_role=True) for kind in (*READ_CLASSES, *OTHER_CLASSES) if by_get],
            tls_args=(tls, pacs.host) if tls else None,
            evt_handlers=handlers,
        )
    except OSError:
        raise UnavailableError(f"The PACS's host, {pacs.host}, is unknown") from None
    if association.is_rejected:
        raise UnavailableError(f"The PACS {pacs} rejected {settings.ae_title}; it must know that title and host")
    if not (association.is_established or association.rejected_contexts):
        other_cause = ", or its TLS does not match" if tls else ""
        raise UnavailableError(f"The PACS {pacs} cannot be reached{other_cause}")
    try:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        refused = " or ".join(name for kind, name in services.items() if kind not in accepted)
        if refused:
            raise UnavailableError(f"The PACS {pacs} does not offer {refused}; see `fetch_by`")
        yield association
    except BaseException:
        association.abort()  # a release would wait behind the answers that are still coming
        raise
    else:
        association.release()
    finally:
        if receiver:
            receiver.transfer.end()


def _storage_contexts() -> list[PresentationContext]:
    usual = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
    rare = (uid.HTJ2KLosslessRPCL, uid.JPEGLSNearLossless, *usual)
    syntaxes = [*usual, *(syntax for syntax in READABLE_SYNTAXES if syntax not in rare)]
    return [
        *(build_context(kind, syntax) for kind in READ_CLASSES for syntax in syntaxes),
        *(build_context(kind, list(usual)) for kind in OTHER_CLASSES),
    ]


def study_keys(**keys: str) -> Dataset:
    """Returns the identifier of a query at the level of studies, with these keys."""
    identifier = Dataset()
    for keyword, value in {"QueryRetrieveLevel": "STUDY", **keys}.items():
        setattr(identifier, keyword, value)
    return identifier


def matching_studies(association: Association, query: StudyQuery, also: Iterable[str] = ()) -> list[Dataset]:
    """Returns the PACS's entry of each study that matches exactly, with the keys `also`. All must be one patient's."""
    if isinstance(query, ByAccessionNumber):
        keyword, wanted = "AccessionNumber", query.accession_number
    else:
        keyword, wanted = "StudyInstanceUID", query.study_uid
    keys = study_keys(**dict.fromkeys(["StudyInstanceUID", "PatientID", *also], "") | {keyword: wanted})
    if not association.is_established:
        check_status(Dataset(), "search")
    matches: dict[str, Dataset] = {}
    count = 0
    for status, match in association.send_c_find(keys, FIND):
        if status.get("Status") not in PENDING:
            check_status(status, "search")
            continue
        count += 1
        if count > MOST_ANSWERS:
            raise UnavailableError("The PACS answers a search for one study with its whole archive")
        if match and str(match.get(keyword)).strip() == wanted and match.get("StudyInstanceUID"):
            matches[str(match.StudyInstanceUID)] = match  # some PACS match loosely
    if count > MOST_STUDIES:
        raise InputError(f"More than {MOST_STUDIES} studies match. Fetch the one that you mean by its UID.")
    if len({str(match.get("PatientID")) for match in matches.values()}) > 1:
        raise InputError("Studies of different patients have this accession number. Fetch one by its UID.")
    return list(matches.values())


def _retrieve(
    association: Association, settings: Settings, database: Database, study_uid: str, message_id: int = 1
) -> FetchedStudy:
    keys = study_keys(StudyInstanceUID=study_uid)
    replies: list[Reply] = [(Dataset(), None)]  # a PACS that has hung up gives no status
    if association.is_established and settings.fetch_by == "get":
        replies += association.send_c_get(keys, GET)
    elif association.is_established:
        replies += association.send_c_move(keys, settings.ae_title, MOVE, msg_id=message_id)
    final, _ = replies[-1]
    if final.get("Status") == UNKNOWN_DESTINATION:
        raise UnavailableError(f"The PACS has no destination {settings.ae_title}; add it there, with its host and port")
    if final.get("Status") == NONE_SENT:
        raise UnavailableError(COULD_SEND_NONE)
    check_status(final, "retrieval")
    # The final reply need not hold any count (PS3.4, C.4.2 and C.4.3), nor need others come before it.
    if final.get("NumberOfCompletedSuboperations") is None:
        received = count_stored(database, study_uid)
    else:
        received = final.NumberOfCompletedSuboperations + (final.get("NumberOfWarningSuboperations") or 0)
    failed = _count_failed(replies)
    if failed and not received:
        raise UnavailableError(COULD_SEND_NONE)
    return FetchedStudy(study_uid=study_uid, received=received, failed=failed)


def count_stored(database: Database, study_uid: str) -> int:
    """Returns how many of the study's objects Readroom holds."""
    of_study = (
        select(func.count()).select_from(images.join(studies)).where(studies.c.uid == study_uid, ~images.c.superseded)
    )
    with database.reading() as connection:
        return connection.execute(of_study).scalar_one()


def _count_failed(replies: list[Reply]) -> int:
    """Returns the most failures that the PACS admits to: by a count, by their list, or by its final status alone."""
    final, identifier = replies[-1]
    counted = max(status.get("NumberOfFailedSuboperations") or 0 for status, _ in replies)
    listed = identifier["FailedSOPInstanceUIDList"].VM if identifier and "FailedSOPInstanceUIDList" in identifier else 0
    warned = any(status.get("NumberOfWarningSuboperations") for status, _ in replies)
    return max(counted, listed, int(final.Status == FAILURES_OR_WARNINGS and not warned))


def check_status(status: Dataset, what: str) -> None:
    """Raises UnavailableError unless a final status says that the search or retrieval has been completed."""
    if "Status" not in status:
        raise UnavailableError(f"The PACS broke off the {what}, or stopped answering")
    if status.Status not in COMPLETE:
        raise UnavailableError(f"The PACS failed the {what} with status 0x{status.Status:04X}")
