"""Each protocol against a peer that misbehaves."""

import hmac
import io
import json
import socket
from email import message_from_bytes
from functools import partial

import pydicom
import pytest
from pydantic import TypeAdapter
from pydicom.uid import ImplicitVRLittleEndian, SegmentationStorage
from pynetdicom.sop_class import Verification

from services.reporting.alert import Alert
from services.reporting.sending import c_store, mllp, stow, webhook
from services.reporting.sending.connections import NotTakenError, RefusedError, UnreachableError
from shared.destinations import Destination
from tests.support.receivers import hl7_receiver, http_receiver, mutual_tls, scripted_pacs
from tests.support.results import SINGLE_OBJECTS, radiograph, read_bleed

SECRET = "sixteen or more letters"
ALERT_ID = "0123456789abcdef" * 2
ALERT = Alert(ALERT_ID, "https://readroom/cases/1")


def to(settings, **more):
    return TypeAdapter(Destination).validate_python({"name": "peer"} | settings | more)


@pytest.fixture(scope="module")
def outputs():
    return radiograph()[0]


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return mutual_tls(tmp_path_factory.mktemp("tls"))


def failure_of(send, *arguments):
    with pytest.raises(NotTakenError) as caught:
        send(*arguments)
    return caught.type


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (0xA700, NotTakenError),
        (0xC000, NotTakenError),
        (0x0122, RefusedError),
        ("abort", NotTakenError),
        ("stall", NotTakenError),
    ],
)
def test_only_a_success_status_counts_as_stored(outputs, answer, kind):
    with scripted_pacs(script={"segmentation": [answer]}) as pacs:
        destination = to(pacs.settings, timeout_s=2 if answer == "stall" else 30)
        assert failure_of(c_store.send, destination, "READROOM", [outputs.dicom("segmentation")]) is kind
    assert pacs.proposals == [[Verification, SegmentationStorage]]


def test_a_pacs_that_knows_only_implicit_vr_gets_every_object_and_a_warning_is_a_success(outputs):
    with scripted_pacs(syntax=ImplicitVRLittleEndian, script={"pdf": [0xB000]}) as pacs:
        for output in SINGLE_OBJECTS:
            c_store.send(to(pacs.settings), "READROOM", [outputs.dicom(output)])
    assert pacs.outputs() == list(SINGLE_OBJECTS)
    assert (pacs.stored[1].pixel_array == outputs.dicom("segmentation").pixel_array).all()


def test_a_pacs_that_stops_reading_does_not_hold_the_sender(outputs):
    large = outputs.dicom("pdf")
    large.EncapsulatedDocument = bytes(24 * 1024**2)  # more than the sockets' buffers hold
    with scripted_pacs() as pacs:
        pacs.deaf = True
        assert failure_of(c_store.send, to(pacs.settings, timeout_s=2), "READROOM", [large]) is NotTakenError


def test_a_port_that_never_answers_is_given_up_by_every_protocol(outputs):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        port, quick = mute.getsockname()[1], {"timeout_s": 0.2}
        url = f"http://127.0.0.1:{port}"
        attempts = [
            (c_store.send, to(quick, kind="dicom", address=f"A@127.0.0.1:{port}"), "READROOM", [outputs.dicom("pdf")]),
            (stow.send, to(quick, kind="dicomweb", url=url), b"object"),
            (mllp.send, to(quick, kind="hl7", host="127.0.0.1", port=port), ALERT, outputs.finished),
            (webhook.send, to(quick, kind="webhook", url=url, secret=SECRET), ALERT, outputs.finished),
        ]
        assert [failure_of(*attempt) for attempt in attempts] == [UnreachableError] * 4


def test_tls_delivers_only_to_a_trusted_peer(outputs, tls):
    context, files = tls
    with scripted_pacs(tls=context) as pacs, hl7_receiver(tls=context) as ris, http_receiver(tls=context) as web:
        for send, settings, *arguments in (
            (c_store.send, pacs.settings | {"tls": True}, "READROOM", [outputs.dicom("measurements")]),
            (mllp.send, ris.settings | {"tls": True}, ALERT, outputs.finished),
            (stow.send, {"kind": "dicomweb", "url": web.url}, b"object"),
        ):
            assert failure_of(send, to(settings | files, ca_file=None), *arguments) is UnreachableError
            send(to(settings | files), *arguments)
        assert (len(pacs.stored), len(ris.received), len(web.received)) == (1, 1, 1)


def test_stow_posts_the_object_with_its_credentials(outputs):
    with http_receiver() as web:
        stow.send(to({"kind": "dicomweb", "url": f"{web.url}/dw/"}, username="a", password="b"), outputs["pdf.dcm"])
    [request] = web.received
    [part] = message_from_bytes(
        f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body
    ).get_payload()
    assert (request.path, request.headers["Authorization"], part.get_content_type()) == (
        "/dw/studies",
        "Basic YTpi",
        "application/dicom",
    )
    assert pydicom.dcmread(io.BytesIO(part.get_payload(decode=True))) == outputs.dicom("pdf")


