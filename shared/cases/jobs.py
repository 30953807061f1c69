"""Jobs are rows with leases. A queue message only says that there is work, so it may be lost or repeated."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Executable, and_, bindparam, case, select, union_all

from shared.cases import tables
from shared.cases.database import Database, upsert
from shared.cases.locks import lock_study
from shared.cases.tables import jobs

MAX_ATTEMPTS = 5
PAUSED = select(tables.stages.c.name).where(tables.stages.c.paused)


class LeaseLostError(Exception):
    """The job was rescheduled or another worker has it; this one's result is dropped."""


@dataclass(frozen=True)
class Job:
    """A job that this worker has claimed. Its subject is the id of a study, revision or delivery."""

    stage: str
    subject: str
    lease: str
    attempts: int  # this one included

    @property
    def exhausted(self) -> bool:
        """Returns whether every attempt has failed or killed its worker, so that only the failure is to be recorded."""
        return self.attempts > MAX_ATTEMPTS

    @property
    def row(self) -> ColumnElement[bool]:
        """Returns the condition that selects the job's row for as long as this lease holds it."""
        return and_(jobs.c.stage == self.stage, jobs.c.subject == self.subject, jobs.c.lease == self.lease)


def schedule(
    connection: Connection, stage: str, subject: str, due_at: float | None = None, priority: int | None = None
) -> None:
    """Creates the job or starts it afresh, taking it from any worker that holds it. It keeps its priority, if any."""
    due_at = due_at or time.time()
    fresh = {"due_at": due_at, "queued_at": due_at, "woken_at": None, "lease": None, "attempts": 0}
    ranked = {} if priority is None else {"priority": priority}
    upsert(connection, jobs, {"stage": stage, "subject": subject}, fresh | ranked)


def hasten(connection: Connection, stage: str, subject: str, priority: int) -> None:
    """Raises the job's priority to this one, unless it is already as urgent."""
    later = jobs.update().where(jobs.c.stage == stage, jobs.c.subject == subject, jobs.c.priority > priority)
    connection.execute(later.values(priority=priority))


def count(connection: Connection, stage: str, what: Literal["done", "failed"]) -> None:
    """Adds one to the stage's total. It comes last in its transaction, since all its workers wait for this row."""
    totals = tables.stages
    connection.execute(totals.update().where(totals.c.name == stage).values({what: totals.c[what] + 1}))


def claim(database: Database, stage: str, subject: str, lease_s: float) -> Job | None:
    """Leases the job and returns it, or None if it is not due or another worker holds it.

    The attempt is counted before the work starts, so that a job that kills its worker still runs out of attempts.
    """
    now, lease = time.time(), uuid.uuid4().hex
    this = and_(jobs.c.stage == stage, jobs.c.subject == subject, jobs.c.due_at <= now)
    with database.writing() as connection:
        abandoned = connection.scalar(select(jobs.c.lease).where(this))
        attempts = connection.scalar(
            jobs.update()
            .where(this)
            .values(lease=lease, due_at=now + lease_s, woken_at=None, attempts=jobs.c.attempts + 1)
            .returning(jobs.c.attempts)
        )
        if attempts and abandoned:
            count(connection, stage, "failed")
    return None if attempts is None else Job(stage, subject, lease, attempts)


def renew(database: Database, job: Job, lease_s: float) -> None:
    """Extends the job's lease to `lease_s` seconds from now."""
    with database.writing() as connection:
        connection.execute(jobs.update().where(job.row).values(due_at=time.time() + lease_s))


def release(connection: Connection, job: Job, delay_s: float, *, refund: bool) -> None:
    """Gives the job back, to be taken again in `delay_s` seconds. With `refund`, the attempt does not count."""
    later = {"lease": None, "due_at": time.time() + delay_s, "attempts": job.attempts - refund}
    connection.execute(jobs.update().where(job.row).values(later))
    if not refund:
        count(connection, job.stage, "failed")


@contextmanager
def finishing(database: Database, job: Job, study_id: str | None = None) -> Iterator[Connection]:
    """Yields the transaction that removes the job and records its result: both happen, once, or neither.

    A result that changes a study's cases gives that study's id, and so takes its lock.
    """
    with database.writing() as connection:
        if study_id:
            lock_study(connection, study_id)
        if not connection.execute(jobs.delete().where(job.row)).rowcount:
            raise LeaseLostError
        yield connection
        count(connection, job.stage, "done")


@dataclass(frozen=True)
class Waiting:
    """A job that is due and that no worker holds."""

    stage: str
    subject: str
    woken_at: float | None


def due(database: Database, stages: list[str], woken_before: float) -> list[Waiting]:
    """The first jobs that nobody holds, and for which no message has been sent since `woken_before`."""
    with database.reading() as connection:
        rows = connection.execute(_unwoken(tuple(stages)), {"now": time.time(), "before": woken_before})
        return [Waiting(*row) for row in rows]


def next_woken(database: Database, stages: list[str]) -> list[Waiting]:
    """Each of these has had one message, so a worker that takes one of them per message leaves none behind."""
    with database.reading() as connection:
        return [Waiting(*row) for row in connection.execute(_woken(tuple(stages)), {"now": time.time()})]


# Both queries are run many times a second. They are built once, and in parts that each follow an index, so that a
# backlog does not slow them.
_TAKEABLE = select(jobs).where(jobs.c.due_at <= bindparam("now"))


@cache
def _unwoken(stages: tuple[str, ...]) -> Executable:
    names = tables.stages.c.name
    of_stages = _TAKEABLE.where(jobs.c.stage.in_(select(names).where(names.in_(stages), ~tables.stages.c.paused)))
    parts = [of_stages.where(jobs.c.woken_at.is_(None)), of_stages.where(jobs.c.woken_at < bindparam("before"))]
    return _in_turn(stages, parts, 200)


@cache
def _woken(stages: tuple[str, ...]) -> Executable:
    first = _TAKEABLE.where(jobs.c.woken_at.is_not(None)).order_by(jobs.c.priority, jobs.c.queued_at).limit(16)
    return _in_turn(stages, [first.where(jobs.c.stage == stage).subquery().select() for stage in stages], 16)


def _in_turn(stages: tuple[str, ...], parts: list[Any], limit: int) -> Executable:
    """Within a priority the later stage goes first, so that a case is finished before the next is begun."""
    found = union_all(*parts).subquery().c
    progress = case({stage: at for at, stage in enumerate(stages)}, value=found.stage)
    return (
        select(found.stage, found.subject, found.woken_at)
        .where(found.stage.not_in(PAUSED))
        .order_by(found.priority, progress.desc(), found.queued_at)
        .limit(limit)
    )


def mark_woken(database: Database, job: Waiting) -> bool:
    """False if another sweeper, or a worker, got there first."""
    now = time.time()
    unchanged = (jobs.c.due_at <= now) & jobs.c.woken_at.is_not_distinct_from(job.woken_at)
    with database.writing() as connection:
        update = jobs.update().where(jobs.c.stage == job.stage, jobs.c.subject == job.subject, unchanged)
        return bool(connection.execute(update.values(woken_at=now)).rowcount)
