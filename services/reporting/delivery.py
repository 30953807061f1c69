"""Sending what is due to one destination, for as long as it takes."""

import math
import time
from typing import Any

import structlog
from sqlalchemy import Connection, Select, bindparam, exists, select

from services.reporting.alert import alert_of
from services.reporting.on_demand import StoredResults
from services.reporting.sending import c_store, mllp, stow, webhook
from services.reporting.sending.connections import NotTakenError, RefusedError, UnreachableError
from services.reporting.timing import hold_s
from shared.cases import jobs, tables
from shared.cases.deliveries import ALERT, STAGE, settle, withdraw
from shared.cases.locks import lock_study
from shared.cases.tables import cases, deliveries, revisions, studies
from shared.destinations import Archive, Destination, DicomDestination, DicomWebDestination, Hl7Destination, file_of
from shared.imaging.dicom import read_dataset
from shared.logs import log
from shared.queue.leases import run_job
from shared.records.report import Verdict
from shared.settings import Settings

URGENT = ("overview", ALERT)
LONGEST_PAUSE_S = 20
LONGEST_PAUSE_OF_THE_REST_S = 300


class Sender:
    """Works on a thread of its own. An archive has two, so that no picture waits behind another kind of object."""

    def __init__(self, settings: Settings, results: StoredResults, destination: Destination, *, urgent: bool) -> None:
        self._settings, self._results, self._database = settings, results, results.database
        self._to, self._urgent = destination, urgent
        self._outages, self._resume_at = 0, 0.0
        self.every_s = 0.05 if urgent else 0.25
        self._first_due = _first_due(destination.name, urgent=urgent)

    def send_due(self) -> None:
        last = None  # the same one twice means that the database takes no writes
        while time.monotonic() >= self._resume_at and (delivery_id := self._next()) and delivery_id != last:
            last = delivery_id
            run_job(self._database, STAGE, delivery_id, self._deliver, self._settings.lease_s)

    def stop(self) -> None:
        """After the delivery in hand."""
        self._resume_at = math.inf

    def _next(self) -> str | None:
        with self._database.reading() as connection:
            found: str | None = connection.scalar(self._first_due, {"now": time.time()})
        return found

    def _deliver(self, job: jobs.Job) -> None:
        with self._database.writing() as connection:
            if not (delivery := self._still_owed(connection, job.subject)):
                return
            wait_s = hold_s(connection, delivery, self._settings.hold_s)
            if wait_s > 0:
                jobs.release(connection, job, min(wait_s, 2), refund=True)  # an upload may end the wait early
                return
            if not job.exhausted:  # from here on it may arrive, whatever becomes of this process
                connection.execute(deliveries.update().where(deliveries.c.id == job.subject), {"unconfirmed": True})
        if job.exhausted:
            self._conclude(job, delivery, "failed", "Readroom could not make it; the log says where")
        else:
            self._attempt(job, delivery)

    def _still_owed(self, connection: Connection, delivery_id: str) -> Any:
        """The delivery's row, under its study's lock. None if it has been withdrawn or deleted, with its job."""
        waiting = (
            select(deliveries)
            .add_columns(*revisions.c["case_id", "number", "corrections", "report"])
            .add_columns(*cases.c["study_id", "retired"], *studies.c["last_image_at", "uploaded"])
            .select_from(deliveries.join(revisions).join(cases).join(studies))
            .where(deliveries.c.id == delivery_id, deliveries.c.state == "waiting")
        )
        if not (delivery := connection.execute(waiting).first()):
            return None
        structlog.contextvars.bind_contextvars(case=delivery.case_id)
        lock_study(connection, delivery.study_id)
        if delivery.retired or (delivery.output == ALERT) == isinstance(self._to, Archive):  # names can change hands
            withdraw(connection, deliveries.c.id == delivery_id)
        settle(connection, self._settings, delivery.case_id, [self._to])  # the settings may have lacked it for a time
        return connection.execute(waiting).first()

    def _attempt(self, job: jobs.Job, delivery: Any) -> None:
        about = {"destination": self._to.name, "output": delivery.output}
        try:
            self._send(delivery)
        except NotTakenError as error:
            log.warning("delivery failed", **about, cause=str(error))
            if isinstance(error, UnreachableError):
                self._pause(job, delivery, error)
                return
            if isinstance(error, RefusedError):
                self._conclude(job, delivery, "refused", str(error))
            else:
                self._retry_later(job, delivery.failures, str(error))
        else:
            self._conclude(job, delivery, "sent")
            log.info("delivered", **about)
        self._outages = 0

    def _send(self, delivery: Any) -> None:
        to, results = self._to, self._results
        if isinstance(to, DicomDestination | DicomWebDestination):
            data = results.file(delivery.revision_id, file_of(delivery.output))
            if isinstance(to, DicomDestination):
                c_store.send(to, self._settings.ae_title, [read_dataset(data)])
            else:
                stow.send(to, data)
        else:
            with self._database.reading() as connection:
                alert = alert_of(connection, delivery, to, self._settings)
            verdict = Verdict.model_validate(delivery.verdict) if delivery.verdict else None
            if isinstance(to, Hl7Destination):
                mllp.send(to, alert, results.finished(delivery.revision_id, verdict))
            else:
                webhook.send(to, alert, results.finished(delivery.revision_id, verdict))

    def _pause(self, job: jobs.Job, delivery: Any, error: UnreachableError) -> None:
        """The whole destination waits, so that an outage costs one attempt per pause, however long the backlog."""
        self._resume_at = time.monotonic() + _backoff_s(self._outages, LONGEST_PAUSE_S)
        self._outages += 1
        with self._database.writing() as connection:
            jobs.release(connection, job, 0, refund=True)
            if not (error.may_have_arrived or delivery.unconfirmed):
                connection.execute(deliveries.update().where(deliveries.c.id == job.subject), {"unconfirmed": False})
            jobs.count(connection, STAGE, "failed")
        unaware = (deliveries.c.state == "waiting") & deliveries.c.last_error.is_distinct_from(str(error))
        others = select(deliveries.c.id).where(deliveries.c.destination == self._to.name, unaware)
        with self._database.writing() as connection:
            free = deliveries.c.id.in_(others.with_for_update(skip_locked=True))
            connection.execute(deliveries.update().where(free), {"last_error": str(error)})

    def _retry_later(self, job: jobs.Job, failures: int, cause: str) -> None:
        pause_s = _backoff_s(failures, LONGEST_PAUSE_S if self._urgent else LONGEST_PAUSE_OF_THE_REST_S)
        failure = {"failures": failures + 1, "last_error": cause, "changed_at": time.time()}
        with self._database.writing() as connection:
            jobs.release(connection, job, pause_s, refund=True)
            connection.execute(deliveries.update().where(deliveries.c.id == job.subject), failure)
            jobs.count(connection, STAGE, "failed")

    def _conclude(self, job: jobs.Job, delivery: Any, state: str, cause: str | None = None) -> None:
        with jobs.finishing(self._database, job, delivery.study_id) as connection:
            update = deliveries.update().where(deliveries.c.id == job.subject)
            connection.execute(update.values(state=state, last_error=cause, changed_at=time.time()))


