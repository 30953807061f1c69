"""A revision's life: its states, and the moves between them."""

import time
from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from shared.cases import jobs, priority
from shared.cases.database import Database, upsert
from shared.cases.tables import cases, outcomes, revisions
from shared.records.case import Case
from shared.records.report import Report
from shared.stages import STAGES, stage_after

# A state that is named after a stage means waiting for it, or in it. A revision goes back to preprocessing when its
# records are lost, and from reporting to reporting to report its own failure.
TRANSITIONS = {
    "ingestion": {"preprocessing", "reporting"},
    "preprocessing": {"segmentation", "reporting", "superseded"},
    "segmentation": {"clustering", "reporting", "superseded", "preprocessing"},
    "clustering": {"classification", "reporting", "superseded", "preprocessing"},
    "classification": {"reporting", "superseded", "preprocessing"},
    "reporting": {"done", "failed", "cancelled", "superseded", "preprocessing", "reporting"},
    "done": set(),
    "failed": set(),
    "cancelled": set(),
    "superseded": set(),
}


def result_key(revision_id: str, file: str) -> str:
    return f"results/{revision_id}/{file}"


def files_of(database: Database, revision_id: str) -> list[str]:
    with database.reading() as connection:
        return connection.scalar(select(revisions.c.files).where(revisions.c.id == revision_id)) or []


def start(connection: Connection, case: Case) -> None:
    """Make this the case's current revision, and send it on from ingestion."""
    row = {"id": case.revision_id, "case_id": case.id, "number": case.revision, "state": "ingestion"}
    row |= {"record": {}, "changed_at": time.time(), "priority": priority.of_selection(case.selection)}
    connection.execute(revisions.insert(), row)
    connection.execute(cases.update().where(cases.c.id == case.id).values(revision=case.revision, retired=False))
    move(connection, case, stage_after("ingestion", case))


def move(connection: Connection, case: Case, state: str, report: Report | None = None, **values: Any) -> None:
    allowed_from = [before for before, after in TRANSITIONS.items() if state in after]
    update = revisions.update().where(revisions.c.id == case.revision_id, revisions.c.state.in_(allowed_from))
    moved = {"state": state, "changed_at": time.time()}
    values |= {"record": case.model_dump(mode="json"), "report": report and report.model_dump(mode="json")}
    its_priority = connection.scalar(update.returning(revisions.c.priority), moved | values)
    if its_priority is None:
        raise ValueError(f"Revision {case.revision_id} cannot move to {state}")
    listed = {"exam": report and report.exam, "outcome": report and report.outcome}
    connection.execute(cases.update().where(_while_current(case)), {**moved, **listed})
    if state in STAGES:
        jobs.schedule(connection, state, case.revision_id, priority=its_priority)


def finish(connection: Connection, case: Case, report: Report, files: Iterable[str]) -> None:
    state = case.reason.code if case.reason and case.reason.code in ("failed", "cancelled") else "done"
    move(connection, case, state, report, files=sorted(files))
    if received_at := connection.scalar(select(cases.c.created_at).where(_while_current(case), ~cases.c.retired)):
        row = {"received_at": received_at, "exam": report.exam, "outcome": report.outcome}
        upsert(connection, outcomes, {"case_id": case.id}, row)


def retire(connection: Connection, case_ids: Collection[str]) -> None:
    """Later images have merged these cases into others."""
    connection.execute(cases.update().where(cases.c.id.in_(case_ids)).values(retired=True))
    connection.execute(outcomes.delete().where(outcomes.c.case_id.in_(case_ids)))


def _while_current(case: Case) -> ColumnElement[bool]:
    return (cases.c.id == case.id) & (cases.c.revision == case.revision)


def load(database: Database, revision_id: str) -> tuple[Case, bool]:
    """The revision, and whether it is still its case's current one."""
    query = (
        select(revisions.c.record, cases.c.revision, cases.c.retired).join(cases).where(revisions.c.id == revision_id)
    )
    with database.reading() as connection:
        record, current, retired = connection.execute(query).one()
    case = Case.model_validate(record)
    return case, case.revision == current and not retired
