"""Leases, attempts and the schema, on SQLite and PostgreSQL."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from services.runtime.handlers import Stages
from services.segmentation import head_ct as segmentation
from shared.cases import arrivals, jobs, tables
from shared.cases.database import Database
from shared.cases.listing import list_cases
from shared.errors import UnavailableError
from shared.objects import open_store
from shared.queue.leases import run_job
from shared.settings import Settings
from shared.stages import STAGES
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
        for job in jobs.due(database, list(STAGES), woken_before=0):
            run_job(database, job.stage, job.subject, handlers[job.stage], 60)
        return [case for case in list_cases(database) if case.report]

    [case] = until(work, "the case to fail")
    assert (len(calls), case.state, case.report["outcome"]) == (5, "failed", "not_analysed")
    assert "overview.dcm" in case.files
    assert not list(tmp_path.glob("work/*/*"))
    assert "Phantom" not in "".join(capsys.readouterr())
