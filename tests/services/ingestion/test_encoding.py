"""The listener's own encoders give pynetdicom's bytes, so an image that is sent again keeps its digest."""

from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.uid import AllTransferSyntaxes
from pynetdicom.dimse_messages import C_STORE_RSP
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import create_file_meta, encode, encode_file_meta

from services.ingestion.encoding import file_header, success_command

UIDS = st.text("0123456789._IDé", min_size=1, max_size=64)  # real ones break the rules too


@settings(derandomize=True, max_examples=60, deadline=None)
@given(UIDS, UIDS, st.sampled_from(AllTransferSyntaxes), st.integers(0, 65535))
def test_the_bytes_are_pynetdicoms(sop_class, instance, syntax, number):
    message, response = C_STORE(), C_STORE_RSP()
    message.AffectedSOPClassUID, message.AffectedSOPInstanceUID = sop_class, instance
    message.MessageIDBeingRespondedTo, message.Status = number, 0
    meta = create_file_meta(sop_class_uid=sop_class, sop_instance_uid=instance, transfer_syntax=syntax)
    assert file_header(message, syntax) == bytes(128) + b"DICM" + encode_file_meta(meta)
    response.primitive_to_message(message)
    assert success_command(message) == encode(response.command_set, True, True)