def _first_due(destination: str, *, urgent: bool) -> Select[str]:
    queued, picture = tables.jobs.c, deliveries.alias().c
    picture_untried = exists().where(
        picture.revision_id == deliveries.c.revision_id,
        picture.destination == destination,
        (picture.output == "overview") & (picture.state == "waiting") & (picture.failures == 0),
    )
    is_urgent = deliveries.c.output.in_(URGENT)
    return (
        select(deliveries.c.id)
        .join(tables.jobs, (queued.stage == STAGE) & (queued.subject == deliveries.c.id))
        .join(revisions, revisions.c.id == deliveries.c.revision_id)
        .where(queued.due_at <= bindparam("now"), queued.stage.not_in(jobs.PAUSED))
        .where(deliveries.c.destination == destination, is_urgent if urgent else ~is_urgent & ~picture_untried)
        .order_by(revisions.c.priority, queued.due_at)
        .limit(1)
    )


def _backoff_s(failures: int, longest_s: int) -> int:
    return min(1 << min(failures, 10), longest_s)


def senders(settings: Settings, results: StoredResults) -> list[Sender]:
    """None in silent mode, not even for what was waiting before."""
    return [
        Sender(settings, results, destination, urgent=urgent)
        for destination in ([] if settings.silent else settings.all_destinations.values())
        for urgent in ((True, False) if isinstance(destination, Archive) else (True,))
    ]
