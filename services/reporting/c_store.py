"""Sending DICOM objects to a PACS."""

from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.status import code_to_category

from shared.dicom_network import application_entity, send_without_delay
from shared.errors import UnavailableError
from shared.settings import DicomAddress


def c_store(objects: list[Dataset], calling_ae_title: str, to: DicomAddress) -> None:
    """Raises UnavailableError unless the PACS has taken every object."""
    entity = application_entity(calling_ae_title)
    for sop_class in {dataset.SOPClassUID for dataset in objects}:
        entity.add_requested_context(sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    try:
        association = entity.associate(
            to.host, to.port, ae_title=to.ae_title, evt_handlers=[(evt.EVT_CONN_OPEN, send_without_delay)]
        )
    except OSError as error:
        raise UnavailableError(f"the host cannot be found: {error.strerror}") from error
    if not association.is_established:
        refused = association.is_rejected or association.rejected_contexts
        raise UnavailableError("the association was refused" if refused else "no answer")
    try:
        for dataset in objects:
            status = association.send_c_store(dataset).get("Status")
            if status is None:
                raise UnavailableError("the association was aborted, or timed out")
            if code_to_category(status) not in ("Success", "Warning"):
                raise UnavailableError(f"C-STORE was answered with status 0x{status:04X}")
    finally:
        association.release()
