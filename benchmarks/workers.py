"""The queue with 1, 10 and 100 workers, whose stages only sleep."""

import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import Executable, exists, select, text

from benchmarks.figures import Cell, Figures, Table, format_cell
from benchmarks.front_doors.systems import cpu_seconds
from benchmarks.inputs import Inputs, MissingInputError
from services.runtime import roles
from shared.cases import jobs, queues, tables
from shared.cases.database import Database
from shared.settings import Settings
from shared.stages import STAGES
from tests.support import pgbouncer
from tests.support.servers import Postgres, Redis
from tests.support.sleeping_workers import SleepingWorkers
from tests.support.waiting import free_port, until

WORKER_COUNTS = (1, 10, 100)
SLEEP_S = 1.0
CASES_EACH = 2
POOL_SIZE = 20
IDLE_WINDOW_S = queues.SAMPLE_S  # which holds a whole number of heartbeats too
CONNECTIONS = text("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'")
COLUMNS = (
    "Workers",
    "Jobs a second",
    "Of linear, %",
    "CPU a job, ms",
    "Queries a job",
    "Idle queries a second",
    "Connections to PgBouncer",
    "To PostgreSQL",
)


class DurablePostgres(Postgres):
    """Syncs every commit, as a site's does."""

    def command(self) -> list[str]:
        """Returns the server's command line, without the option that turns syncing off."""
        return [word for word in super().command() if word != "-F"]


class Installation(ExitStack):
    """Redis, PostgreSQL and PgBouncer, with a listener, a web service and the workers that have been added."""

    def __enter__(self) -> "Installation":
        self.redis = self.enter_context(Redis()).start()
        self.postgres = self.enter_context(DurablePostgres()).start()
        self.pooler = self.enter_context(pgbouncer.PgBouncer(self.postgres, POOL_SIZE)).start()
        self.database = Database(self.postgres.url)  # not through the pooler, so that watching is not counted
        self.callback(self.database.close)
        self.database.migrate()
        settings = Settings(
            data_dir=Path(self.enter_context(tempfile.TemporaryDirectory())),
            broker_url=self.redis.url,
            database_url=self.pooler.url,
            dicom_port=free_port(),
            http_port=free_port(),
            send_to=[f"PACS@127.0.0.1:{free_port()}"],  # it has senders, and nothing is sent
            keep_days=30,
        )
        self.workers = self.enter_context(SleepingWorkers(settings, SLEEP_S))
        self.workers.start(roles.listener)
        web = self.workers.start(roles.web)
        self.callback(web.join)
        self.callback(web.terminate)  # which lets it stop its own child
        return self

    def grow_to(self, count: int) -> None:
        """Adds workers, and waits until all of them take work."""
        self.workers.add(count - queues.queues(self.database)[0].workers)
        until(lambda: queues.queues(self.database)[0].workers == count, "the workers to start")

    def seconds_for(self, cases: int, first_stage: str = STAGES[0]) -> float:
        """Returns the time from queueing the cases until the last has left the last stage."""
        with self.database.writing() as connection:
            for _ in range(cases):
                jobs.schedule(connection, first_stage, uuid.uuid4().hex)
        started = time.perf_counter()
        until(lambda: not self.scalar(select(exists(tables.jobs.select()))), "the queues to empty")
        return time.perf_counter() - started

    def idle_queries_per_s(self) -> float:
        """Returns the queries a second of the whole installation while it has no work."""
        before = self.pooler.queries
        time.sleep(IDLE_WINDOW_S)
        return (self.pooler.queries - before) / IDLE_WINDOW_S

    def cpu_s(self) -> float:
        """Returns the CPU time of the services and the three servers."""
        services = sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in self.workers.processes)
        return services + sum(map(cpu_seconds, (self.redis, self.postgres, self.pooler)))

    def scalar(self, query: Executable) -> Any:
        """Returns the value that the query selects."""
        with self.database.single_statement() as connection:
            return connection.scalar(query)


def run(inputs: Inputs) -> Figures:
    """Returns the throughput, the idle load and the connections for each number of workers."""
    if not pgbouncer.PROGRAM:
        raise MissingInputError("PgBouncer is not installed (Debian's `pgbouncer`)")
    rows: list[list[Cell]] = []
    rates = []
    with Installation() as site:
        for count in WORKER_COUNTS:
            site.grow_to(count)
            site.seconds_for(count, STAGES[-2])  # a worker's first jobs compile its statements and connect
            job_count = count * CASES_EACH * len(STAGES)
            queries_before, cpu_before_s = site.pooler.queries, site.cpu_s()
            rates.append(job_count / site.seconds_for(count * CASES_EACH))
            job_cpu_ms = 1000 * (site.cpu_s() - cpu_before_s) / job_count
            queries = (site.pooler.queries - queries_before) / job_count
            share = 100 * rates[-1] / (count * rates[0] / WORKER_COUNTS[0])
            idle_rate = site.idle_queries_per_s()
            # Neither pool closes a connection within minutes, so these are the most that there have been.
            connections = [len(site.pooler.show("CLIENTS")), site.scalar(CONNECTIONS)]
            rows.append([count, rates[-1], share, job_cpu_ms, queries, idle_rate, *connections])
        totals = queues.queues(site.database)
        assert sum(queue.done for queue in totals) == sum(WORKER_COUNTS) * (CASES_EACH * len(STAGES) + 2), totals
        assert not any(queue.failed for queue in totals), totals
    counts, per_s, shares, cpu_ms, _, idle, clients, servers = (
        list(map(format_cell, each)) for each in zip(*rows, strict=True)
    )
    summary = f"""
        {", ".join(counts)} workers do {", ".join(per_s)} jobs a second; the last is {shares[-1]}% of linear, at
        {cpu_ms[-1]} ms of CPU a job. Idle, the whole system makes {", ".join(idle)} queries a second. PgBouncer's
        {clients[-1]} clients take {servers[-1]} of PostgreSQL's connections. The workers are real, with their senders
        and chores, but each stage only sleeps for {SLEEP_S:g} s. A listener, a web service, Redis, PostgreSQL and
        PgBouncer share their machine."""
    return Figures(summary, {"workers": Table(COLUMNS, rows)})
