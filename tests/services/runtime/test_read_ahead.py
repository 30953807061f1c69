"""The quiet time is used for reading, and changes no result."""

import threading
import time

import pytest

from services.runtime.handlers import Stages
from services.runtime.read_ahead import ReadAhead
from services.segmentation import head_ct as segmentation
from shared.cases import queues
from shared.cases.listing import list_cases
from shared.cases.transfers import Transfer
from shared.intake.headers import identify
from shared.stages import STAGES
from tests.support.front_doors import FrontDoors
from tests.support.scans import encoded, head

QUIET_S = 15
SCAN = [(identify(image.SOPInstanceUID, data := encoded(image)), data) for image in head()[16:21]]


class Site(FrontDoors):
    def __init__(self, folder, monkeypatch, quiet_s=QUIET_S):
        super().__init__(folder, quiet_s=quiet_s)
        self.monkeypatch, self.segmented = monkeypatch, []
        self.ahead = ReadAhead(self.settings, self.database, self.store)
        stages = Stages(self.settings, self.database, self.store, self.ahead)
        self._handlers = dict.fromkeys(STAGES[1:], stages._work)
        run = segmentation.run

        def counted(volume, models):
            self.segmented.append(len(volume.hu))
            return run(volume, models)

        monkeypatch.setattr(segmentation, "run", counted)

    def send(self, images, *, end=True):
        transfer = Transfer(self.database, self.store, QUIET_S)
        for image, data in images:
            transfer.add(image, data)
        if end:
            transfer.end()
        for _ in range(3):
            self.ahead.use_quiet_time()

    def report(self):
        now = time.time
        self.monkeypatch.setattr(time, "time", lambda: now() + 2 * QUIET_S)
        self.work()
        [case] = list_cases(self.database)
        return case.report


@pytest.fixture
def site(tmp_path, monkeypatch):
    with Site(tmp_path, monkeypatch) as site:
        yield site


def test_a_quiet_study_is_segmented_once_and_has_no_result_before_its_time(site):
    site.send(SCAN)
    assert site.segmented == [5]
    assert site.work() == 0
    assert [case.report for case in list_cases(site.database)] == [None]
    assert not site.store.folders_under("work")
    report = site.report()
    assert (report["outcome"], report["revision"], site.segmented) == ("suspected", 1, [5])


def test_an_early_read_of_fewer_images_is_not_used(site):
    site.send(SCAN[:3])
    site.send(SCAN[3:], end=False)
    assert site.segmented == [3]  # the second transfer is still open
    report = site.report()
    assert (report["source"]["images"], report["revision"], site.segmented) == (5, 1, [3, 5])


def test_nothing_is_read_ahead_while_a_stage_is_paused(site):
    queues.pause(site.database, "segmentation")
    site.send(SCAN)
    assert site.segmented == []


def test_a_study_that_may_have_killed_the_last_worker_waits_for_its_job(site):
    """Only jobs count attempts, so reading it ahead again would kill worker after worker."""
    site.send(SCAN)
    restarted = ReadAhead(site.settings, site.database, site.store)
    for _ in range(3):
        restarted.use_quiet_time()
    assert site.segmented == [5]


def test_an_open_transfer_is_not_read_ahead_however_long_the_quiet_time(tmp_path, monkeypatch):
    with Site(tmp_path, monkeypatch, quiet_s=60) as site:
        site.ahead._started_at = 0
        site.send(SCAN, end=False)
        assert site.segmented == []


def test_stopping_waits_for_the_read_in_progress(site, monkeypatch):
    has_begun, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr(site.ahead, "use_quiet_time", lambda: (has_begun.set(), may_end.wait(60)))
    site.ahead.start()
    assert has_begun.wait(60)
    threading.Timer(0.05, may_end.set).start()
    site.ahead.stop()
    assert may_end.is_set()
