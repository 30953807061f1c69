"""Experts' marks. They refer to nothing else in the database, so they outlive a case's deletion."""

import time

from sqlalchemy import ColumnElement, func, select

from shared.cases.database import Database
from shared.cases.tables import cases, marks
from shared.errors import InputError
from shared.records.marks import Example, Mark

_IS_KEPT = marks.c.withdrawn_at.is_(None)
# Only these are shown, counted and learnt from.
STANDS = _IS_KEPT & marks.c.record["replaced_by"].as_string().is_(None)


def add_mark(database: Database, mark: Mark) -> None:
    """Stores the mark, in place of its author's earlier one on the same thing."""
    row = {"id": mark.id, "case_id": mark.case_id, "exam": mark.exam, "record": mark.model_dump(mode="json")}
    with database.writing() as connection:
        # Marks on one case take turns, with each other and with its deletion.
        if not connection.scalar(select(cases.c.id).where(cases.c.id == mark.case_id).with_for_update()):
            raise InputError("The case has been deleted.")
        records = connection.scalars(select(marks.c.record).where(marks.c.case_id == mark.case_id, STANDS)).all()
        for earlier in filter(mark.replaces, map(Mark.model_validate, records)):
            replaced = earlier.replace(replaced_by=mark.id).model_dump(mode="json")
            connection.execute(marks.update().where(marks.c.id == earlier.id).values(record=replaced))
        connection.execute(marks.insert(), row | {"made_at": time.time()})


def replace_examples(database: Database, mark: Mark, examples: list[Example], models: dict[str, str]) -> None:
    """Gives a stored mark the examples that these models describe, unless its case has been deleted meanwhile."""
    with database.writing() as connection:
        if not connection.scalar(select(cases.c.id).where(cases.c.id == mark.case_id).with_for_update()):
            return
        is_this_mark = (marks.c.id == mark.id) & (marks.c.case_id == mark.case_id)
        if record := connection.scalar(select(marks.c.record).where(is_this_mark)):
            updated = Mark.model_validate(record).replace(examples=examples, models=models)
            connection.execute(marks.update().where(is_this_mark).values(record=updated.model_dump(mode="json")))


def list_marks(database: Database, *where: ColumnElement[bool]) -> list[Mark]:
    """Returns the marks that meet the conditions and have not been withdrawn, oldest first."""
    query = select(marks.c.record).where(_IS_KEPT, *where).order_by(marks.c.made_at)
    with database.reading() as connection:
        return [Mark.model_validate(record) for record in connection.scalars(query)]


def find_mark(database: Database, mark_id: str) -> Mark | None:
    """Returns the mark, or None if there is none of that id or it has been withdrawn."""
    found = list_marks(database, marks.c.id == mark_id) if mark_id.isalnum() else []
    return found[0] if found else None


def count_marks(database: Database, exam: str) -> int:
    """Returns the number of marks on cases of the exam that have been neither withdrawn nor replaced."""
    with database.reading() as connection:
        return connection.scalar(select(func.count()).where(marks.c.exam == exam, STANDS)) or 0


def withdraw_mark(database: Database, mark: Mark) -> None:
    """Takes the mark back. One that it had replaced does not return."""
    with database.writing() as connection:
        connection.execute(marks.update().where(marks.c.id == mark.id, _IS_KEPT).values(withdrawn_at=time.time()))
