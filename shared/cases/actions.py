"""What an operator can do to a case. An action that does not apply raises InputError, which says why."""

from typing import Any

from sqlalchemy import Connection, exists, select

from shared.cases import jobs, priority, revisions, tables
from shared.cases.database import Database
from shared.cases.tables import cases, studies
from shared.cases.unsorted import unsorted_selection
from shared.errors import InputError
from shared.records.case import Case
from shared.records.images import ImageHeader
from shared.records.report import Reason
from shared.stages import STAGES

CANCELLED = Reason(code="cancelled", message="An operator cancelled the reading of these images.")
URGENT = {"urgency": "urgent"}


def retry(database: Database, case_id: str) -> None:
    """Read a failed or cancelled case again, as a new revision."""
    with database.writing() as connection:
        case = _case(connection, case_id)
        revision = _revision(connection, case)
        if not revision or revision.state not in ("failed", "cancelled"):
            raise InputError("Only a failed or cancelled case can be retried. Force reads any case again.")
        _read_again(connection, case, Case.model_validate(revision.record))


def force(database: Database, case_id: str) -> None:
    """Read the case now, as an urgent one: without waiting for more images, or again if it has been read."""
    with database.writing() as connection:
        case = _case(connection, case_id)
        revision = _revision(connection, case)
        arriving = (tables.jobs.c.stage == "ingestion") & (tables.jobs.c.subject == case.study_id)
        if not revision or connection.scalar(select(exists().where(arriving))):
            _sort_now(connection, case.study_id)
            _make_images_urgent(connection, case.study_id)
        elif revision.state not in STAGES:
            _read_again(connection, case, Case.model_validate(revision.record))
        connection.execute(studies.update().where(studies.c.id == case.study_id).values(uploaded=True))
        if (current := _revision(connection, _case(connection, case_id))) and current.state in STAGES:
            urgent = priority.made_urgent(current.priority)
            jobs.hasten(connection, current.state, current.id, urgent)
            update = tables.revisions.update().where(tables.revisions.c.id == current.id)
            connection.execute(update.values(priority=urgent))


def cancel(database: Database, case_id: str) -> None:
    """Stop reading. The case is reported as `not_analysed`, so that nobody takes silence for a negative."""
    with database.writing() as connection:
        case = _case(connection, case_id)
        if not case.revision:
            _cancel_unsorted(connection, case)
            return
        its_jobs = tables.jobs.delete().where(tables.jobs.c.subject == f"{case.id}-{case.revision}")
        connection.execute(its_jobs)  # waits for a stage that is just finishing,
        revision = _revision(connection, case, lock=True)
        if revision.state not in STAGES:
            raise InputError("The case is finished, so there is nothing to cancel.")
        connection.execute(its_jobs)  # which has then queued the next one
        revisions.move(connection, Case.model_validate(revision.record).replace(reason=CANCELLED), "reporting")


def _case(connection: Connection, case_id: str) -> Any:
    found = case_id.isalnum() and connection.execute(select(cases).where(cases.c.id == case_id)).first()
    if not found or found.retired:
        raise InputError("There is no such case.")
    return found


def _revision(connection: Connection, case: Any, *, lock: bool = False) -> Any:
    query = select(tables.revisions).where(tables.revisions.c.id == f"{case.id}-{case.revision}")
    return connection.execute(query.with_for_update() if lock else query).first()


def _read_again(connection: Connection, case: Any, old: Case) -> None:
    selection = old.selection
    if old.is_unsorted:
        _sort_now(connection, case.study_id)
    else:
        number = old.revision + 1
        again = Case(id=old.id, revision=number, replaces=old.revision, selection=selection, reason=selection.reason)
        revisions.start(connection, again)


def _sort_now(connection: Connection, study_id: str) -> None:
    jobs.schedule(connection, "ingestion", study_id, priority=0)  # it takes milliseconds, whatever the exam


def _make_images_urgent(connection: Connection, study_id: str) -> None:
    """The revision that ingestion is about to start takes its priority from them."""
    images = tables.images
    for image in connection.execute(select(images).where(images.c.study_id == study_id)).all():
        connection.execute(images.update().where(images.c.id == image.id), {"header": image.header | URGENT})


def _cancel_unsorted(connection: Connection, case: Any) -> None:
    """Images that come later start a new revision."""
    job = (tables.jobs.c.stage == "ingestion") & (tables.jobs.c.subject == case.study_id)
    if not connection.execute(tables.jobs.delete().where(job)).rowcount:
        raise InputError("The case has just moved on. Cancel it again.")
    headers = connection.scalars(select(tables.images.c.header).where(tables.images.c.study_id == case.study_id))
    selection = unsorted_selection(map(ImageHeader.model_validate, headers), CANCELLED)
    connection.execute(studies.update().where(studies.c.id == case.study_id).values(unread_since=None))
    connection.execute(tables.transfers.delete().where(tables.transfers.c.study_id == case.study_id))
    revisions.start(connection, Case(id=case.id, selection=selection, reason=CANCELLED))
