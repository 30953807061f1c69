"""Senders talk to the listener over real sockets."""

import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from pydicom import uid
from pynetdicom import evt
from pynetdicom.sop_class import Verification

from services.ingestion import listener, plain_stores, storing
from services.ingestion.security import is_allowed
from shared.cases.arrivals import originals_in
from shared.errors import InputError
from shared.settings import Caller
from tests.support.front_doors import FrontDoors
from tests.support.scans import another_series, head
from tests.support.storage_forms import ENCODERS, in_syntax
from tests.support.waiting import until

CT = (uid.CTImageStorage, uid.ExplicitVRLittleEndian)


def one_slice(**tags):
    return another_series(head(heights_mm=[0.0]), **tags)[0]


@pytest.mark.parametrize(
    ("entry", "title", "host", "allowed"),
    [
        ("CT1@10.0.0.5", "CT1", "10.0.0.5", True),
        ("CT1@10.0.0.5", "CT1", "::ffff:10.0.0.5", True),
        ("CT1@10.0.0.5", "CT1", "10.0.0.50", False),
        ("CT1@10.0.0.5", "CT10", "10.0.0.5", False),
        ("*@10.0.0.0/24", "ANY", "10.0.0.200", True),
        ("*@10.0.0.0/24", "ANY", "fd00::1", False),
        ("CT 1@*", "CT 1", "fd00::1", True),
        ("CT1@*", "*", "10.0.0.5", False),
        ("CT1@localhost", "CT1", "127.0.0.1", True),
        ("CT1@localhost", "CT1", "10.0.0.5", False),
    ],
)
def test_a_caller_must_match_by_title_and_host(entry, title, host, allowed):
    assert is_allowed([Caller.parse(entry)], title, host) is allowed


def test_a_stranger_is_rejected_and_named_in_the_log(tmp_path, capsys):
    with FrontDoors(tmp_path, allowed_callers=["CT1@127.0.0.1", "CT2@10.0.0.5"]) as doors:
        assert doors.associate(CT, calling="CT1").send_c_store(one_slice()).Status == 0
        for title in ("CT2", "CT3"):
            association = doors.associate(CT, calling=title)
            assert (association.is_rejected, association.acceptor.primitive.diagnostic) == (True, 3)
    assert "".join(capsys.readouterr()).count("Calling AE title not recognised") == 2


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


def client_tls(authority, signer=None):
    context = ssl.create_default_context()
    authority.configure_trust(context)
    if signer:
        signer.issue_cert("ct1").configure_cert(context)
    return {"tls_args": (context, "127.0.0.1")}


@pytest.mark.parametrize("mutual", [False, True])
def test_tls_lets_in_only_those_it_should_and_a_silent_connection_stops_nobody(tmp_path, authority, mutual):
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    files = {"dicom_tls_cert_file": tmp_path / "own.pem", "dicom_tls_ca_file": tmp_path / "ca.pem" if mutual else None}
    with FrontDoors(tmp_path, **files) as doors, socket.create_connection(("127.0.0.1", doors.port)) as silent:
        silent.sendall(b"\x16")
        assert doors.associate(CT, **client_tls(authority, authority)).send_c_store(one_slice()).Status == 0
        assert not doors.associate(CT).is_established
        for signer in (None, trustme.CA()):
            assert doors.associate(CT, **client_tls(authority, signer)).is_established is not mutual


def test_a_certificate_without_its_key_is_explained(tmp_path, authority):
    authority.cert_pem.write_to_path(tmp_path / "own.pem")
    with (
        FrontDoors(tmp_path, dicom_tls_cert_file=tmp_path / "own.pem") as doors,
        pytest.raises(InputError, match="key"),
    ):
        doors.associate(CT)


def test_more_than_ten_associations_at_once_make_one_case(tmp_path):
    scan = head()[:12]
    with FrontDoors(tmp_path) as doors, ThreadPoolExecutor(12) as pool:
        associations = [doors.associate(CT) for _ in scan]
        statuses = pool.map(lambda association, image: association.send_c_store(image).Status, associations, scan)
        assert list(statuses) == [0] * 12
        list(pool.map(lambda association: association.release(), associations[1:]))
        assert doors.chosen() == []
        associations[0].abort()
        [case] = until(doors.chosen, "the study to fall quiet")
    assert (case.revision, len(case.selection.images)) == (1, 12)


