"""The jobs that a test runs by itself, with no worker and no messages."""

import time

from sqlalchemy import select

from shared.cases.jobs import PAUSED
from shared.cases.tables import jobs


def due_jobs(database, stages):
    """The stage and subject of each job that is due and not paused, in the order in which workers would take them."""
    query = select(jobs).where(jobs.c.stage.in_(stages), jobs.c.stage.not_in(PAUSED), jobs.c.due_at <= time.time())
    with database.reading() as connection:
        rows = connection.execute(query).all()
    return sorted(rows, key=lambda job: (job.priority, -list(stages).index(job.stage), job.queued_at))
