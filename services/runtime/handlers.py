"""Runs any stage as a job: loads the case, calls the stage, stores its record and queues the next stage."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import structlog
from sqlalchemy import Connection

from services.pipeline.exams import PIPELINES, coding_of, pipeline_of, selectors
from services.runtime.comparing import with_comparison
from shared.cases import corrections, deliveries, jobs, priors, revisions
from shared.cases.arrivals import originals_in, study_id_of
from shared.cases.database import Database
from shared.cases.deletion import clear_if_deleted
from shared.cases.learnt_models import in_use
from shared.cases.withdrawn_priors import key_without_prior, withdraw_mismatched
from shared.destinations import gets_alerts
from shared.errors import MissingObjectError
from shared.exams import EMERGENCIES
from shared.logs import log
from shared.objects import ObjectStore
from shared.queue.leases import Handler
from shared.records.case import Case
from shared.records.images import Selection
from shared.records.report import Verdict
from shared.settings import Settings
from shared.stages import MissingRecordError, StoredRecords, advance, stage_after

if TYPE_CHECKING:
    from services.runtime.read_ahead import ReadAhead

WAIT_FOR_EARLIER_REPORT_S = 0.1


@dataclass
class Stages:
    """Makes the job handlers of a worker."""

    settings: Settings
    database: Database
    store: ObjectStore
    read_ahead: "ReadAhead | None" = None
    _last_records: StoredRecords | None = field(default=None, init=False)

    def handler(self, stage: str) -> Handler:
        """Returns the handler of a stage's jobs, imported and warmed up, so that no case waits for that."""
        for pipeline in PIPELINES.values():
            pipeline.warm_up(stage, self.settings.models)
        if stage == "ingestion":
            from services.ingestion.cases import ingest

            return partial(ingest, self.settings, self.database, self.store, selectors())
        if stage == "reporting":
            from services.reporting.formats import segmentation

            import_module("services.reporting.on_demand")
            segmentation.warm_up()
        return self._work

    def _work(self, job: jobs.Job) -> None:
        """Does a job, and starts its case again, once, if an earlier stage's record has been lost."""
        case, is_latest = revisions.load(self.database, job.subject)
        structlog.contextvars.bind_contextvars(case=case.id)
        try:
            self._advance(job, case, is_latest)
        except (jobs.LeaseLostError, MissingObjectError) as error:
            clear_if_deleted(self.database, self.store, job.subject)
            if case.restarted or not isinstance(error, MissingRecordError):
                raise
            # A restored backup can name records that were cleared while it was being made.
            self._move(job, case.replace(restarted=True), "preprocessing")

    def _advance(self, job: jobs.Job, case: Case, is_latest: bool) -> None:
        """Takes a case one stage on, unless a newer revision has replaced it or its attempts are used up."""
        records = self._records_of(case)
        if not (is_latest or case.suspicion):
            with self._ending(job, case, records) as connection:
                revisions.move(connection, case, "superseded")
        elif job.exhausted and not case.reason:
            log.error("case failed, having run out of attempts")
            self._move(job, case.failed(job.stage), "reporting")
        elif job.stage == "reporting":
            self._report(job, case, records)
        else:
            pipeline = pipeline_of(case)
            case = self._run_stage(job.stage, case, records)
            if job.stage == "classification" and not case.reason and case.selection.exam in EMERGENCIES:
                case = with_comparison(self.database, self.store, case, records, job.attempts)
                self._alert_and_move(job, case, pipeline.verdict(records).compared(case.comparison))
            else:
                self._move(job, case, stage_after(job.stage, case))

    def _records_of(self, case: Case) -> StoredRecords:
        """Returns the case's records. Those of the last job are still in memory, and need not be fetched again."""
        prefix = f"work/{case.revision_id}"
        records = self._last_records
        if not (records and records.prefix == prefix and records.take(Selection) == case.selection):
            records = StoredRecords(self.store, prefix, case.selection, originals_in(self.store))
        records.hold(in_use(self.database, self.settings.models))
        records.hold(self.settings.tooth_numbering)
        self._last_records = records
        return records

    def _run_stage(self, stage: str, case: Case, records: StoredRecords) -> Case:
        """Runs a stage, or stores the record that was computed for it in the study's quiet time."""
        early = self.read_ahead.take(stage, case.selection) if self.read_ahead else None
        if not early:
            return advance(case, stage, pipeline_of(case).image_stage(stage), records)
        started = time.perf_counter() - early.seconds
        records.put(early.record)
        return case.timed(stage, started)

    def _move(self, job: jobs.Job, case: Case, state: str) -> None:
        """Ends the job and puts the case in its next state, in one transaction."""
        with jobs.finishing(self.database, job, _study_id(case)) as connection:
            revisions.move(connection, case, state)
        log.info("stage done", seconds=case.timings.get(job.stage), next=state)

    def _alert_and_move(self, job: jobs.Job, case: Case, verdict: Verdict) -> None:
        """Ends classification's job, and queues the alerts of a suspicion before any picture is drawn."""
        with jobs.finishing(self.database, job, _study_id(case)) as connection:
            is_new_suspicion = verdict.outcome == "suspected" and revisions.is_latest(connection, case)
            revisions.move(connection, case.replace(suspicion=verdict) if is_new_suspicion else case, "reporting")
            if is_new_suspicion:
                alert_destinations = [each for each in self.settings.destinations if gets_alerts(each)]
                deliveries.settle(connection, self.settings, case.id, alert_destinations)
        log.info("stage done", seconds=case.timings.get(job.stage), next="reporting")

    def _report(self, job: jobs.Job, case: Case, records: StoredRecords) -> None:
        """Makes and stores a case's result, and queues its deliveries."""
        from services.reporting.on_demand import possible_files
        from services.reporting.result import Result, build_result, report_of

        with self.database.reading() as connection:
            suspicions = revisions.unreported_suspicions(connection, case.id)
            case = case.replace(replaces=revisions.result_of(connection, case.id))
            kept = corrections.verdict_to_move(connection, case, report_of(case)) if case.reason else None
        if any(other.revision < case.revision for other in suspicions):  # results follow each other in order
            with self.database.writing() as connection:
                jobs.release(connection, job, WAIT_FOR_EARLIER_REPORT_S, refund=True)
            return
        case = case.replace(other_exam=False) if kept else case
        if job.exhausted:  # not even the picture that says so could be made
            result = Result(case, report_of(case, kept), {})
        else:
            render = None if case.reason else pipeline_of(case).reporting()
            result = build_result(case, render, records, kept)
        for name, data in result.without_prior.items():
            self.store.put(key_without_prior(case.revision_id, name), data)
        for name, data in result.files.items():
            self.store.put(revisions.result_key(case.revision_id, name), data)
        files = [*result.files, *possible_files(case, result, coding_of(result.report.exam))]
        with self._ending(job, case, records) as connection:
            if revisions.finish(connection, case, result.report, files):
                deliveries.settle(connection, self.settings, case.id, self.settings.all_destinations.values())
        log.info("case reported", revision=case.revision)

    @contextmanager
    def _ending(self, job: jobs.Job, case: Case, records: StoredRecords) -> Iterator[Connection]:
        """Yields the transaction that ends a revision, and afterwards deletes what is no longer needed."""
        with jobs.finishing(self.database, job, _study_id(case)) as connection:
            yield connection
            corrections.forget_former_patient(connection, case.id)
            priors.wake_outdated(connection, case)
        withdraw_mismatched(self.database, self.store, case.id)
        corrections.clear_leftovers(self.database, self.store, _study_id(case))
        records.clear()
        self._last_records = None


def _study_id(case: Case) -> str:
    return study_id_of(case.selection.images[0])
