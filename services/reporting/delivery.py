"""Sends each destination the deliveries that are due, and retries for as long as it takes."""

import io
import math
import time
import zipfile
from typing import Any

import structlog
from sqlalchemy import Connection, Exists, Row, Select, bindparam, exists, select

from services.reporting.alert import alert_of
from services.reporting.on_demand import StoredResults
from services.reporting.sending import c_store, mllp, stow, webhook
from services.reporting.sending.connections import NotTakenError, RefusedError, UnreachableError
from services.reporting.timing import hold_s
from shared.cases import jobs, tables
from shared.cases.deliveries import ALERT, RESULT, STAGE, outputs_taken_by, settle, withdraw
from shared.cases.locks import lock_study
from shared.cases.tables import cases, deliveries, revisions, studies
from shared.destinations import (
    SLICES,
    Archive,
    Destination,
    DicomDestination,
    DicomWebDestination,
    Hl7Destination,
    file_of,
)
from shared.imaging.dicom import read_dataset
from shared.logs import log
from shared.queue.leases import run_job
from shared.records.report import Verdict
from shared.settings import Settings

URGENT_OUTPUTS = ("overview", ALERT, RESULT)
LONGEST_HOLD_S = 2  # a held delivery is checked this often, since an upload may end the wait early
IMAGES_PER_BATCH = 8
LONGEST_SERIES_TURN_S = 60  # well within the time after which a job counts as hung
LONGEST_PAUSE_S = 20
LONGEST_NON_URGENT_PAUSE_S = 300


class Sender:
    """Sends one destination's deliveries, on a thread of its own.

    An archive has two senders, so that no overview waits behind another kind of object.
    """

    def __init__(self, settings: Settings, results: StoredResults, destination: Destination, *, urgent: bool) -> None:
        self._settings = settings
        self._results = results
        self._database = results.database
        self._to = destination
        self._urgent = urgent
        self._outages = 0
        self._resume_at = 0.0
        self._first_due = _first_due(destination.name, urgent=urgent)

    def send_due(self) -> None:
        """Sends the deliveries that are due, most urgent first, unless the destination is paused after an outage."""
        last = None
        while time.monotonic() >= self._resume_at:
            delivery_id = self._next()
            if not delivery_id or delivery_id == last:  # the same one twice means that the database takes no writes
                return
            last = delivery_id
            run_job(self._database, STAGE, delivery_id, self._deliver, self._settings.lease_s)

    def stop(self) -> None:
        """Makes the sender stop once the current delivery is done."""
        self._resume_at = math.inf

    def _next(self) -> str | None:
        with self._database.single_statement() as connection:
            found: str | None = connection.scalar(self._first_due, {"now": time.time()})
        return found

    def _deliver(self, job: jobs.Job) -> None:
        with self._database.writing() as connection:
            delivery = self._still_owed(connection, job.subject)
            if not delivery:
                return
            wait_s = hold_s(connection, delivery, self._settings.hold_s)
            if wait_s > 0:
                jobs.release(connection, job, min(wait_s, LONGEST_HOLD_S), refund=True)
                return
            if not job.exhausted:  # from here on it may arrive, whatever becomes of this process
                connection.execute(deliveries.update().where(deliveries.c.id == job.subject), {"unconfirmed": True})
        if job.exhausted:
            self._finish(job, delivery, "failed", "Readroom could not make it; the log says where")
        else:
            self._attempt(job, delivery)

    def _still_owed(self, connection: Connection, delivery_id: str) -> Row[Any] | None:
        """Locks the delivery's study and returns the delivery's row, or None if it has been withdrawn or deleted."""
        waiting = (
            select(deliveries)
            .add_columns(*revisions.c["case_id", "number", "corrections", "report"])
            .add_columns(*cases.c["study_id", "retired", "reference"], *studies.c["last_image_at", "uploaded"])
            .select_from(deliveries.join(revisions).join(cases).join(studies))
            .where(deliveries.c.id == delivery_id, deliveries.c.state == "waiting")
        )
        delivery = connection.execute(waiting).first()
        if not delivery:
            return None
        structlog.contextvars.bind_contextvars(case=delivery.case_id)
        lock_study(connection, delivery.study_id)
        # The settings may since have given the destination's name to one of another kind.
        is_wrong_kind = delivery.output not in outputs_taken_by(self._to)
        if delivery.retired or is_wrong_kind:
            withdraw(connection, deliveries.c.id == delivery_id)
        settle(connection, self._settings, delivery.case_id, [self._to])  # the settings may have lacked it for a time
        return connection.execute(waiting).first()

    def _attempt(self, job: jobs.Job, delivery: Row[Any]) -> None:
        about = {"destination": self._to.name, "output": delivery.output}
        try:
            is_complete = self._send(delivery)
        except NotTakenError as error:
            log.warning("delivery failed", **about, cause=str(error))
            if isinstance(error, UnreachableError):
                self._pause(job, delivery, error)
                return
            if isinstance(error, RefusedError):
                self._finish(job, delivery, "refused", str(error))
            else:
                self._retry_later(job, delivery.failures, str(error))
        else:
            if is_complete:
                self._finish(job, delivery, "sent")
                log.info("delivered", **about)
            else:
                with self._database.writing() as connection:
                    jobs.release(connection, job, 0, refund=True)
        self._outages = 0

    def _send(self, delivery: Row[Any]) -> bool:
        """Sends the delivery. Returns False if it is a series that has stopped part-way, to go on later."""
        to, results = self._to, self._results
        if isinstance(to, DicomDestination | DicomWebDestination):
            data = results.file(delivery.revision_id, file_of(delivery.output))
            if delivery.output == SLICES:
                return self._send_series(to, delivery, zipfile.ZipFile(io.BytesIO(data)))
            self._store(to, [data])
        else:
            with self._database.reading() as connection:
                alert = alert_of(connection, delivery, to, self._settings)
            verdict = Verdict.model_validate(delivery.verdict) if delivery.verdict else None
            if isinstance(to, Hl7Destination):
                mllp.send(to, alert, results.finished(delivery.revision_id, verdict))
            else:
                webhook.send(to, alert, results.finished(delivery.revision_id, verdict))
        return True

    def _send_series(
        self, to: DicomDestination | DicomWebDestination, delivery: Row[Any], series: zipfile.ZipFile
    ) -> bool:
        """Sends the images that the archive still lacks, a few at a time, and returns whether it now has them all.

        It gives way to any other object for this archive, which may allow only one association or a slow link.
        """
        names = series.namelist()
        deadline = time.monotonic() + LONGEST_SERIES_TURN_S
        for start in range(delivery.images_sent, len(names), IMAGES_PER_BATCH):
            with self._database.reading() as connection:
                must_give_way = connection.scalar(select(_goes_before_slices(to.name)), {"now": time.time()})
            if must_give_way or time.monotonic() > deadline or self._resume_at == math.inf:
                return False
            batch = names[start : start + IMAGES_PER_BATCH]
            self._store(to, [series.read(name) for name in batch])
            with self._database.writing() as connection:
                progress = deliveries.update().where(deliveries.c.id == delivery.id)
                connection.execute(progress, {"images_sent": start + len(batch)})
        return True

    def _store(self, to: DicomDestination | DicomWebDestination, files: list[bytes]) -> None:
        if isinstance(to, DicomDestination):
            c_store.send(to, self._settings.ae_title, [read_dataset(data) for data in files])
        else:
            stow.send(to, *files)

    def _pause(self, job: jobs.Job, delivery: Row[Any], error: UnreachableError) -> None:
        """Pauses the whole destination, so that an outage costs one attempt per pause, however long the backlog."""
        self._resume_at = time.monotonic() + _backoff_s(self._outages, LONGEST_PAUSE_S)
        self._outages += 1
        with self._database.writing() as connection:
            jobs.release(connection, job, 0, refund=True)
            if not (error.may_have_arrived or delivery.unconfirmed):
                connection.execute(deliveries.update().where(deliveries.c.id == job.subject), {"unconfirmed": False})
            jobs.count(connection, STAGE, "failed")
        lacks_this_error = (deliveries.c.state == "waiting") & deliveries.c.last_error.is_distinct_from(str(error))
        others = select(deliveries.c.id).where(deliveries.c.destination == self._to.name, lacks_this_error)
        with self._database.writing() as connection:
            unlocked = deliveries.c.id.in_(others.with_for_update(skip_locked=True))
            connection.execute(deliveries.update().where(unlocked), {"last_error": str(error)})

    def _retry_later(self, job: jobs.Job, failures: int, cause: str) -> None:
        pause_s = _backoff_s(failures, LONGEST_PAUSE_S if self._urgent else LONGEST_NON_URGENT_PAUSE_S)
        failure = {"failures": failures + 1, "last_error": cause, "changed_at": time.time()}
        with self._database.writing() as connection:
            jobs.release(connection, job, pause_s, refund=True)
            connection.execute(deliveries.update().where(deliveries.c.id == job.subject), failure)
            jobs.count(connection, STAGE, "failed")

    def _finish(self, job: jobs.Job, delivery: Row[Any], state: str, cause: str | None = None) -> None:
        with jobs.finishing(self._database, job, delivery.study_id) as connection:
            update = deliveries.update().where(deliveries.c.id == job.subject)
            connection.execute(update.values(state=state, last_error=cause, changed_at=time.time()))


