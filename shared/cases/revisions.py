"""A revision is one read of a case: its states, the moves between them, and which one is the case's result.

A case's row names two of them: `revision`, the latest to have begun, and `result`, the one that everybody is shown.
Only `finish` changes the second.
"""

import time
from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import Connection, select

from shared.cases import changes, jobs, priority
from shared.cases.database import Database, upsert
from shared.cases.labels import label_case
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
IS_LATEST = (revisions.c.case_id == cases.c.id) & (revisions.c.number == cases.c.revision)
IS_RESULT = (revisions.c.case_id == cases.c.id) & (revisions.c.number == cases.c.result)


def results_folder(revision_id: str) -> str:
    """Returns where the revision's result files are in the object store."""
    return f"results/{revision_id}"


def result_key(revision_id: str, file: str) -> str:
    """Returns where one of a revision's result files is in the object store."""
    return f"{results_folder(revision_id)}/{file}"


def folders_of(revision_id: str) -> list[str]:
    """Returns where the revision's records and results are in the object store."""
    return [f"work/{revision_id}", results_folder(revision_id)]


def files_of(database: Database, revision_id: str) -> list[str]:
    """Returns the names of the result files that the revision has, or that can be made for it on demand."""
    with database.reading() as connection:
        return connection.scalar(select(revisions.c.files).where(revisions.c.id == revision_id)) or []


def start(connection: Connection, case: Case, *, urgent: bool = False) -> None:
    """Makes this the case's latest revision, and sends it on from ingestion."""
    job_priority = priority.of_selection(case.selection)
    row = {
        "id": case.revision_id,
        "case_id": case.id,
        "number": case.revision,
        "corrections": case.corrections,
        "state": "ingestion",
        "record": {},
        "changed_at": time.time(),
        "priority": priority.made_urgent(job_priority) if urgent else job_priority,
    }
    connection.execute(revisions.insert(), row)
    connection.execute(cases.update().where(cases.c.id == case.id).values(revision=case.revision))
    move(connection, case, stage_after("ingestion", case))


def move(connection: Connection, case: Case, state: str, **values: Any) -> None:
    """Puts the revision in that state, and queues it if that is a stage."""
    allowed_from = [before for before, after in TRANSITIONS.items() if state in after]
    update = revisions.update().where(revisions.c.id == case.revision_id, revisions.c.state.in_(allowed_from))
    moved = {"state": state, "changed_at": time.time()}
    values |= {"record": case.model_dump(mode="json"), "prior_id": case.prior_id}
    job_priority = connection.scalar(update.returning(revisions.c.priority), moved | values)
    if job_priority is None:
        raise ValueError(f"Revision {case.revision_id} cannot move to {state}")
    connection.execute(cases.update().where(cases.c.id == case.id, cases.c.revision == case.revision), moved)
    if state in STAGES:
        jobs.schedule(connection, state, case.revision_id, priority=job_priority)


def hasten(connection: Connection, revision_id: str) -> None:
    """Makes a revision that is being read an urgent one."""
    this = revisions.c.id == revision_id
    state, job_priority = connection.execute(select(*revisions.c["state", "priority"]).where(this)).one()
    jobs.hasten(connection, state, revision_id, priority.made_urgent(job_priority))
    connection.execute(revisions.update().where(this).values(priority=priority.made_urgent(job_priority)))


def finish(connection: Connection, case: Case, report: Report, files: Iterable[str]) -> bool:
    """Ends the read, and returns whether its report has become the case's result."""
    state = case.reason.code if case.reason and case.reason.code in changes.INTERRUPTED else "done"
    move(connection, case.replace(suspicion=None), state, report=report.model_dump(mode="json"), files=sorted(files))
    query = select(cases, revisions.c.report).outerjoin(revisions, IS_RESULT).where(cases.c.id == case.id)
    listed = connection.execute(query).one()
    if listed.retired or (listed.result or 0) > case.revision:
        return False
    if listed.result and not changes.replaces(report, Report.model_validate(listed.report)):
        return False
    found = {"exam": report.exam, "outcome": report.outcome}
    connection.execute(cases.update().where(cases.c.id == case.id), {"result": case.revision, **found})
    upsert(connection, outcomes, {"case_id": case.id}, {"received_at": listed.created_at, **found})
    if listed.corrections != case.corrections or case.selection.first_choice:  # then another series was read
        label_case(connection, case)
    return True


def result_of(connection: Connection, case_id: str) -> int | None:
    """Returns the number of the revision whose report is the case's result."""
    number: int | None = connection.scalar(select(cases.c.result).where(cases.c.id == case_id))
    return number


def retire(connection: Connection, case_ids: Collection[str]) -> None:
    """Hides cases that later images have merged into others."""
    connection.execute(cases.update().where(cases.c.id.in_(case_ids)).values(retired=True))
    connection.execute(outcomes.delete().where(outcomes.c.case_id.in_(case_ids)))


def unreported_suspicions(connection: Connection, case_id: str) -> list[Case]:
    """Returns the case's revisions that have found an emergency and are not reported yet, oldest first."""
    unfinished = select(revisions.c.record).where(revisions.c.case_id == case_id, revisions.c.state.in_(STAGES))
    records = map(Case.model_validate, connection.scalars(unfinished.order_by(revisions.c.number)))
    return [case for case in records if case.suspicion]


def is_latest(connection: Connection, case: Case) -> bool:
    """Returns whether no later revision has begun, and the case has not been merged into another."""
    latest = select(cases.c.revision).where(cases.c.id == case.id, ~cases.c.retired)
    return bool(connection.scalar(latest) == case.revision)


def load(database: Database, revision_id: str) -> tuple[Case, bool]:
    """Returns the revision, and whether it is still its case's latest."""
    with database.reading() as connection:
        record = connection.execute(select(revisions.c.record).where(revisions.c.id == revision_id)).scalar_one()
        case = Case.model_validate(record)
        return case, is_latest(connection, case)
