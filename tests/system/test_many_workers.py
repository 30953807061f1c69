"""Several real workers, whose stages do nothing, on Redis and on PostgreSQL behind PgBouncer."""

import threading
import time
import uuid

import pytest
import redis

from shared.cases import jobs, queues
from shared.cases.database import Database
from shared.errors import MisconfiguredError, UnavailableError
from shared.queue.broker import Broker
from shared.queue.election import Election
from shared.queue.loops import Loops
from shared.queue.worker import Worker
from shared.settings import Settings
from shared.stages import STAGES
from tests.support import pgbouncer
from tests.support.servers import Postgres, Redis
from tests.support.sleeping_workers import SleepingWorkers
from tests.support.waiting import free_port, until


@pytest.fixture(scope="module")
def broker():
    with Redis() as server:
        yield server.start()


@pytest.fixture(scope="module")
def pooler():
    with Postgres() as postgres, pgbouncer.PgBouncer(postgres.start(), pool_size=3) as server:
        yield server.start()


@pytest.fixture
def database(pooler):
    database = Database(pooler.url)
    database.migrate()
    yield database
    database.close()


@pytest.fixture
def workers(broker, pooler, database, tmp_path):
    pacs = f"PACS@127.0.0.1:{free_port()}"
    settings = Settings(data_dir=tmp_path, broker_url=broker.url, database_url=pooler.url, send_to=[pacs], lease_s=2)
    redis.Redis.from_url(broker.url).flushall()
    with SleepingWorkers(settings, sleep_s=0) as workers:
        yield workers


def give(database, cases):
    """Returns a function that waits until they have left the last stage."""
    expected = queues.queues(database)[len(STAGES) - 1].done + cases
    with database.writing() as connection:
        for _ in range(cases):
            jobs.schedule(connection, STAGES[0], uuid.uuid4().hex)
    return lambda: until(lambda: queues.queues(database)[len(STAGES) - 1].done == expected, "the cases", 60)


@pgbouncer.needed
def test_each_job_is_done_once_and_idle_workers_leave_the_database_alone(workers, database, pooler):
    workers.add(1, ["ingestion"])
    workers.add(5)
    until(lambda: queues.queues(database)[0].workers == 6, "the workers")
    before = queues.queues(database)
    give(database, 30)()
    after = queues.queues(database)
    assert [(new.done - old.done, new.failed - old.failed) for old, new in zip(before, after, strict=True)] == [
        *[(30, 0)] * len(STAGES),
        (0, 0),
    ]
    assert workers.log_file.read_text() == ""

    queries, started = pooler.queries, time.monotonic()
    time.sleep(1)
    # One sweeper makes ten a second. A heartbeat of each worker and a sample may fall within the time too.
    assert pooler.queries - queries <= 10 * (time.monotonic() - started) + 6 + 13


@pgbouncer.needed
def test_work_goes_on_after_the_sweeper_is_killed_and_after_redis_is_wiped(workers, database, broker):
    client = redis.Redis.from_url(broker.url)
    [sweeper] = workers.add(1, ["ingestion"])
    await_cases = give(database, 3)
    until(lambda: client.llen("preprocessing") == 3, "the messages that nobody takes yet")
    client.delete("preprocessing")  # the rest is wiped below, but the sweeper is to die in office
    sweeper.kill()
    workers.add(2, STAGES[:-1])
    until(lambda: client.llen("reporting") == 3, "another sweeper to send the lost messages")
    client.flushall()
    workers.add(1, ["reporting"])
    await_cases()


@pgbouncer.needed
def test_a_database_that_the_pooler_lacks_is_explained(pooler):
    with pytest.raises(MisconfiguredError, match="PgBouncer has no such database"):
        Database(pooler.url + "-misspelt").ping()


def test_only_the_leader_does_a_chore_until_it_resigns(broker):
    first, second = (Election(Broker(Settings(broker_url=broker.url)), "chore", term_s=600) for _ in range(2))
    done_by, loops = [], Loops()
    for election in (first, second, first):
        election.campaign()
    loops.repeat_as_leader(second, lambda: done_by.append("second"), 0.01)
    loops.repeat_as_leader(first, lambda: done_by.append("first"), 0.01)
    until(lambda: len(done_by) > 2, "the chore")
    assert set(done_by) == {"first"}
    first.resign()
    for election in (second, first):
        election.campaign()
    until(lambda: done_by[-3:] == ["second"] * 3, "the next leader")
    loops.finish()


def test_a_worker_that_takes_another_stages_job_leaves_a_message_for_each_job(broker):
    sender = Broker(Settings(broker_url=broker.url))
    sender.wake(["taken", "taken"])
    sender.move_message("taken", to="passed over")
    assert (sender.depth("taken"), sender.depth("passed over")) == (1, 1)


def test_deliveries_go_on_while_redis_is_down(tmp_path):
    settings, has_sent = Settings(data_dir=tmp_path, broker_url=f"redis://127.0.0.1:{free_port()}/0"), threading.Event()
    database = Database(settings.database)
    database.migrate()
    worker = Worker(settings, database, {}, lambda: None, [has_sent.set])
    with pytest.raises(UnavailableError):
        worker._wake_senders()
    assert has_sent.wait(60)
    worker.close()
