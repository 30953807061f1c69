"""Running one job under a lease, whatever happens to it."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog

from shared.cases import jobs
from shared.cases.database import Database
from shared.errors import UnavailableError
from shared.logs import log
from shared.redaction import fault

Handler = Callable[[jobs.Job], None]  # ends its job with `jobs.finishing` or `jobs.release`

LONGEST_JOB_S = 600
OUTAGE_PAUSE_S = 2.0
FIRST_RETRY_S = 0.25
LONGEST_RETRY_S = 60


def run_job(database: Database, stage: str, subject: str, handler: Handler, lease_s: float) -> bool:
    """Claims the job and runs the handler on it under a renewed lease. Returns False if it could not be claimed."""
    job = None
    with suppress(UnavailableError):  # the sweeper will send it again
        job = jobs.claim(database, stage, subject, lease_s)
    if job is None:
        return False
    run_claimed(database, job, handler, lease_s)
    return True


def run_claimed(database: Database, job: jobs.Job, handler: Handler, lease_s: float) -> None:
    """Runs the handler on a claimed job under a renewed lease. If it fails, the job is released for another attempt."""
    structlog.contextvars.bind_contextvars(stage=job.stage, subject=job.subject)  # a handler adds the case's id
    with _renewing(database, job, lease_s):
        try:
            handler(job)
        except jobs.LeaseLostError:
            log.info("job was taken over")
        except UnavailableError as error:
            log.warning("waiting for a store", cause=str(error))
            _release(database, job, OUTAGE_PAUSE_S, refund=True)
        except Exception as error:
            log.error("attempt failed", attempt=job.attempts, **fault(error))
            _release(database, job, min(FIRST_RETRY_S * job.attempts**2, LONGEST_RETRY_S), refund=False)
    structlog.contextvars.clear_contextvars()


def _release(database: Database, job: jobs.Job, delay_s: float, *, refund: bool) -> None:
    """Releases the job, waiting out a database outage: a lease that merely ran out would cost it an attempt."""
    while True:
        with suppress(UnavailableError), database.writing() as connection:
            return jobs.release(connection, job, delay_s, refund=refund)
        time.sleep(OUTAGE_PAUSE_S)


@contextmanager
def _renewing(database: Database, job: jobs.Job, lease_s: float) -> Iterator[None]:
    """Renews the job's lease on a thread while the block runs, and ends the process if the job hangs."""
    over = threading.Event()
    deadline = time.monotonic() + LONGEST_JOB_S

    def renew() -> None:
        while not over.wait(lease_s / 4):
            if time.monotonic() > deadline:
                log.error("job hangs, so its worker is ended", stage=job.stage, subject=job.subject)
                os._exit(1)  # compiled code cannot be interrupted; the supervisor starts another worker
            with suppress(UnavailableError):
                jobs.renew(database, job, lease_s)

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        over.set()