def failed_for(reason, sequence="00081198"):
    item = {"00081197": {"vr": "US", "Value": [reason]}} if reason else {}
    return json.dumps({sequence: {"vr": "SQ", "Value": [item]}}).encode()


def failed_in_xml(reason, sequence="00081198", namespace="http://dicom.nema.org/PS3.19/models/NativeDICOM"):
    value = f'<DicomAttribute tag="00081197" vr="US"><Value number="1">{reason}</Value></DicomAttribute>'
    item = (
        f'<DicomAttribute tag="{sequence}" vr="SQ"><Item number="1">{value if reason else ""}</Item></DicomAttribute>'
    )
    return f'<?xml version="1.0"?>\n<NativeDicomModel xmlns="{namespace}">{item}</NativeDicomModel>'.encode()


@pytest.mark.parametrize("written", [failed_for, failed_in_xml, partial(failed_in_xml, namespace="")])
@pytest.mark.parametrize("sequence", ["00081198", "0008119A", "0008119a"])
def test_stow_reads_the_reason_wherever_it_is_given(written, sequence):
    failures = {0xA700: NotTakenError, None: NotTakenError, 45071: NotTakenError, 0xC122: RefusedError}
    already_stored = [(409, written(45070, sequence)), (409, written(0x0111, sequence)), (202, written(273, sequence))]
    with http_receiver(*((202, written(reason, sequence)) for reason in failures), *already_stored) as web:
        archive = to({"kind": "dicomweb", "url": web.url})
        assert [failure_of(stow.send, archive, b"object") for _ in failures] == list(failures.values())
        for _ in already_stored:
            stow.send(archive, b"object")


def test_stow_takes_a_warning_or_an_empty_list_of_failures_for_success():
    warned = {"00081199": {"vr": "SQ", "Value": [{"00081196": {"vr": "US", "Value": [0xB000]}}]}}
    answers = [(202, json.dumps(warned).encode()), (200, b'{"00081198": {"vr": "SQ"}}'), (201, b"")]
    with http_receiver(*answers) as web:
        for _ in answers:
            stow.send(to({"kind": "dicomweb", "url": web.url}), b"object")
    assert len(web.received) == len(answers)


def test_an_object_that_the_pacs_holds_already_counts_as_stored(outputs):
    with scripted_pacs(script={"pdf": [0xA700, 0x0111]}) as pacs:
        with pytest.raises(NotTakenError, match="Out of Resources"):
            c_store.send(to(pacs.settings), "READROOM", [outputs.dicom("pdf")])
        c_store.send(to(pacs.settings), "READROOM", [outputs.dicom("pdf")])


@pytest.mark.parametrize(
    ("status", "answer", "kind"),
    [
        (409, failed_for(0x0122), RefusedError),
        (202, failed_for(0xA700), NotTakenError),
        (200, b"[" + failed_for(0xA700) + b"]", NotTakenError),
        (409, b"<xml/>", NotTakenError),
        (415, b"", RefusedError),
        (500, b"[]", NotTakenError),
        (401, b"", UnreachableError),
        (307, b"", UnreachableError),
        (200, b"<!DOCTYPE html><HTML>Sign in", UnreachableError),
    ],
)
def test_stow_knows_a_failure_whatever_its_status(status, answer, kind):
    with http_receiver((status, answer)) as web:
        assert failure_of(stow.send, to({"kind": "dicomweb", "url": web.url}), b"object") is kind
    assert len(web.received) == 1


@pytest.mark.parametrize("answer", ["AE", "AR", "CR", "hang up", "other"])
def test_hl7_counts_only_its_own_acknowledgement(outputs, answer):
    with hl7_receiver(answer, "CA") as ris:
        assert failure_of(mllp.send, to(ris.settings), ALERT, outputs.finished) is NotTakenError
        mllp.send(to(ris.settings), ALERT, outputs.finished)


@pytest.mark.parametrize("include_patient", [False, True])
def test_the_webhook_is_signed_and_names_no_patient_unless_asked(include_patient):
    finished = read_bleed().but(warnings=["Phantom_Head.dcm could not be read."]).finished
    with http_receiver((500, b"")) as web:
        hook = to({"kind": "webhook", "url": web.url, "secret": SECRET}, include_patient=include_patient)
        assert failure_of(webhook.send, hook, ALERT, finished) is NotTakenError
        webhook.send(hook, ALERT, finished)
    request = web.received[1]
    signed = request.headers["Readroom-Timestamp"].encode() + b"." + request.body
    assert request.headers["Readroom-Signature"] == "sha256=" + hmac.new(SECRET.encode(), signed, "sha256").hexdigest()
    payload = json.loads(request.body)
    assert (payload["id"], payload["outcome"], payload["findings"][0]["side"]) == (ALERT_ID, "suspected", "left")
    private = ("Phantom", "PHANTOM", "DEMO", finished.report.source.study_uid)
    assert [text.encode() in request.body for text in private] == [include_patient] * 4
