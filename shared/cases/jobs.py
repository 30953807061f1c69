"""Jobs are rows with leases. A queue message only says that there is work, so it may be lost or repeated.

A job is *woken* once a message has been sent for it. For each message a worker claims the most urgent woken job, so
none is left without a message.
"""

import math
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Executable, Select, and_, bindparam, func, select

from shared.cases import tables
from shared.cases.database import Database, announce, upsert
from shared.cases.locks import lock_study
from shared.cases.tables import ended_attempts, jobs

MAX_ATTEMPTS = 5
WOKEN_AT_ONCE = 200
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


class Backlog(NamedTuple):
    """When a stage's jobs next need the sweeper, in seconds since 1970. Infinity means that it has no such job."""

    stage: str
    first_due_at: float  # of the jobs that have not been woken; for one that is held, the end of its lease
    first_woken_at: float


def schedule(
    connection: Connection, stage: str, subject: str, due_at: float | None = None, priority: int | None = None
) -> None:
    """Creates the job or starts it afresh, taking it from any worker that holds it. It keeps its priority, if any.

    If it is due now and this process can send messages, one is sent after the commit. Otherwise the sweeper sends it.
    """
    now = time.time()
    due_at = due_at or now
    is_woken = due_at <= now and announce(connection, stage)
    fresh = {"due_at": due_at, "queued_at": due_at, "woken_at": now if is_woken else None, "lease": None, "attempts": 0}
    ranked = {} if priority is None else {"priority": priority}
    upsert(connection, jobs, {"stage": stage, "subject": subject}, fresh | ranked)


def hasten(connection: Connection, stage: str, subject: str, priority: int) -> None:
    """Raises the job's priority to this one, unless it is already as urgent."""
    later = jobs.update().where(jobs.c.stage == stage, jobs.c.subject == subject, jobs.c.priority > priority)
    connection.execute(later.values(priority=priority))


def count(connection: Connection, stage: str, outcome: Literal["done", "failed"]) -> None:
    """Counts one attempt of the stage. It adds a row, so that no worker waits for another's commit."""
    connection.execute(_RECORD_ATTEMPT, {"stage": stage, "outcome": outcome})


def add_up_counts(connection: Connection) -> None:
    """Moves the attempts that have been counted into the stages' totals."""
    counted = connection.execute(ended_attempts.delete().returning(*ended_attempts.c["stage", "outcome"]))
    stages = tables.stages
    for (stage, outcome), number in sorted(Counter(map(tuple, counted)).items()):
        connection.execute(stages.update().where(stages.c.name == stage).values({outcome: stages.c[outcome] + number}))


def total(outcome: Literal["done", "failed"]) -> ColumnElement[int]:
    """Returns a column, for the table of stages, of all the attempts that have ended so, added up or not."""
    recent = select(func.count()).where(ended_attempts.c.stage == tables.stages.c.name)
    recent = recent.where(ended_attempts.c.outcome == outcome)
    return (tables.stages.c[outcome] + recent.scalar_subquery()).label(outcome)


def claim(database: Database, stage: str, subject: str, lease_s: float) -> Job | None:
    """Leases the job and returns it, or None if it is not due or another worker holds it or is claiming it."""
    with database.writing() as connection:
        return _claim(connection, _NAMED, {"stage": stage, "subject": subject}, lease_s)


def claim_next(database: Database, stages: list[str], lease_s: float) -> Job | None:
    """Leases the most urgent woken job of these stages and returns it, or None if there is none.

    Workers that claim at the same moment pass over each other's rows, so each gets a different job without waiting.
    """
    with database.writing() as connection:
        if len(stages) > 1:
            stages = _stages_in_turn(connection, stages)
        for stage in stages:
            if job := _claim(connection, _MOST_URGENT, {"stage": stage}, lease_s):
                return job
    return None


def _stages_in_turn(connection: Connection, stages: list[str]) -> list[str]:
    """Returns those of the stages that have a woken job, the one whose job is most urgent first.

    Within a priority the later stage goes first, so that a case is finished before the next is begun.
    """
    priorities = dict(connection.execute(_FIRST_PRIORITIES, {"stages": stages}).all())
    with_jobs = [stage for stage in reversed(stages) if priorities.get(stage) is not None]
    return sorted(with_jobs, key=priorities.__getitem__)


def _claim(connection: Connection, query: Executable, parameters: dict[str, str], lease_s: float) -> Job | None:
    """Leases the job that the query finds and locks.

    The attempt is counted before the work starts, so that a job that kills its worker still runs out of attempts.
    """
    now = time.time()
    row = connection.execute(query, {"now": now, **parameters}).first()
    if not row:
        return None
    job = Job(row.stage, row.subject, uuid.uuid4().hex, row.attempts + 1)
    leased = {"lease": job.lease, "due_at": now + lease_s, "woken_at": None, "attempts": job.attempts}
    connection.execute(_UPDATE_ONE, {"of_stage": job.stage, "of_subject": job.subject, **leased})
    if row.lease:  # its last worker died
        count(connection, job.stage, "failed")
    return job


