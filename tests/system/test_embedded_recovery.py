"""What `readroom serve` has acknowledged survives whatever happens next."""

import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import psutil
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian
from pynetdicom import AE

from tests.support.readroom import Readroom
from tests.support.scans import head
from tests.support.servers import Pacs
from tests.support.waiting import is_listening, until


def worker_of(readroom):
    return next(pid for pid in readroom.children() if "onnxruntime" in Path(f"/proc/{pid}/maps").read_text())


@contextmanager
def open_association(readroom):
    sender = AE()
    sender.add_requested_context(CTImageStorage, ExplicitVRLittleEndian)
    association = sender.associate("127.0.0.1", readroom.dicom_port, ae_title="READROOM")
    yield association
    association.release()


@contextmanager
def no_room(readroom):
    """No file can be written, the log and the database included. A really full disk needs root."""
    pids = [child.pid for child in psutil.Process(readroom.process.pid).children(recursive=True)]
    for pid in pids:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    yield
    for pid in pids:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


def test_kills_an_absent_pacs_and_a_broken_store_lose_nothing():
    first, second = head(), head(None)
    with Pacs() as pacs, Readroom("serve", send_to=pacs.address, api_token="", quiet_s=0.3, lease_s=3) as readroom:
        readroom.start()
        token_file = readroom.folder / "readroom-data/api-token"
        headers = {"Authorization": f"Bearer {token_file.read_text().strip()}"}
        assert token_file.stat().st_mode & 0o077 == 0

        def states():
            return [case["state"] for case in readroom.http("GET", "/api/v1/cases", headers=headers).json()["cases"]]

        objects = readroom.folder / "readroom-data/objects"
        objects.touch()  # a file where the folder should be: nothing can be stored
        assert readroom.push(first[:1]) != 0
        assert states() == []
        objects.unlink()

        assert readroom.push(first) == 0
        until(lambda: states() != ["receiving"], "work to start")
        readroom.stop(signal.SIGKILL)
        until(lambda: not is_listening(readroom.port) and not is_listening(readroom.dicom_port), "the ports")

        readroom.start()
        with no_room(readroom):
            assert readroom.push(second[:1]) != 0
        os.kill(worker_of(readroom), signal.SIGSEGV)
        assert readroom.push(second) == 0  # the listener has not noticed
        until(lambda: states() == ["done", "done"], "both cases")

        pacs.start()
        assert "suspected" in pacs.await_results(first[0].StudyInstanceUID)[0].SeriesDescription
        assert "nothing detected" in pacs.await_results(second[0].StudyInstanceUID)[0].SeriesDescription

        with open_association(readroom) as association:  # stopping lets it end
            readroom.process.terminate()
            until(lambda: not is_listening(readroom.dicom_port), "the listener to close its port")
            assert association.send_c_store(head()[0]).Status == 0
        assert readroom.process.wait(60) == 0
