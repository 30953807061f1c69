"""Experts' marks. They refer to nothing else in the database, so they outlive a case's deletion."""

import time

from sqlalchemy import ColumnElement, func, select

from shared.cases.database import Database
from shared.cases.tables import marks
from shared.records.marks import Mark


def add_mark(database: Database, mark: Mark) -> None:
    row = {"id": mark.id, "case_id": mark.case_id, "exam": mark.exam, "record": mark.model_dump(mode="json")}
    with database.writing() as connection:
        connection.execute(marks.insert(), row | {"made_at": time.time()})


def list_marks(database: Database, *where: ColumnElement[bool]) -> list[Mark]:
    """Those that stand, oldest first."""
    query = select(marks.c.record).where(marks.c.withdrawn_at.is_(None), *where).order_by(marks.c.made_at)
    with database.reading() as connection:
        return [Mark.model_validate(record) for record in connection.scalars(query)]


def count_marks(database: Database, exam: str) -> int:
    query = select(func.count()).where(marks.c.exam == exam, marks.c.withdrawn_at.is_(None))
    with database.reading() as connection:
        return connection.scalar(query) or 0


def withdraw_mark(database: Database, mark_id: str) -> bool:
    update = marks.update().where(marks.c.id == mark_id, marks.c.withdrawn_at.is_(None))
    with database.writing() as connection:
        return bool(connection.execute(update.values(withdrawn_at=time.time())).rowcount)
