"""Finds a study that only waits for its quiet time to end, while the stages have nothing else to do."""

import time
from typing import NamedTuple

from sqlalchemy import bindparam, select

from shared.cases.database import Database
from shared.cases.tables import jobs, stages, transfers
from shared.stages import STAGES


class QuietStudy(NamedTuple):
    """A study whose transfers have ended. A further image puts off `due_at`, in seconds since 1970."""

    id: str
    due_at: float


def next_quiet_study(database: Database, quiet_s: float) -> QuietStudy | None:
    """Returns the study whose quiet time ends first, or None if there is none or a stage is busy or paused."""
    now = time.time()
    with database.single_statement() as connection:
        row = connection.execute(_NEXT_QUIET, {"now": now, "latest": now + quiet_s}).first()
    return QuietStudy(*row) if row else None


_OTHERS = jobs.alias()
_IS_BUSY = select(_OTHERS).where(_OTHERS.c.stage.in_(STAGES[1:])).exists()
_IS_PAUSED = select(stages).where(stages.c.name.in_(STAGES), stages.c.paused).exists()
_IS_ARRIVING = (
    select(transfers).where(transfers.c.study_id == jobs.c.subject, transfers.c.expires_at > bindparam("now")).exists()
)
_NEXT_QUIET = (
    select(jobs.c.subject, jobs.c.due_at)
    .where(jobs.c.stage == "ingestion", jobs.c.lease.is_(None), jobs.c.attempts == 0)
    .where(jobs.c.due_at.between(bindparam("now"), bindparam("latest")))
    .where(~_IS_ARRIVING, ~_IS_BUSY, ~_IS_PAUSED)
    .order_by(jobs.c.due_at)
    .limit(1)
)