def _first_due(destination: str, *, urgent: bool) -> Select[str]:
    """Returns the query for the next delivery. The other objects wait until their overview has been tried once."""
    queued = tables.jobs.c
    overview = deliveries.alias().c
    overview_untried = exists().where(
        overview.revision_id == deliveries.c.revision_id,
        overview.destination == destination,
        (overview.output == "overview") & (overview.state == "waiting") & (overview.failures == 0),
    )
    is_urgent = deliveries.c.output.in_(URGENT_OUTPUTS)
    return (
        select(deliveries.c.id)
        .join(tables.jobs, (queued.stage == STAGE) & (queued.subject == deliveries.c.id))
        .join(revisions, revisions.c.id == deliveries.c.revision_id)
        .where(queued.due_at <= bindparam("now"), queued.stage.not_in(jobs.PAUSED))
        .where(deliveries.c.destination == destination, is_urgent if urgent else ~is_urgent & ~overview_untried)
        .where((deliveries.c.output != SLICES) | ~_goes_before_slices(destination))
        .order_by(revisions.c.priority, queued.due_at)
        .limit(1)
    )


def _goes_before_slices(destination: str) -> Exists:
    """Returns the condition that another kind of object, of any case, is due or on its way to the destination."""
    other, job = deliveries.alias().c, tables.jobs.alias().c
    return exists().where(
        (job.stage == STAGE) & (job.subject == other.id),
        (other.destination == destination) & (other.output != SLICES),
        (job.due_at <= bindparam("now")) | job.lease.is_not(None),
    )


def _backoff_s(failures: int, longest_s: int) -> int:
    return min(1 << min(failures, 10), longest_s)


def senders(settings: Settings, results: StoredResults) -> list[Sender]:
    """Returns the senders of all destinations. Silent mode has none, not even for what was waiting before."""
    if settings.silent:
        return []
    made = []
    for destination in settings.all_destinations.values():
        made.append(Sender(settings, results, destination, urgent=True))
        if isinstance(destination, Archive):
            made.append(Sender(settings, results, destination, urgent=False))
    return made
