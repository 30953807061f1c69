"""The present and recent state of each stage's queue, and pausing and resuming. All of it is in the database."""

import time
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, func, select

from shared.cases import deliveries
from shared.cases.database import Database, upserting
from shared.cases.jobs import add_up_counts, total
from shared.cases.tables import jobs, queue_samples, stages, workers
from shared.errors import InputError
from shared.records.base import Record
from shared.stages import STAGES

QUEUES = (*STAGES, deliveries.STAGE)
SAMPLED = ("depth", "oldest_wait_s", "workers", "done", "failed")
SAMPLE_S = 10
HISTORY_S = 3600
RECENT_S = 300
WORKER_GONE_S = 15


class Queue(Record):
    """The present state of one stage's queue."""

    stage: str
    paused: bool
    depth: int = Field(description="Jobs that wait. A study that is still arriving is not yet one.")
    running: int
    oldest_wait_s: float
    workers: int = Field(description="Those that are taking work.")
    per_minute: float = Field(description="Jobs done, over the last five minutes.")
    recent_failures: int = Field(description="Attempts that failed in the last five minutes.")
    done: int = Field(description="Since the installation began.")
    failed: int = Field(description="Attempts that failed since the installation began.")


class Sample(Record):
    """The state of one stage's queue at a past moment."""

    at: float = Field(description="Seconds since 1970.")
    depth: int
    oldest_wait_s: float
    workers: int
    per_minute: float = Field(description="Jobs done, since the sample before.")
    failures: int = Field(description="Attempts that failed since the sample before.")


def queues(database: Database) -> list[Queue]:
    """Returns the present state of every queue, in the order in which a case passes through them."""
    with database.reading() as connection:
        return _queues(connection)


def history(database: Database, last_s: float = HISTORY_S) -> dict[str, list[Sample]]:
    """Returns each stage's samples of the last `last_s` seconds, oldest first. None is taken while no worker runs."""
    query = select(queue_samples).where(queue_samples.c.at >= time.time() - last_s).order_by(queue_samples.c.at)
    with database.reading() as connection:
        rows = connection.execute(query).all()
    return {stage: [_sample(*pair) for pair in pairwise(row for row in rows if row.stage == stage)] for stage in QUEUES}


def pause(database: Database, stage: str) -> None:
    """Pauses a stage, also across restarts: running jobs finish and no other begins. Images are still taken in."""
    _set_paused(database, stage, paused=True)


def resume(database: Database, stage: str) -> None:
    """Lets a paused stage take jobs again."""
    _set_paused(database, stage, paused=False)


def check_in(database: Database, worker_id: str, worker_stages: Iterable[str]) -> None:
    """Records that a worker is taking work. It is one statement, since every worker does it every few seconds."""
    rows = [{"id": worker_id, "stage": stage, "seen_at": time.time()} for stage in worker_stages]
    with database.single_statement() as connection:
        connection.execute(upserting(connection, workers, ("id", "stage"), ("seen_at",)).values(rows))


def take_sample(database: Database) -> None:
    """Samples the queues, unless that has been done in this interval, and drops old samples and workers."""
    now = time.time()
    at = now - now % SAMPLE_S
    with database.writing() as connection:
        if connection.scalar(select(func.count()).where(queue_samples.c.at == at)):
            return
        add_up_counts(connection)
        rows = [{"at": at, **queue.model_dump(include={"stage", *SAMPLED})} for queue in _queues(connection)]
        connection.execute(upserting(connection, queue_samples, ("at", "stage"), SAMPLED).values(rows))
        connection.execute(queue_samples.delete().where(queue_samples.c.at < now - HISTORY_S))
        connection.execute(workers.delete().where(workers.c.seen_at < now - HISTORY_S))


def check_out(database: Database, worker_id: str) -> None:
    """Removes a worker that is stopping from the count of workers."""
    with database.writing() as connection:
        connection.execute(workers.delete().where(workers.c.id == worker_id))


def _set_paused(database: Database, stage: str, *, paused: bool) -> None:
    if stage not in QUEUES:
        raise InputError(f"There is no such stage. The stages are {', '.join(QUEUES)}.")
    with database.writing() as connection:
        connection.execute(jobs.update().where(jobs.c.stage == stage).values(woken_at=None))  # messages may be spent
        connection.execute(stages.update().where(stages.c.name == stage).values(paused=paused))


def _queues(connection: Connection) -> list[Queue]:
    now = time.time()
    held = jobs.c.lease.is_not(None) & (jobs.c.due_at > now)
    waits = ~held & (jobs.c.queued_at <= now)
    counts = (func.count().filter(waits), func.count().filter(held), func.min(jobs.c.queued_at).filter(waits))
    load = {stage: rest for stage, *rest in connection.execute(select(jobs.c.stage, *counts).group_by(jobs.c.stage))}
    live = list(connection.scalars(select(workers.c.stage).where(workers.c.seen_at > now - WORKER_GONE_S)))
    of_stages = select(stages.c.name, stages.c.paused, total("done"), total("failed"))
    totals = {row.name: row for row in connection.execute(of_stages)}
    recent = select(queue_samples).where(queue_samples.c.at >= now - RECENT_S).order_by(queue_samples.c.at.desc())
    earliest = {row.stage: row for row in connection.execute(recent)}

    def queue(stage: str) -> Queue:
        depth, running, oldest = load.get(stage, (0, 0, None))
        current = totals[stage]
        before = earliest.get(stage)
        return Queue(
            stage=stage,
            paused=current.paused,
            depth=depth,
            running=running,
            oldest_wait_s=round(now - oldest, 1) if oldest is not None else 0,
            workers=live.count(stage),
            per_minute=round(60 * (current.done - before.done) / max(now - before.at, SAMPLE_S), 1) if before else 0,
            recent_failures=current.failed - before.failed if before else 0,
            done=current.done,
            failed=current.failed,
        )

    return [queue(stage) for stage in QUEUES]


def _sample(before: Any, row: Any) -> Sample:
    return Sample(
        at=row.at,
        depth=row.depth,
        oldest_wait_s=row.oldest_wait_s,
        workers=row.workers,
        per_minute=round(60 * (row.done - before.done) / (row.at - before.at), 1),
        failures=row.failed - before.failed,
    )
