"""Leases, attempts and the schema, on SQLite and PostgreSQL."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from services.runtime.handlers import Stages
from services.segmentation import head_ct as segmentation
from shared.cases import arrivals, jobs, queues, tables
from shared.cases.database import Database
from shared.cases.listing import list_cases
from shared.errors import UnavailableError
from shared.objects import open_store
from shared.queue.leases import run_job
from shared.settings import Settings
from shared.stages import STAGES
from tests.support.due_jobs import due_jobs
from tests.support.scans import encoded, head, headers
from tests.support.servers import Postgres
from tests.support.waiting import until


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def database(request, tmp_path_factory):
    with Postgres() as server:
        sqlite = f"sqlite:///{tmp_path_factory.mktemp('database')}/cases.db"
        database = Database(sqlite if request.param == "sqlite" else server.start().url)
        database.migrate()
        yield database
        database.close()


@pytest.fixture
def subject(database):
    subject = uuid.uuid4().hex
    with database.writing() as connection:
        jobs.schedule(connection, "test", subject)
    return subject


def test_the_migrations_build_the_schema(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_one_of_many_claims_wins(database, subject):
    with ThreadPoolExecutor(8) as pool:
        claims = pool.map(lambda _: jobs.claim(database, "test", subject, 60), range(8))
    assert [job.attempts for job in claims if job] == [1]


@pytest.fixture
def messages(database):
    """The stages that a worker would send messages to."""
    sent = []
    database.after_commit = sent.extend
    yield sent
    database.after_commit = None
    with database.writing() as connection:
        connection.execute(tables.jobs.delete())


def test_a_message_follows_the_commit_of_a_job_that_is_due(database, messages):
    with suppress(ZeroDivisionError), database.writing() as connection:
        jobs.schedule(connection, "clustering", "rolled back")
        raise ZeroDivisionError
    with database.writing() as connection:
        jobs.schedule(connection, "clustering", "now")
        jobs.schedule(connection, "clustering", "later", due_at=time.time() + 600)
        assert messages == []
    assert messages == ["clustering"]
    assert jobs.mark_woken(database, "clustering") == 0
    [backlog] = [backlog for backlog in jobs.backlogs(database) if backlog.stage == "clustering"]
    assert backlog.first_woken_at <= time.time() < backlog.first_due_at
    jobs.forget_messages(database, "clustering", sent_before=time.time())
    assert jobs.claim_next(database, ["clustering"], 60) is None
    assert jobs.mark_woken(database, "clustering") == 1
    assert jobs.claim_next(database, ["clustering"], 60).subject == "now"


def test_a_message_is_not_wasted_on_a_host_whose_clock_is_behind(database, messages, monkeypatch):
    with database.writing() as connection:
        jobs.schedule(connection, "clustering", "from a host that is ahead")
    behind = time.time() - 1
    monkeypatch.setattr(time, "time", lambda: behind)
    assert jobs.claim_next(database, ["clustering"], 60)


def test_a_lease_that_is_renewed_late_is_not_taken_by_the_sweepers_message(database, messages):
    with database.writing() as connection:
        jobs.schedule(connection, "clustering", "slow")
    job = jobs.claim_next(database, ["clustering"], 0)
    assert jobs.mark_woken(database, "clustering") == 1
    jobs.renew(database, job, 60)
    assert jobs.claim_next(database, ["clustering"], 60) is None


@settings(derandomize=True, max_examples=8, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(STAGES[:4]), st.integers(0, 2)), max_size=8))
def test_claims_go_by_priority_then_the_later_stage_then_age(database, messages, queued):
    with database.writing() as connection:
        for age, (stage, priority) in enumerate(queued):
            jobs.schedule(connection, stage, str(age), due_at=1 + age, priority=priority)
    claimed = list(iter(lambda: jobs.claim_next(database, list(STAGES), 60), None))
    in_turn = sorted(range(len(queued)), key=lambda age: (queued[age][1], -STAGES.index(queued[age][0]), age))
    assert [int(job.subject) for job in claimed] == in_turn


@pytest.mark.parametrize("stages", [["clustering"], list(STAGES)])
def test_workers_that_claim_at_once_each_get_a_job_but_none_of_a_paused_stage(database, messages, stages):
    with database.writing() as connection:
        for number in range(24):
            jobs.schedule(connection, "clustering", str(number))
    with ThreadPoolExecutor(8) as pool:
        assert len({job.subject for job in pool.map(lambda _: jobs.claim_next(database, stages, 60), range(23))}) == 23
    with database.writing() as connection:
        connection.execute(tables.stages.update().values(paused=True))
    assert jobs.claim_next(database, stages, 60) is None
    for stage in queues.QUEUES:
        queues.resume(database, stage)


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_no_worker_waits_for_anothers_commit(database, messages):
    with database.writing() as connection:
        for subject in ("first", "second"):
            jobs.schedule(connection, "classification", subject)
    done = queues.queues(database)[4].done
    with ThreadPoolExecutor(1) as other, database.writing() as slow:
        slow.execute(tables.jobs.select().where(tables.jobs.c.subject == "first").with_for_update())
        jobs.count(slow, "classification", "done")

        def do_one():
            with jobs.finishing(database, job := jobs.claim_next(database, ["classification"], 60)):
                return job.subject

        assert other.submit(do_one).result(30) == "second"
    assert queues.queues(database)[4].done == done + 2
    queues.take_sample(database)  # which adds the counts up
    assert queues.queues(database)[4].done == done + 2


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_connection_that_the_server_closed_is_replaced_unnoticed(database):
    with database.reading() as survivor:
        with database.reading() as idle:
            process = idle.scalar(select(func.pg_backend_pid()))
        assert survivor.scalar(select(func.pg_terminate_backend(process, 30_000)))
    for _ in range(6):  # the pool takes its connections in turn
        database.ping()


def test_a_worker_whose_lease_ran_out_cannot_record_its_result(database, subject):
    stalled = jobs.claim(database, "test", subject, 0)
    successor = until(lambda: jobs.claim(database, "test", subject, 60), "the lease to run out")
    with pytest.raises(jobs.LeaseLostError), jobs.finishing(database, stalled):
        pass
    with jobs.finishing(database, successor):
        assert successor.attempts == 2
    assert jobs.claim(database, "test", subject, 60) is None


def test_waiting_for_a_store_costs_no_attempt(database, subject):
    def store_is_down(job):
        raise UnavailableError

    run_job(database, "test", subject, store_is_down, 60)
    assert until(lambda: jobs.claim(database, "test", subject, 60), "the retry").attempts == 1


def test_a_stage_that_always_fails_ends_as_not_analysed_after_five_attempts(database, tmp_path, monkeypatch, capsys):
    calls = []

    def broken(volume):
        calls.append(volume)
        raise ValueError("Phantom^Head")

    monkeypatch.setattr(segmentation, "find_anatomy", broken)
    store, scan = open_store(str(tmp_path)), head()[14:16]
    for image, dataset in zip(headers(scan), scan, strict=True):
        arrivals.store_original(store, image, encoded(dataset))
    arrivals.record_upload(database, headers(scan))
    handlers = {stage: Stages(Settings(), database, store).handler(stage) for stage in STAGES}

    def work():
        with database.writing() as connection:
            connection.execute(tables.jobs.update().values(due_at=0))  # skips the pauses
        for job in due_jobs(database, list(STAGES)):
            run_job(database, job.stage, job.subject, handlers[job.stage], 60)
        return [case for case in list_cases(database) if case.report]

    [case] = until(work, "the case to fail")
    assert (len(calls), case.state, case.report["outcome"]) == (5, "failed", "not_analysed")
    assert "overview.dcm" in case.files
    assert not list(tmp_path.glob("work/*/*"))
    assert "Phantom" not in "".join(capsys.readouterr())
