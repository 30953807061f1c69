"""Slow, split, repeated and late transfers end in one current case."""

import io
import time
from itertools import pairwise

import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from shared.accounts.audit import AuditEvent
from shared.cases import actions, arrivals, deletion, jobs, tables, transfers
from shared.cases.deletion_plan import OfCase
from shared.cases.listing import list_cases
from shared.cases.transfers import Transfer
from shared.errors import UnavailableError
from shared.intake.headers import identify
from shared.records.identity import Identity
from tests.support import damage
from tests.support.front_doors import FrontDoors
from tests.support.scans import another_series, encoded, head
from tests.support.storage_forms import in_syntax


@pytest.fixture
def doors(tmp_path):
    with FrontDoors(tmp_path) as doors:
        yield doors


@pytest.fixture
def later(monkeypatch):
    now = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: now() + seconds)


def files(scan):
    return [(identify(image.SOPInstanceUID, data := encoded(image)), data) for image in scan]


def send(doors, images, *, end=True):
    transfer = Transfer(doors.database, doors.store, 0)
    for image, data in images:
        transfer.add(image, data)
    if end:
        transfer.end()


def digests(case):
    return {image.digest for image in case.selection.images}


SOFT = head()[:6]
STUDY = files(SOFT + another_series(SOFT, ConvolutionKernel="BONE"))


@settings(max_examples=6)
@given(st.permutations(range(12)), st.lists(st.integers(0, 11), max_size=4), st.sets(st.integers(1, 15), max_size=5))
def test_any_order_of_pieces_and_repeats_ends_in_one_case_of_the_right_series(tmp_path_factory, order, repeats, pauses):
    sent, cuts = [STUDY[at] for at in (*order, *repeats)], [0, *sorted(pauses), 16]
    with FrontDoors(tmp_path_factory.mktemp("data")) as doors:
        for start, stop in pairwise(cuts):
            send(doors, sent[start:stop])
            doors.chosen()
        [case] = doors.chosen()
        assert digests(case) == {image.digest for image, _ in STUDY[:6]}
        send(doors, STUDY)
        assert [(again.id, again.revision) for again in doors.chosen()] == [(case.id, case.revision)]


def test_a_better_series_or_a_changed_image_is_a_revision_that_names_what_it_replaces(doors):
    soft = head()[15:17]
    send(doors, files(another_series(soft, ConvolutionKernel="BONE")))
    doors.work()
    send(doors, files(soft))
    doors.work()
    [case] = list_cases(doors.database)
    assert (case.report["revision"], case.report["replaces"]) == (2, 1)
    assert case.report["source"]["series_uid"] == soft[0].SeriesInstanceUID
    assert doors.http.get(f"/api/v1/cases/{case.id}/files/report.json?revision=1").json["revision"] == 1

    soft[0].RescaleIntercept = -1023
    send(doors, files(soft[:1]))
    assert [(again.id, again.revision, again.replaces) for again in doors.chosen()] == [(case.id, 3, 2)]


def with_cut_jpeg_stream(data):
    whole = encoded(in_syntax(pydicom.dcmread(io.BytesIO(data)), uid.JPEGLosslessSV1))
    return damage.rewrapped(whole, damage.codestream_of(whole)[:5000])


