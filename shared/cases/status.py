"""The state of a whole installation in figures, with no patient data."""

import time

from sqlalchemy import func, select

from shared.cases.database import Database
from shared.cases.deliveries import LEAVES_NO_RESULT
from shared.cases.disk import DAY_S, disk_of
from shared.cases.queues import Queue, queues
from shared.cases.tables import cases, deliveries, revisions, studies
from shared.cases.undelivered import Undelivered, list_undelivered
from shared.records.base import Record
from shared.settings import Settings


class Status(Record):
    """The queues, recent outcomes, undelivered results and disk space of an installation."""

    queues: list[Queue]
    outcomes: dict[str, int]  # of the current reports that were made in the last day
    failed_cases: int
    undelivered: list[Undelivered]
    without_result: dict[str, int]  # by destination, the cases of which it refused the picture, or everything
    last_image_at: float | None
    disk_free_bytes: int | None  # where the store or the database is in a folder
    disk_bytes: int | None
    disk_days_left: float | None  # while it is filling
    disk_warning: str | None


def status(database: Database, settings: Settings) -> Status:
    """Returns the present state of the installation."""
    lately = cases.c.outcome.is_not(None) & (cases.c.changed_at > time.time() - DAY_S)
    outcomes = select(cases.c.outcome, func.count()).where(~cases.c.retired, lately).group_by(cases.c.outcome)
    failed = select(func.count()).where(~cases.c.retired, cases.c.state == "failed")
    without_result = (
        select(deliveries.c.destination, func.count(revisions.c.case_id.distinct()))
        .select_from(deliveries.join(revisions))
        .where(LEAVES_NO_RESULT)
        .group_by(deliveries.c.destination)
    )
    disk = disk_of(database, settings)
    stage_queues = queues(database)
    with database.reading() as connection:
        return Status(
            queues=stage_queues,
            outcomes=dict(connection.execute(outcomes).all()),
            failed_cases=connection.scalar(failed) or 0,
            undelivered=list_undelivered(connection, settings),
            without_result=dict(connection.execute(without_result).all()),
            last_image_at=connection.scalar(select(func.max(studies.c.last_image_at))),
            disk_free_bytes=disk.free_bytes if disk else None,
            disk_bytes=disk.total_bytes if disk else None,
            disk_days_left=disk.days_left if disk else None,
            disk_warning=disk.warning if disk else None,
        )
