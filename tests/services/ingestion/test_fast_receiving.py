"""What makes the listener fast. Some of it replaces pynetdicom's methods, and would lapse silently if they changed.

Each replacement is kept only while it saves a tenth. Without one of them, an image from `storescu` costs this much more
CPU (medians of 5 runs of 100 slices, pynetdicom 3.0): serving from fragments 49%, large reads 16%, blocking waits 15%,
the answer's encoding 14%, the file header's 12%. An idle association costs twelve times as much when it polls.
"""

import math
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from unittest.mock import Mock

import psutil
import pytest
from pydicom import uid
from pynetdicom import evt
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode
from pynetdicom.transport import AssociationSocket

from shared.cases import arrivals
from shared.cases.group_commit import GroupCommit
from shared.cases.transfers import Transfer
from shared.errors import UnavailableError
from tests.support.front_doors import FrontDoors
from tests.support.scans import another_series, head, headers
from tests.support.waiting import is_listening, until

CT = (uid.CTImageStorage, uid.ExplicitVRLittleEndian)
LISTENER = "from services.runtime import roles; from shared.settings import Settings; roles.listener(Settings(), print)"


def slices(count, **tags):
    return another_series(head(heights_mm=[5.0 * number for number in range(count)]), **tags)


def stored(doors, image):
    return arrivals.received_study(doors.database, arrivals.study_id_for(image.StudyInstanceUID)).images


def test_pynetdicom_reads_decodes_and_answers_only_an_unusual_request(tmp_path, monkeypatch):
    readers, pynetdicoms_recv = set(), AssociationSocket.recv
    monkeypatch.setattr(AssociationSocket, "recv", lambda *args: readers.add(args[0]) or pynetdicoms_recv(*args))
    plain, unusual = slices(2)
    unusual.SOPInstanceUID = "1.2.no_digits"
    with FrontDoors(tmp_path) as doors:
        association, messages = doors.associate(CT), []
        [theirs] = doors.listener.active_associations
        for event in (evt.EVT_DIMSE_RECV, evt.EVT_DIMSE_SENT):
            theirs.bind(event, messages.append)
        assert (association.send_c_store(plain).Status, len(messages)) == (0, 0)
        assert (association.send_c_store(unusual).Status, len(messages)) == (0, 2)
        assert readers == {association.dul.socket}
        assert [image.name for image in stored(doors, plain)] == [plain.SOPInstanceUID, "1.2.no_digits"]


def test_an_idle_association_does_not_poll(tmp_path):
    with FrontDoors(tmp_path) as doors:
        ours = doors.associate(CT)
        [theirs] = doors.listener.active_associations
        assert theirs.dul._run_loop_delay == 0 < ours.dul._run_loop_delay
        # Each of its two threads calls one of these on every turn.
        sends = theirs.dul._process_recv_primitive = Mock(wraps=theirs.dul._process_recv_primitive)
        checks = theirs.acse.is_aborted = Mock(wraps=theirs.acse.is_aborted)
        started = time.monotonic()
        until(lambda: time.monotonic() > started + 0.5, "half a second")
        for turns in (sends.call_count, checks.call_count):
            assert turns < 70 + 10 * (time.monotonic() - started)  # polling makes 1,000 a second


def fragments_of(image):
    request, message = C_STORE(), C_STORE_RQ()
    request.MessageID, request.Priority, request.DataSet = 1, 0, BytesIO(encode(image, False, True))
    request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = image.SOPClassUID, image.SOPInstanceUID
    message.primitive_to_message(request)
    return encode(message.command_set, True, True), request.DataSet.getvalue()


def pdu(*fragments):
    items = b"".join(struct.pack(">IB", len(fragment) + 1, 1) + fragment for fragment in fragments)
    return struct.pack(">BxI", 4, len(items)) + items


def test_any_division_into_fragments_gives_the_same_file_and_a_broken_order_aborts(tmp_path):
    [image] = slices(1)
    command, data = fragments_of(image)
    divisions = [
        pdu(b"\3" + command, b"\2" + data),
        pdu(b"\3" + command, b"\0" + data[:10]) + pdu(b"\0" + data[10:], b"\2"),
        pdu(b"\1" + command[:20]) + pdu(b"\3" + command[20:], b"\2" + data),
    ]
    with FrontDoors(tmp_path) as doors:
        association, statuses = doors.associate(CT), []
        association.bind(evt.EVT_DIMSE_RECV, lambda event: statuses.append(event.message.command_set.Status))
        for count, division in enumerate(divisions, 1):
            association.dul.socket.send(division)
            until(lambda count=count: len(statuses) == count, "the answer")
        association.dul.socket.send(pdu(b"\3" + command, b"\0" + data[:10], b"\3" + command))
        until(lambda: association.is_aborted, "the listener to abort")
        assert (statuses, len(stored(doors, image))) == ([0, 0, 0], 1)