@pytest.mark.parametrize(
    "harm",
    [
        lambda data: data[:5000],
        with_cut_jpeg_stream,
        lambda data: damage.ending_in_zeros(data, len(data) // 2),
        lambda data: damage.zeroed(data, len(data) // 4 * 2 + 1, 512),
    ],
    ids=["a cut file", "a cut stream", "ending in zeros", "a sector of zeros"],
)
def test_a_damaged_copy_never_replaces_a_sound_image(doors, harm):
    [(image, data)] = STUDY[:1]
    damaged = [(identify("damaged", harm(data)), harm(data))]
    for images in (damaged, STUDY[:1], damaged):
        send(doors, images)
        [case] = doors.chosen()
    assert (case.revision, digests(case)) == (2, {image.digest})


def test_its_own_results_start_nothing(doors):
    send(doors, files(another_series(SOFT[:1], Manufacturer="Readroom")))
    assert list_cases(doors.database) == []


def test_a_sender_that_never_hangs_up_is_not_waited_for(doors, later):
    send(doors, STUDY[:3], end=False)
    assert (doors.chosen(), [case.state for case in list_cases(doors.database)]) == ([], ["receiving"])
    later(arrivals.IDLE_TRANSFER_S)
    assert len(doors.chosen()) == 1


def test_a_study_that_never_falls_quiet_is_read_and_then_read_again(doors, later, monkeypatch):
    send(doors, STUDY[:2], end=False)
    later(arrivals.LONGEST_UNREAD_S)
    send(doors, STUDY[2:3], end=False)
    job = jobs.claim(doors.database, "ingestion", arrivals.study_id_of(STUDY[0][0]), 60)
    seen = arrivals.received_study(doors.database, job.subject)
    send(doors, STUDY[3:4], end=False)  # while a worker is at it
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(arrivals, "received_study", lambda *_: seen)
        doors.handler("ingestion")(job)
    assert [len(digests(case)) for case in doors.chosen()] == [3]
    later(arrivals.LONGEST_UNREAD_S + arrivals.IDLE_TRANSFER_S)
    assert [len(digests(case)) for case in doors.chosen()] == [4]


@pytest.mark.parametrize("meanwhile", ["read", "held", "deleted"])
def test_an_image_that_follows_at_once_is_read_whatever_became_of_its_study(doors, monkeypatch, meanwhile):
    monkeypatch.setattr(transfers, "RENEW_S", 600)
    transfer = Transfer(doors.database, doors.store, 0)
    transfer.add(*STUDY[0])
    [case] = list_cases(doors.database)
    actions.force(doors.database, case.id)
    if meanwhile == "read":
        doors.chosen()
    elif meanwhile == "held":
        jobs.claim(doors.database, "ingestion", arrivals.study_id_of(STUDY[0][0]), 600)
    else:
        deletion.delete(
            doors.database, doors.store, OfCase(case.id), AuditEvent(who="a", via="command", action="Delete")
        )
    transfer.add(*STUDY[1])
    assert [case.state for case in list_cases(doors.database)] == ["receiving"]
    transfer.add(*STUDY[2])
    transfer.end()
    assert [len(digests(case)) for case in doors.chosen()] == [2 if meanwhile == "deleted" else 3]


def test_an_urgent_image_in_mid_transfer_hastens_its_study(doors):
    send(doors, STUDY[:1], end=False)
    send(doors, [STUDY[1], (STUDY[2][0].replace(urgency="urgent"), STUDY[2][1])], end=False)
    with doors.database.reading() as connection:
        assert connection.execute(tables.jobs.select()).one().priority == 0


def test_a_study_is_not_read_while_a_long_request_is_still_storing_it(doors, later):
    def slowly():
        for at, file in enumerate(STUDY[1:]):
            if at > arrivals.CONCURRENT_WRITES:
                send(doors, STUDY[:1])  # another request, which ends first
                later((at - arrivals.CONCURRENT_WRITES) * arrivals.IDLE_TRANSFER_S / 2)
                assert doors.chosen() == []
            yield file

    transfer = Transfer(doors.database, doors.store, 0)
    transfer.add_all(slowly())
    transfer.end()
    later(4 * arrivals.IDLE_TRANSFER_S)
    assert [(case.revision, len(digests(case))) for case in doors.chosen()] == [(1, 6)]


def test_the_images_of_a_request_that_broke_off_go_with_their_patient(doors, tmp_path):
    def breaking_off():
        yield from STUDY
        raise UnavailableError("The disk is full")

    with pytest.raises(UnavailableError):
        Transfer(doors.database, doors.store, 0).add_all(breaking_off())
    event = AuditEvent(who="a", via="command", action="Delete")
    deletion.delete(doors.database, doors.store, Identity(patient_id=STUDY[0][0].patient_id), event)
    assert list((tmp_path / "objects/images").iterdir()) == []
