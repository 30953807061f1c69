"""Turns, pauses, an operator's actions and deletion, on SQLite and PostgreSQL."""

import os
import time
from datetime import UTC, datetime, timedelta

import pytest
from pydicom import Dataset
from pydicom.uid import DigitalXRayImageStorageForPresentation
from sqlalchemy import func, select

from shared.accounts.audit import AuditEvent, list_entries
from shared.cases import actions, deletion, jobs, queues, tables
from shared.cases.deletion_plan import OfCase
from shared.cases.listing import list_cases
from shared.cases.marks import add_mark, list_marks
from shared.cases.status import status
from shared.cases.transfers import Transfer
from shared.destinations import DicomDestination
from shared.errors import InputError, UnavailableError
from shared.records.identity import Identity
from shared.records.marks import Example, Mark, is_held_out
from shared.stages import STAGES
from tests.support.due_jobs import due_jobs
from tests.support.results import Site
from tests.support.scans import another_series, encoded, head, headers

EVENT = AuditEvent(who="someone", via="command", action="Delete")
DX = DigitalXRayImageStorageForPresentation
TODAY = datetime.now(UTC).strftime("%Y%m%d")
LAST_MONTH = (datetime.now(UTC) - timedelta(days=30)).strftime("%Y%m%d")


@pytest.fixture
def site(tmp_path, new_database):
    site = Site(tmp_path, DicomDestination(name="pacs", address="PACS@127.0.0.1:9"), database_url=new_database())
    yield site  # its senders are never run
    site.database.close()


def scan(**tags):
    return another_series(head(heights_mm=(5, 10)), **tags)


def cancelled(site, **tags):
    """A finished case that costs no network's time."""
    case_id = site.read(scan(**tags), ["ingestion"]).id
    actions.cancel(site.database, case_id)
    site.work(["reporting"])
    return case_id


def change(site, statement):
    with site.database.writing() as connection:
        connection.execute(statement)


def rows_in(site, table):
    with site.database.reading() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def objects_in(site):
    return [path for path in (site.settings.data_dir / "objects").rglob("*") if path.is_file()]


def in_an_order(priority):
    order = Dataset()
    order.RequestedProcedurePriority = priority
    return [order]


@pytest.mark.parametrize(
    ("tags", "urgency"),
    [
        ({}, "routine"),
        ({"StudyDate": TODAY, "RequestedProcedurePriority": "ROUTINE"}, "routine"),
        ({"StudyDate": TODAY, "RequestedProcedurePriority": "STAT"}, "urgent"),
        ({"RequestAttributesSequence": in_an_order("HIGH")}, "urgent"),
        ({"StudyDate": LAST_MONTH, "RequestedProcedurePriority": "STAT"}, "bulk"),
    ],
)
def test_urgency_comes_from_the_tags_and_the_date(tags, urgency):
    assert headers(scan(**tags))[0].urgency == urgency


def test_head_cts_go_first_by_urgency_and_a_begun_case_before_the_next(site):
    kinds = {
        "dental": scan(SOPClassUID=DX, Modality="PX", BodyPartExamined="JAW", ReportingPriority="HIGH")[:1],
        "bulk": scan(StudyDate=LAST_MONTH),
        "begun": scan(),
        "urgent": scan(ReportingPriority="HIGH"),
    }
    names = {f"{site.read(images, ['ingestion']).id}-1": name for name, images in kinds.items()}
    site.read(scan(), [])

    def order():
        return [names.get(job.subject, "new") for job in due_jobs(site.database, list(STAGES))]

    assert order() == ["urgent", "begun", "new", "bulk", "dental"]
    actions.force(site.database, next(key for key, name in names.items() if name == "bulk").removesuffix("-1"))
    assert order() == ["bulk", "urgent", "begun", "new", "dental"]