@pytest.mark.parametrize("fault", ["unknown PDU", "empty fragment", "overlong fragment", "hangs up", "releases"])
def test_a_sender_that_breaks_off_an_image_stores_nothing_and_frees_its_place(tmp_path, fault):
    command, data = fragments_of(*slices(1))
    ending = {
        "unknown PDU": struct.pack(">BxI", 99, 2**31),
        "empty fragment": pdu(b""),
        "overlong fragment": struct.pack(">BxIIBB", 4, 6, 100, 1, 2),
        "hangs up": pdu(b"\2" + data[-100:])[:-1],
        "releases": b"",
    }[fault]
    with FrontDoors(tmp_path) as doors:
        association = doors.associate(CT)
        association.dul.socket.send(pdu(b"\3" + command, b"\0" + data[:-100]) + ending)
        if fault == "hangs up":
            association.dul.socket.socket.shutdown(socket.SHUT_WR)
        elif fault == "releases":
            association.release()
        until(lambda: not doors.listener.active_associations, "the association to end", 30)
        assert association.is_released is (fault == "releases")
        assert not (tmp_path / "objects").exists()


@pytest.mark.parametrize("second_commit_fails", [False, True])
def test_images_share_a_commit_and_none_is_acknowledged_before_it(tmp_path, monkeypatch, second_commit_fails):
    scan = slices(6)
    first, *rest = headers(scan)
    groups, may_commit, record_more = [], threading.Event(), arrivals.record_more

    def slow_commit(database, images):
        groups.append(len(images))
        assert may_commit.wait(60)
        if second_commit_fails and len(groups) == 2:
            raise UnavailableError
        return record_more(database, images)

    monkeypatch.setattr(arrivals, "record_more", slow_commit)
    with FrontDoors(tmp_path) as doors, ThreadPoolExecutor(5) as pool:
        arrivals.record_transferred(doors.database, [first], "transfer")
        commits = GroupCommit(doors.database)
        answers = [pool.submit(commits.record_another, rest[0])]
        until(lambda: groups, "the first commit to begin")
        answers += [pool.submit(commits.record_another, image) for image in rest[1:]]
        until(lambda: len(commits._waiting) == 4, "the others to wait")
        assert not any(answer.done() for answer in answers)
        may_commit.set()
        acknowledged = sum(not answer.exception() and answer.result() for answer in answers)
        assert (groups, acknowledged) == ([1, 4], 1 if second_commit_fails else 5)
        assert len(stored(doors, scan[0])) == 1 + acknowledged


def test_an_image_that_the_database_refuses_fails_no_other_of_its_group(tmp_path):
    scan = slices(4)
    images = headers(scan)
    refuse = f"WHEN NEW.digest = '{images[2].digest}' BEGIN SELECT RAISE(ABORT, 'refused'); END"
    with FrontDoors(tmp_path) as doors, ThreadPoolExecutor(3) as pool:
        with doors.database.writing() as connection:
            connection.exec_driver_sql(f"CREATE TRIGGER refuse BEFORE INSERT ON images {refuse}")
        commits, answers = GroupCommit(doors.database), []
        transfer = Transfer(doors.database, doors.store, 0, commits)
        transfer.add(images[0], b"")
        transfer._renewed = transfer._renewed[0], math.inf
        with commits._committing:
            for image in images[1:]:
                answers.append(pool.submit(transfer.add, image, b""))
                until(lambda: len(commits._waiting) == len(answers), "the image to wait")
        assert [bool(answer.exception()) for answer in answers] == [False, True, False]
        assert len(stored(doors, scan[0])) == 3


def test_two_processes_share_the_senders_of_one_study_and_end_together(tmp_path):
    scan = slices(8)
    with FrontDoors(tmp_path) as doors:
        port = doors.settings.dicom_port
        doors.listener = type("Elsewhere", (), {"server_address": ("127.0.0.1", port)})
        settings = {"DATA_DIR": tmp_path, "DICOM_PORT": port, "LISTENERS": 2, "QUIET_S": 0}
        environment = os.environ | {f"READROOM_{name}": str(value) for name, value in settings.items()}
        parent = subprocess.Popen([sys.executable, "-uc", LISTENER], env=environment, stdout=subprocess.PIPE)
        doors.callback(parent.kill)
        parent.stdout.readline()
        [fork] = psutil.Process(parent.pid).children()
        associations = [doors.associate(CT) for _ in scan]
        assert 1 < len(fork.net_connections()) <= len(scan)  # with the port itself
        assert [each.send_c_store(image).Status for each, image in zip(associations, scan, strict=True)] == [0] * 8
        for association in associations:
            association.release()
        [case] = until(doors.chosen, "the study to fall quiet")
        assert (case.revision, len(case.selection.images)) == (1, 8)
        fork.send_signal(signal.SIGKILL)
        parent.wait(60)  # so that its supervisor starts them all again
        assert not is_listening(port)
