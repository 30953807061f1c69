"""Matching a study's selections with the cases that it already has."""

import time
from collections.abc import Iterable

from sqlalchemy import Connection, func, select

from services.ingestion.study import Selector, plan
from shared.cases import arrivals, jobs, revisions, tables
from shared.cases.database import Database
from shared.cases.unsorted import unsorted_selection
from shared.logs import log
from shared.records.case import Case
from shared.records.images import Selection
from shared.records.report import Reason
from shared.settings import Settings

UNSORTED = Reason(code="failed", message="Readroom's ingestion stage failed on these images.")


def ingest(settings: Settings, database: Database, selectors: Iterable[Selector], job: jobs.Job) -> None:
    started, seen = time.perf_counter(), arrivals.arrived(database, job.subject)
    if seen is None:  # deleted while it was still arriving
        with jobs.finishing(database, job):
            return
    selections = [] if job.exhausted else plan(seen.images, selectors, settings.series, seen.unplaced)
    with jobs.finishing(database, job) as connection:
        if job.exhausted:  # the cases that the study already has stay as they are
            earlier = [case.selection for case in _current_cases(connection, job.subject).values() if case]
            selections = [selection for selection in earlier if selection.exam]
            selections.append(unsorted_selection(seen.images, UNSORTED))
        arrivals.record_sorted(connection, job.subject, seen, selections[0].skipped, settings.quiet_s)
        changed = _changed_cases(connection, job.subject, selections)
        for case in changed:
            revisions.start(connection, case.timed("ingestion", started))
    for case in changed:
        log.info("case started", case=case.id, revision=case.revision)


def _changed_cases(connection: Connection, study_id: str, selections: list[Selection]) -> list[Case]:
    known = _current_cases(connection, study_id)
    owners: dict[int, str] = {}
    # The same images first; then any image of the same acquisition; then a case that nothing else wants.
    for belongs in (_same_reading, _same_acquisition, lambda *_: True):
        for at, selection in enumerate(selections):
            free = (key for key, old in known.items() if key not in owners.values() and belongs(selection, old))
            if at not in owners and (case_id := next(free, None)):
                owners[at] = case_id
    revisions.retire(connection, known.keys() - owners.values())

    changed = []
    for at, selection in enumerate(selections):
        case_id = owners.get(at) or arrivals.add_case(connection, study_id)
        old = known.get(case_id)
        if not _same_reading(selection, old):
            reported = (tables.revisions.c.case_id == case_id) & tables.revisions.c.report.is_not(None)
            replaces = connection.scalar(select(func.max(tables.revisions.c.number)).where(reported))
            number = old.revision + 1 if old else 1
            changed.append(
                Case(id=case_id, revision=number, replaces=replaces, selection=selection, reason=selection.reason)
            )
    return changed


def _current_cases(connection: Connection, study_id: str) -> dict[str, Case | None]:
    cases, stored = tables.cases, tables.revisions
    query = (
        select(cases.c.id, stored.c.record)
        .outerjoin(stored, (stored.c.case_id == cases.c.id) & (stored.c.number == cases.c.revision))
        .where(cases.c.study_id == study_id, ~cases.c.retired)
        .order_by(cases.c.created_at)
    )
    return {case_id: Case.model_validate(record) if record else None for case_id, record in connection.execute(query)}


def _same_reading(selection: Selection, old: Case | None) -> bool:
    def fingerprint(of: Selection) -> tuple[object, ...]:
        return of.exam, of.reason and of.reason.code, {image.digest for image in of.images}, bool(of.lost_slices)

    return old is not None and fingerprint(selection) == fingerprint(old.selection)


def _same_acquisition(selection: Selection, old: Case | None) -> bool:
    def members(of: Selection) -> set[tuple[str, str]]:
        return {image.identity for image in (*of.images, *of.alternatives)}

    return old is not None and not members(selection).isdisjoint(members(old.selection))
