"""What an operator can do to a case. Each action returns a sentence that says what will happen.

One that does not apply raises InputError, which says why. Only ingestion begins revisions, so an action that concerns
the next one leaves a `request` on the case, and schedules the study's ingestion at once.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Row, exists, select

from shared.cases import jobs, revisions, tables
from shared.cases.changes import INTERRUPTED
from shared.cases.database import Database
from shared.cases.locks import lock_study
from shared.cases.tables import cases, studies, transfers
from shared.errors import InputError
from shared.records.case import Case
from shared.stages import STAGES

Request = Literal["retry", "force", "cancel"]
NO_SUCH_CASE = "There is no such case."
READ_AGAIN = "The result stands until the new one is ready, which is sent only if it differs materially."


@dataclass(frozen=True)
class _CaseState:
    """The case that an action is applied to, as it stands under its study's lock."""

    row: Row[Any]  # of the table of cases
    latest: Case | None
    is_receiving: bool

    @property
    def running(self) -> Case | None:
        """Returns the revision that is being read, unless it has been cancelled already."""
        if self.latest and self.row.state in STAGES and not self.latest.is_cancelled:
            return self.latest
        return None


def retry(database: Database, case_id: str) -> str:
    """Asks for a failed or cancelled case to be read again, as a new revision."""
    with _locked_case(database, case_id) as (connection, case):
        if case.row.state not in INTERRUPTED:
            raise InputError("Only a failed or cancelled case can be retried. Force reads any case again.")
        _request(connection, case, "force" if case.row.request == "force" else "retry")
    return "The case will be read again."


def force(database: Database, case_id: str) -> str:
    """Asks for the case to be read now and urgently: without waiting for more images, or again if it has been read."""
    with _locked_case(database, case_id) as (connection, case):
        if not case.is_receiving and _is_quarantined(connection, case):
            raise InputError("Another patient has this Study Instance UID. Correct the images, or delete that study.")
        if case.is_receiving or not case.running:
            _request(connection, case, "force")
        if case.running:
            revisions.hasten(connection, case.running.revision_id)
        connection.execute(studies.update().where(studies.c.id == case.row.study_id).values(uploaded=True))
    promise = "The case will be read ahead of the others."
    return f"{promise} {READ_AGAIN}" if case.row.result else promise


def cancel(database: Database, case_id: str) -> str:
    """Stops the read. A case without a result is reported as `not_analysed`, lest silence pass for a negative."""
    with _locked_case(database, case_id) as (connection, case):
        can_be_stopped = case.running and not case.running.suspicion
        if not (case.is_receiving or can_be_stopped):
            raise InputError("The read is finished, so there is nothing to cancel.")
        if case.is_receiving:
            _request(connection, case, "cancel")
            connection.execute(transfers.delete().where(transfers.c.study_id == case.row.study_id))
        if case.running and can_be_stopped:
            connection.execute(tables.jobs.delete().where(tables.jobs.c.subject == case.running.revision_id))
            revisions.move(connection, case.running.cancelled(), "reporting")
        has_result = case.row.result or revisions.unreported_suspicions(connection, case_id)
    if has_result:
        return "The read is cancelled. The case keeps the result that it has."
    return "The read is cancelled. The case will be reported as not analysed."


@contextmanager
def _locked_case(database: Database, case_id: str) -> Iterator[tuple[Connection, _CaseState]]:
    """Yields a transaction that holds the lock of the case's study, and the case's state in it."""
    this = (cases.c.id == case_id) & ~cases.c.retired
    with database.writing() as connection:
        study_id = connection.scalar(select(cases.c.study_id).where(this)) if case_id.isalnum() else None
        if not study_id:
            raise InputError(NO_SUCH_CASE)
        lock_study(connection, study_id)
        query = select(cases, tables.revisions.c.record).outerjoin(tables.revisions, revisions.IS_LATEST).where(this)
        row = connection.execute(query).first()
        if not row:  # it was deleted or merged while this waited for the lock
            raise InputError(NO_SUCH_CASE)
        is_receiving = exists().where(tables.jobs.c.stage == "ingestion", tables.jobs.c.subject == study_id)
        latest = Case.model_validate(row.record) if row.record else None
        yield connection, _CaseState(row, latest, bool(connection.scalar(select(is_receiving))))


def _request(connection: Connection, case: _CaseState, request: Request) -> None:
    jobs.schedule(connection, "ingestion", case.row.study_id, priority=0)  # it takes milliseconds, whatever the exam
    connection.execute(cases.update().where(cases.c.id == case.row.id), {"request": request, "asked_at": time.time()})


def _is_quarantined(connection: Connection, case: _CaseState) -> bool:
    others = exists().where(cases.c.study_id == case.row.study_id, cases.c.id != case.row.id, ~cases.c.retired)
    return bool(case.latest and case.latest.is_quarantined and connection.scalar(select(others)))
