"""Any stage as a job: load, call, store, send on."""

from dataclasses import dataclass
from functools import partial

from services.cli.exams import stage_module, stage_modules
from shared.cases import jobs, revisions
from shared.cases.arrivals import originals_in
from shared.cases.database import Database
from shared.cases.learnt_models import in_use
from shared.logs import log
from shared.objects import ObjectStore
from shared.queue.leases import Handler
from shared.records.case import Case
from shared.settings import Settings
from shared.stages import StoredShelf, advance, stage_after


@dataclass(frozen=True)
class Stages:
    settings: Settings
    database: Database
    store: ObjectStore

    def handler(self, stage: str) -> Handler:
        """Imports the stage and warms it up, so that no case waits for that."""
        for module in stage_modules(stage):
            if hasattr(module, "warm_up"):
                module.warm_up(self.settings.models)
        if stage == "ingestion":
            from services.ingestion.cases import ingest

            return partial(ingest, self.database, [module.select for module in stage_modules(stage)])
        return self._work

    def _work(self, job: jobs.Job) -> None:
        case, current = revisions.load(self.database, job.subject)
        given = (case.selection, originals_in(self.store), in_use(self.database, self.settings.models))
        shelf = StoredShelf(self.store, f"work/{case.revision_id}", *given)
        if not current:
            self._move(job, case, "superseded")
            shelf.clear()
        elif job.exhausted and not case.reason:
            self._move(job, case.failed(job.stage), "reporting")
        elif job.stage == "reporting":
            self._report(job, case, shelf)
            shelf.clear()
        else:
            case = advance(case, job.stage, stage_module(job.stage, str(case.selection.exam)).run, shelf)
            self._move(job, case, stage_after(job.stage, case))

    def _move(self, job: jobs.Job, case: Case, state: str) -> None:
        with jobs.finishing(self.database, job) as connection:
            revisions.move(connection, case, state)
        log.info("stage done", case=case.id, seconds=case.timings.get(job.stage), next=state)

    def _report(self, job: jobs.Job, case: Case, shelf: StoredShelf) -> None:
        from services.reporting.delivery import request_deliveries
        from services.reporting.result import Result, conclude, report_of

        if job.exhausted:  # not even the picture that says so could be made
            result = Result(report_of(case), {})
        else:
            result = conclude(
                case, None if case.reason else stage_module(job.stage, str(case.selection.exam)).run, shelf
            )
        for name, data in result.files.items():
            self.store.put(revisions.result_key(case.revision_id, name), data)
        with jobs.finishing(self.database, job) as connection:
            revisions.finish(connection, case, result.report, result.files)
            request_deliveries(connection, case.revision_id, list(result.files), self.settings.send_to)
        log.info("case reported", case=case.id, revision=case.revision)
