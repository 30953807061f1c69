"""The listener's own encoders give pynetdicom's bytes, so an image that is sent again keeps its digest."""

from io import BytesIO

from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.uid import AllTransferSyntaxes
from pynetdicom.dimse_messages import C_STORE_RQ, C_STORE_RSP
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import create_file_meta, encode, encode_file_meta

from services.ingestion.encoding import StoreRequest, decode_store_request, file_header, success_command

UIDS = st.text("0123456789.", min_size=1, max_size=64) | st.text("09._IDé", min_size=1, max_size=64)  # as real ones
REQUESTS = st.builds(StoreRequest, UIDS, UIDS, st.integers(0, 65535), st.integers(0, 2), st.none())


def encoded(message, request, **fields):
    primitive = C_STORE()
    primitive.AffectedSOPClassUID, primitive.AffectedSOPInstanceUID = request[:2]
    for name, value in fields.items():
        setattr(primitive, name, value)
    message.primitive_to_message(primitive)
    return encode(message.command_set, True, True)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(REQUESTS, st.sampled_from(AllTransferSyntaxes))
def test_the_bytes_are_pynetdicoms(store, syntax):
    meta = create_file_meta(sop_class_uid=store[0], sop_instance_uid=store[1], transfer_syntax=syntax)
    assert file_header(store, syntax) == bytes(128) + b"DICM" + encode_file_meta(meta)
    response = encoded(C_STORE_RSP(), store, MessageIDBeingRespondedTo=store.message_id, Status=0)
    assert success_command(store) == response
    assert decode_store_request(response) is None


@settings(derandomize=True, max_examples=60, deadline=None)
@given(REQUESTS, st.sampled_from([None, "MOVER"]), st.integers(1, 200))
def test_a_plain_request_is_decoded_and_any_other_is_left_to_pynetdicom(store, mover, cut):
    fields = {"MessageID": store.message_id, "Priority": store.priority, "MoveOriginatorApplicationEntityTitle": mover}
    if mover:
        fields["MoveOriginatorMessageID"] = cut
        store = store._replace(move_originator=(mover, cut))
    command = encoded(C_STORE_RQ(), store, DataSet=BytesIO(b"data"), **fields)
    is_plain = set(store.sop_class_uid + store.sop_instance_uid) <= set("0123456789.")
    assert decode_store_request(command) == (store if is_plain else None)
    assert decode_store_request(encoded(C_STORE_RQ(), store, **fields)) is None  # no data set follows
    assert mover or decode_store_request(command[:-cut]) is None