def test_a_paused_stage_shows_its_backlog_and_gives_no_job(site):
    site.read(scan(), ["ingestion"])
    queues.pause(site.database, "preprocessing")
    queues.check_in(site.database, "one", ["preprocessing"])
    queues.take_sample(site.database)
    ingestion, preprocessing, *_ = queues.queues(site.database)
    assert (ingestion.done, ingestion.depth, ingestion.workers) == (1, 0, 0)
    assert (preprocessing.paused, preprocessing.depth, preprocessing.workers) == (True, 1, 1)
    assert due_jobs(site.database, list(STAGES)) == []

    queues.resume(site.database, "preprocessing")
    [job] = due_jobs(site.database, list(STAGES))
    jobs.claim(site.database, job.stage, job.subject, 0)  # by a worker that dies
    jobs.claim(site.database, job.stage, job.subject, 60)
    change(site, tables.queue_samples.update().values(at=tables.queue_samples.c.at - 60))
    queues.take_sample(site.database)
    preprocessing = queues.queues(site.database)[1]
    assert (preprocessing.depth, preprocessing.running, preprocessing.recent_failures) == (0, 1, 1)
    assert [sample.failures for sample in queues.history(site.database)["preprocessing"]] == [1]
    with pytest.raises(InputError, match="no such stage"):
        queues.pause(site.database, "everything")


@pytest.mark.parametrize("stages", [[], ["ingestion"]])
def test_a_cancelled_case_is_not_analysed_and_can_be_retried(site, stages):
    case_id = site.read(scan(), stages).id
    with pytest.raises(InputError, match="Only a failed or cancelled"):
        actions.retry(site.database, case_id)
    actions.cancel(site.database, case_id)
    case = site.work(STAGES)
    assert (case.state, case.report["outcome"]) == ("cancelled", "not_analysed")
    assert status(site.database, site.settings).outcomes == {"not_analysed": 1}
    with pytest.raises(InputError, match="finished"):
        actions.cancel(site.database, case_id)

    actions.retry(site.database, case_id)
    case = site.work(STAGES)
    assert (case.id, case.state, case.report["outcome"]) == (case_id, "done", "suspected")
    assert (case.report["revision"], case.report["replaces"]) == (2, 1)


def test_cancelling_takes_the_job_from_its_worker(site):
    case_id = site.read(scan(), ["ingestion"]).id
    job = jobs.claim(site.database, "preprocessing", f"{case_id}-1", 60)
    actions.cancel(site.database, case_id)
    with pytest.raises(jobs.LeaseLostError), jobs.finishing(site.database, job):
        pass
    assert site.work(STAGES).report["reason"]["code"] == "cancelled"


def open_transfer(site):
    transfer, images = Transfer(site.database, site.store, quiet_s=0), scan()
    for image, dataset in zip(headers(images), images, strict=True):
        transfer.add(image, encoded(dataset))
    return transfer


def test_the_end_of_a_transfer_revives_no_cancelled_or_deleted_study(site):
    transfer = open_transfer(site)
    actions.cancel(site.database, site.case.id)
    transfer.end()
    assert site.work(STAGES).state == "cancelled"

    transfer = open_transfer(site)
    deletion.delete(site.database, site.store, Identity(patient_id="PHANTOM"), EVENT)
    transfer.end()
    assert rows_in(site, tables.jobs) == 0


def test_force_reads_an_open_transfer_now_and_a_finished_case_again(site):
    open_transfer(site)
    assert site.work(STAGES).state == "receiving"
    for revision in (1, 2):
        actions.force(site.database, site.case.id)
        site.work(["ingestion"])
        with site.database.reading() as connection:
            assert connection.scalar(select(func.min(tables.jobs.c.priority))) == 0
        assert site.work(STAGES).report["revision"] == revision


