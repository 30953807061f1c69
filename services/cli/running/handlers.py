"""Any stage as a job: load, call, store, send on."""

from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import get_type_hints

import structlog

from services.cli.exams import coding_of, stage_module, stage_modules, warm_up
from shared.cases import deliveries, jobs, revisions
from shared.cases.arrivals import originals_in
from shared.cases.database import Database
from shared.cases.deletion import clear_if_deleted
from shared.cases.learnt_models import in_use
from shared.destinations import Archive
from shared.exams import EMERGENCIES, EXAMS
from shared.logs import log
from shared.objects import ObjectStore
from shared.queue.leases import Handler
from shared.records.case import Case
from shared.records.report import Verdict
from shared.settings import Settings
from shared.stages import StoredShelf, advance, stage_after


@dataclass(frozen=True)
class Stages:
    settings: Settings
    database: Database
    store: ObjectStore

    def handler(self, stage: str) -> Handler:
        """Imports the stage and warms it up, so that no case waits for that."""
        for exam in EXAMS:
            warm_up(stage, exam, self.settings.models)
        if stage == "ingestion":
            from services.ingestion.cases import ingest

            return partial(ingest, self.settings, self.database, [module.select for module in stage_modules(stage)])
        if stage == "reporting":
            from services.reporting.formats import segmentation

            import_module("services.reporting.on_demand")
            segmentation.warm_up()
        return self._work

    def _work(self, job: jobs.Job) -> None:
        case, current = revisions.load(self.database, job.subject)
        structlog.contextvars.bind_contextvars(case=case.id)
        try:
            self._advance(job, case, current)
        except (jobs.LeaseLostError, KeyError) as error:
            clear_if_deleted(self.database, self.store, job.subject)
            if case.restarted or f"work/{case.revision_id}/" not in str(error):
                raise
            # A restored backup can name records that were cleared while it was being made.
            self._move(job, case.replace(restarted=True), "preprocessing")

    def _advance(self, job: jobs.Job, case: Case, current: bool) -> None:
        given = (case.selection, originals_in(self.store), in_use(self.database, self.settings.models))
        shelf = StoredShelf(self.store, f"work/{case.revision_id}", *given)
        if not current:
            self._move(job, case, "superseded")
            shelf.clear()
        elif job.exhausted and not case.reason:
            log.error("case failed, having run out of attempts")
            self._move(job, case.failed(job.stage), "reporting")
        elif job.stage == "reporting":
            self._report(job, case, shelf)
            shelf.clear()
        else:
            stage = stage_module(job.stage, str(case.selection.exam)).run
            case = advance(case, job.stage, stage, shelf)
            judged = job.stage == "classification" and not case.reason and self._alerts
            verdict = shelf.take(get_type_hints(stage)["return"]).verdict if judged else None
            self._move(job, case, stage_after(job.stage, case), verdict)

    @property
    def _alerts(self) -> bool:
        return any(not isinstance(destination, Archive) for destination in self.settings.destinations)

    def _move(self, job: jobs.Job, case: Case, state: str, verdict: Verdict | None = None) -> None:
        """An urgent verdict is pushed from here, before any picture is drawn."""
        with jobs.finishing(self.database, job) as connection:
            revisions.move(connection, case, state)
            if verdict and verdict.outcome == "suspected" and case.selection.exam in EMERGENCIES:
                deliveries.request_alert(connection, self.settings, case, verdict)
        log.info("stage done", seconds=case.timings.get(job.stage), next=state)

    def _report(self, job: jobs.Job, case: Case, shelf: StoredShelf) -> None:
        from services.reporting.on_demand import possible_files
        from services.reporting.result import Result, conclude, report_of

        if job.exhausted:  # not even the picture that says so could be made
            result = Result(report_of(case), {})
        else:
            result = conclude(
                case, None if case.reason else stage_module(job.stage, str(case.selection.exam)).run, shelf
            )
        for name, data in result.files.items():
            self.store.put(revisions.result_key(case.revision_id, name), data)
        files = [*result.files, *possible_files(case, result, coding_of(result.report.exam))]
        with jobs.finishing(self.database, job) as connection:
            revisions.finish(connection, case, result.report, files)
            deliveries.request_results(connection, self.settings, case, result.report.outcome, files)
        log.info("case reported", revision=case.revision)
