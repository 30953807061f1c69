"""No back-fill or undelivered upload keeps a live bleed from the pager, whichever comes first."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from shared.cases import actions, arrivals, backfills, priority, tables
from shared.cases.transfers import Transfer
from shared.intake.headers import identify
from tests.support.tiny import ENCODINGS, TinySite, tiny_scan

RECENT = {"StudyDate": f"{datetime.now(UTC) - timedelta(days=5):%Y%m%d}", "PatientID": "1"}
OLD = RECENT | {"StudyDate": "20010101"}
COPIES = {"the same bytes": {}, "another encoding": {"encoding": ENCODINGS[1]}, "a correction": {"PatientID": "2"}}


@pytest.fixture
def tiny(tmp_path):
    with TinySite(tmp_path) as site:
        yield site


def transfer(tiny, files, **header):
    sending = Transfer(tiny.database, tiny.store, 0)
    for data in files:
        sending.add(identify("sent", data).replace(**header), data)
    sending.end()


def back_fill(tiny, files):
    transfer(tiny, files, delivery_scope="no_alerts", urgency="bulk")


def upload_undelivered(tiny, files):
    tiny.upload(files, delivery_scope="none")


def kinds(tiny):
    return [alert["kind"] for alert in tiny.finish().alerts]


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("send_quietly", [back_fill, upload_undelivered])
def test_a_quiet_copy_takes_neither_the_scope_nor_the_urgency_of_an_unread_live_study(tiny, send_quietly, copy):
    transfer(tiny, tiny_scan(9, **OLD), urgency="urgent")
    send_quietly(tiny, tiny_scan(9, **OLD | COPIES[copy]))
    assert kinds(tiny) == ["suspicion"]


@pytest.mark.parametrize("copy", COPIES)
def test_a_live_copy_of_a_back_filled_study_pages(tiny, copy):
    back_fill(tiny, tiny_scan(9, **RECENT))
    assert kinds(tiny) == []
    assert kinds(tiny.push(tiny_scan(9, **RECENT | COPIES[copy]))) == ["suspicion"]


@pytest.mark.parametrize("ending", ["cancelled", "being cancelled", "failed"])
def test_a_live_study_is_read_though_its_back_fills_read_was_stopped(tiny, ending):
    back_fill(tiny, tiny_scan(9, **RECENT))
    tiny.work(["ingestion"])
    if ending == "failed":
        tiny.exhaust("preprocessing")
    else:
        actions.cancel(tiny.database, tiny.cases[0].id)
    if ending != "being cancelled":
        assert kinds(tiny) == []
    assert kinds(tiny.push(tiny_scan(9, **RECENT))) == ["suspicion"]


def test_a_live_study_that_may_page_does_not_wait_behind_the_back_fill(tiny):
    back_fill(tiny, tiny_scan(9, **RECENT))
    tiny.work(["ingestion"]).push(tiny_scan(9, **RECENT)).work(["ingestion"])
    with tiny.database.reading() as connection:
        assert connection.scalar(select(tables.jobs.c.priority)) < priority.BACKFILL_OFFSET


def test_an_old_study_that_a_back_fill_still_expects_can_be_sent_as_urgent_or_uploaded(tiny):
    for study in (1, 2, 3):
        backfills.expect(tiny.database, arrivals.study_id_for(f"1.2.{study}"), "none", takes_unmarked=True)
    transfer(tiny, tiny_scan(9, study=1, **OLD))
    transfer(tiny, tiny_scan(9, study=2, **OLD), urgency="urgent")
    tiny.upload(tiny_scan(9, study=3, **OLD))
    assert kinds(tiny) == ["suspicion"]
    assert [case.delivery_scope for case in tiny.cases] == ["none", "all", "all"]