def test_places_are_not_lost_to_probes_or_stalled_senders(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(listener, "MOST_ASSOCIATIONS", 1)
    monkeypatch.setattr(listener, "IDLE_S", 2)
    with FrontDoors(tmp_path) as doors:
        for _ in range(3):
            socket.create_connection(("127.0.0.1", doors.port)).close()
        stalled = doors.associate(CT)
        assert stalled.is_established
        stalled.dul.socket.send(struct.pack(">BxI", 4, 1000) + b"the start of a message")
        refused = doors.associate(CT)
        assert (refused.is_rejected, refused.acceptor.primitive.result) == (True, 2)  # transient, so it will retry
        until(lambda: doors.associate(CT).is_established, "the stalled sender's place")
    assert "Local limit exceeded" in "".join(capsys.readouterr())


def test_the_connection_is_made_for_speed_and_the_faithful_syntax_wins(tmp_path):
    private = "1.2.840.113619.5.2"
    offers = {
        (uid.JPEG2000, uid.JPEGLosslessSV1, uid.ExplicitVRLittleEndian): uid.JPEGLosslessSV1,
        (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian): uid.ExplicitVRLittleEndian,
        (private, uid.ImplicitVRLittleEndian): uid.ImplicitVRLittleEndian,
        (uid.JPEGExtended12Bit,): uid.JPEGExtended12Bit,
    }
    with FrontDoors(tmp_path) as doors:
        association = doors.associate(*[(uid.CTImageStorage, list(offer)) for offer in offers])
        assert [context.transfer_syntax[0] for context in association.accepted_contexts] == list(offers.values())
        assert association.acceptor.maximum_length == 1024**2
        [theirs] = doors.listener.active_associations
        assert theirs.dul.socket.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_every_syntax_and_a_private_class_are_stored_as_they_came(tmp_path):
    syntaxes = [*uid.UncompressedTransferSyntaxes, uid.RLELossless, *ENCODERS]
    scan = [in_syntax(image, syntax) for image, syntax in zip(head(), syntaxes, strict=False)]
    [private] = another_series(head()[:1], SOPClassUID="1.3.12.2.1107.5.9.1", StudyInstanceUID=scan[0].StudyInstanceUID)
    with FrontDoors(tmp_path) as doors:
        sent = [private, *scan]
        association = doors.associate(*[(image.SOPClassUID, image.file_meta.TransferSyntaxUID) for image in sent])
        assert [association.send_c_store(image).Status for image in sent] == [0] * len(sent)
        association.release()
        [case] = until(doors.chosen, "the study to fall quiet")
    stored = [originals_in(doors.store).read(image) for image in case.selection.images]
    assert all(syntax.encode() in data[:400] for syntax, data in zip(syntaxes, stored, strict=True))


def test_a_full_store_is_a_refusal_to_retry_and_a_bad_image_is_not(tmp_path, capsys):
    with FrontDoors(tmp_path) as doors:
        association, image = doors.associate(CT), one_slice()
        (tmp_path / "objects").write_text("in the folder's way")
        assert association.send_c_store(image).Status == 0xA700
        (tmp_path / "objects").unlink()
        assert association.send_c_store(one_slice(StudyInstanceUID="")).Status == 0xC000
        assert association.send_c_store(image).Status == 0
    assert "phantom" not in "".join(capsys.readouterr()).lower()


def test_the_limit_on_size_is_per_image_and_closes_the_connection(tmp_path, monkeypatch):
    monkeypatch.setattr(storing, "MAX_FILE_BYTES", 200_000)
    with FrontDoors(tmp_path) as doors:
        association = doors.associate(CT)
        assert [association.send_c_store(one_slice()).Status for _ in range(3)] == [0] * 3
        assert "Status" not in association.send_c_store(one_slice(PixelData=bytes(300_000)))
        assert doors.associate((Verification,)).send_c_echo().Status == 0


def test_a_senders_false_character_set_can_be_overruled(tmp_path):
    text = "Голова".encode("cp1251")
    with FrontDoors(tmp_path, character_sets={"CT1": "cp1251"}) as doors:
        for title in ("CT1", "CT2"):
            association = doors.associate(CT, calling=title)
            image = one_slice(SpecificCharacterSet="ISO_IR 100", SeriesDescription=text)
            assert association.send_c_store(image).Status == 0
            association.release()
        until(lambda: len(doors.chosen()) == 2, "both studies to fall quiet")
        overruled, as_named = (case.selection.images[0] for case in doors.chosen())
    assert (overruled.description, as_named.description) == ("Голова", text.decode("latin-1"))
    assert text in originals_in(doors.store).read(overruled)


def test_a_sender_that_takes_only_tiny_messages_gets_its_answer_in_pieces(tmp_path):
    with FrontDoors(tmp_path) as doors:
        association, lengths = doors.associate(CT, max_pdu=64), []
        association.bind(evt.EVT_DATA_RECV, lambda event: lengths.append(len(event.data) - 6))
        assert association.send_c_store(one_slice()).Status == 0
        assert max(lengths) == 64


def test_an_association_takes_echoes_and_images_and_is_ended_when_idle(tmp_path, monkeypatch):
    monkeypatch.setattr(listener, "IDLE_S", 2)
    with FrontDoors(tmp_path) as doors:
        association = doors.associate(CT, (Verification,))
        assert (association.send_c_echo().Status, association.send_c_store(one_slice()).Status) == (0, 0)
        until(lambda: association.is_aborted, "the listener to end the association")
        assert len(until(doors.chosen, "the study to fall quiet")) == 1


def test_an_answer_that_cannot_be_made_aborts_the_association_and_is_logged(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(plain_stores, "success_command", None)
    with FrontDoors(tmp_path) as doors:
        assert "Status" not in doors.associate(CT).send_c_store(one_slice())
        until(lambda: not doors.listener.active_associations, "the association's threads to end")
        assert len(until(doors.chosen, "the study to fall quiet")) == 1
    assert "association aborted" in "".join(capsys.readouterr())