def test_a_patient_is_deleted_whole_and_their_marks_lose_the_link(site):
    finished = cancelled(site, PatientID="ZELDA77", PatientName="Quixote^Zelda")
    unfinished = site.read(scan(PatientID="ZELDA77", PatientName="QUIXOTE^ZELDA"), ["ingestion", "preprocessing"]).id
    example = Example(patient="a hash of ZELDA77", label=None, descriptors={"hu": 60})
    about = {"id": "m", "case_id": finished, "at": "", "exam": "head_ct", "models": {}}
    add_mark(site.database, Mark(action="reject", by="Dr A", finding=0, examples=[example], **about))
    kept = site.read(scan(), []).id

    deleted = deletion.delete(site.database, site.store, Identity(patient_id="ZELDA77"), EVENT)
    assert set(deleted.case_ids) == {finished, unfinished}
    assert [case.id for case in list_cases(site.database)] == [kept]
    assert (len(objects_in(site)), rows_in(site, tables.jobs), rows_in(site, tables.deliveries)) == (2, 1, 0)
    assert not [path for path in site.settings.data_dir.rglob("*") if path.is_file() and b"ZELDA" in path.read_bytes()]
    [mark] = list_marks(site.database)
    assert (mark.case_id, mark.examples[0].descriptors) == ("", example.descriptors)
    assert is_held_out(mark.examples[0].patient) == is_held_out(example.patient)
    with pytest.raises(InputError, match="No study"):
        deletion.delete(site.database, site.store, Identity(patient_id="ZELDA77"), EVENT)


def test_a_worker_leaves_nothing_of_a_patient_who_was_deleted_meanwhile(site, monkeypatch):
    case_id, put = site.read(scan(), ["ingestion"]).id, site.store.put

    def delete_then_put(key, data):
        deletion.delete(site.database, site.store, OfCase(case_id), EVENT)
        put(key, data)

    monkeypatch.setattr(site.store, "put", delete_then_put)
    with pytest.raises(IndexError):  # there is no case to return
        site.work(["preprocessing"])
    assert objects_in(site) == []


def test_expiry_spares_unfinished_undelivered_and_recent_work(site):
    delivered = site.read(scan()).id
    change(site, tables.deliveries.update().values(state="sent"))
    change(site, tables.jobs.delete())
    spared = {site.read(scan()).id, site.read(scan(), ["ingestion"]).id, site.read(scan(), []).id}
    assert deletion.delete_expired(site.database, site.store, 7, EVENT).studies == 0

    long_ago = time.time() - 8 * deletion.DAY_S
    site.store.put("images/orphan/old", b"")
    for path in objects_in(site):
        os.utime(path, (long_ago, long_ago))
    site.store.put("images/arriving/new", b"")
    site.store.put(f"results/{delivered}-1/report.pdf", b"first asked for today")
    for column in (tables.studies.c.last_image_at, tables.revisions.c.changed_at, tables.deliveries.c.changed_at):
        change(site, column.table.update().values({column: long_ago}))

    of_delivered = tables.deliveries.update().where(tables.deliveries.c.revision_id == f"{delivered}-1")
    change(site, of_delivered.values(state="refused", output="pdf"))  # all that its destination is sent
    assert deletion.delete_expired(site.database, site.store, 7, EVENT).studies == 0
    change(site, of_delivered.values(state="sent"))

    assert deletion.delete_expired(site.database, site.store, 7, EVENT).case_ids == [delivered]
    assert {case.id for case in list_cases(site.database)} == spared
    assert len(site.store.folders_under("images")) == len(spared) + 1
    assert "arriving" in site.store.folders_under("images")
    assert f"{delivered}-1" not in site.store.folders_under("results")


@pytest.mark.parametrize("how", ["expired", "on request"])
def test_a_deletion_that_breaks_off_has_audited_every_case_that_is_gone(site, monkeypatch, how):
    case_ids = {cancelled(site), cancelled(site)}
    for table in (tables.deliveries, tables.jobs):
        change(site, table.delete())

    def fail_once_a_case_is_gone(*_, **__):
        if rows_in(site, tables.cases) < len(case_ids):
            raise UnavailableError

    monkeypatch.setattr(site.store, "delete_under", fail_once_a_case_is_gone)
    delete, which = (
        (deletion.delete_expired, 0) if how == "expired" else (deletion.delete, Identity(patient_id="PHANTOM"))
    )
    with pytest.raises(UnavailableError):
        delete(site.database, site.store, which, EVENT)
    gone = case_ids - {case.id for case in list_cases(site.database)}
    assert len(gone) == (1 if how == "expired" else 2)
    assert sorted(entry.subject for entry in list_entries(site.database, limit=9)) == sorted(gone)