def renew(database: Database, job: Job, lease_s: float) -> None:
    """Extends the job's lease to `lease_s` seconds from now."""
    with database.writing() as connection:
        connection.execute(_UPDATE_HELD, _held(job) | {"due_at": time.time() + lease_s})


def release(connection: Connection, job: Job, delay_s: float, *, refund: bool) -> None:
    """Gives the job back, to be taken again in `delay_s` seconds. With `refund`, the attempt does not count."""
    later = {"lease": None, "due_at": time.time() + delay_s, "attempts": job.attempts - int(refund)}
    connection.execute(_UPDATE_HELD, _held(job) | later)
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
        if not connection.execute(_DELETE_HELD, _held(job)).rowcount:
            raise LeaseLostError
        yield connection
        count(connection, job.stage, "done")


def _held(job: Job) -> dict[str, Any]:
    """Returns the parameters that select the job's row for as long as this lease holds it."""
    return {"of_stage": job.stage, "of_subject": job.subject, "held": job.lease}


def backlogs(database: Database) -> list[Backlog]:
    """Returns the backlog of each stage that is not paused. It takes one statement, however many jobs wait."""
    with database.single_statement() as connection:
        rows = connection.execute(_BACKLOGS).all()
    return [Backlog(stage, *(math.inf if at is None else at for at in times)) for stage, *times in rows]


def mark_woken(database: Database, stage: str) -> int:
    """Marks a batch of the stage's due jobs as woken, most urgent first, and returns how many messages they need."""
    now = time.time()
    unwoken = select(jobs.c.subject).where(jobs.c.stage == stage, jobs.c.woken_at.is_(None), jobs.c.due_at <= now)
    batch = unwoken.order_by(*_BY_URGENCY).limit(WOKEN_AT_ONCE).with_for_update(skip_locked=True)
    with database.writing() as connection:
        return _set_woken(connection, stage, batch, now)


def forget_messages(database: Database, stage: str, sent_before: float) -> None:
    """Marks the stage's jobs that were woken before that time as not woken, since their messages are lost."""
    lost = select(jobs.c.subject).where(jobs.c.stage == stage, jobs.c.woken_at < sent_before)
    with database.writing() as connection:
        _set_woken(connection, stage, lost.with_for_update(skip_locked=True), None)


def _set_woken(connection: Connection, stage: str, subjects: Select[Any], woken_at: float | None) -> int:
    """Returns the number of jobs. As a plain subquery, PostgreSQL could run `subjects` again and pass its limit."""
    chosen = subjects.cte().prefix_with("MATERIALIZED", dialect="postgresql")
    update = jobs.update().where(jobs.c.stage == stage, jobs.c.subject.in_(chosen.select())).values(woken_at=woken_at)
    return len(connection.execute(update.returning(jobs.c.subject)).all())


# These statements run for every job or every sweep. They are built once, and each follows an index, so that a backlog
# does not slow them.
_BY_URGENCY = (jobs.c.priority, jobs.c.queued_at)
_IS_DUE = jobs.c.due_at <= bindparam("now")
# A job that was due when it was woken is due on every host, or one whose clock is behind would waste the message.
_WAS_DUE_WHEN_WOKEN = jobs.c.due_at <= jobs.c.woken_at
_FIRST_WOKEN = select(jobs).where(jobs.c.woken_at.is_not(None)).order_by(*_BY_URGENCY).limit(1)
_MOST_URGENT = (
    _FIRST_WOKEN.where(jobs.c.stage == bindparam("stage"), _IS_DUE | _WAS_DUE_WHEN_WOKEN)
    .where(~PAUSED.where(tables.stages.c.name == bindparam("stage")).exists())
    .with_for_update(skip_locked=True)
)
_NAMED = select(jobs).where(jobs.c.stage == bindparam("stage"), jobs.c.subject == bindparam("subject"), _IS_DUE)
_NAMED = _NAMED.with_for_update(skip_locked=True)
_UPDATE_ONE = jobs.update().where(jobs.c.stage == bindparam("of_stage"), jobs.c.subject == bindparam("of_subject"))
_IS_HELD = and_(
    jobs.c.stage == bindparam("of_stage"), jobs.c.subject == bindparam("of_subject"), jobs.c.lease == bindparam("held")
)
_UPDATE_HELD = jobs.update().where(_IS_HELD)
_DELETE_HELD = jobs.delete().where(_IS_HELD)
_RECORD_ATTEMPT = ended_attempts.insert().inline()
_OF_STAGE = jobs.c.stage == tables.stages.c.name
_FIRST_PRIORITIES = select(
    tables.stages.c.name, _FIRST_WOKEN.with_only_columns(jobs.c.priority).where(_OF_STAGE).scalar_subquery()
).where(~tables.stages.c.paused, tables.stages.c.name.in_(bindparam("stages")))
_FIRST_DUE = select(jobs.c.due_at).where(_OF_STAGE, jobs.c.woken_at.is_(None)).order_by(jobs.c.woken_at, jobs.c.due_at)
_BACKLOGS = select(
    tables.stages.c.name,
    _FIRST_DUE.limit(1).scalar_subquery(),
    select(func.min(jobs.c.woken_at)).where(_OF_STAGE).scalar_subquery(),
).where(~tables.stages.c.paused)
