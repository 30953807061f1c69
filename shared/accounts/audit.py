"""Who viewed or changed what. Entries name cases by id and hold no patient data, so they outlive a deletion."""

import time
from datetime import UTC, datetime

from pydantic import Field
from sqlalchemy import Connection

from shared.cases.database import Database
from shared.cases.tables import audit
from shared.records.base import Record


class Deed(Record):
    who: str
    via: str = Field(description="`dashboard`, `token` or `command`.")
    action: str
    subject: str = Field(default="", description="A case's id, or the id or name of whatever else was acted on.")
    result: str = Field(default="done", description="`done`, `denied` or `failed`.")
    address: str = ""


class Entry(Deed):
    id: int
    at: datetime


def record(database: Database, *deeds: Deed) -> None:
    with database.writing() as connection:
        record_within(connection, *deeds)


def record_within(connection: Connection, *deeds: Deed) -> None:
    """For a deed that cannot be undone: it and its entry both happen, or neither."""
    connection.execute(audit.insert(), [deed.model_dump() | {"at": time.time()} for deed in deeds])


def list_entries(
    database: Database, *, who: str | None = None, subject: str | None = None, before: int | None = None, limit: int
) -> list[Entry]:
    """Newest first. `before` is an entry's id."""
    where = [column == value for column, value in ((audit.c.who, who), (audit.c.subject, subject)) if value]
    query = audit.select().where(*where, *([audit.c.id < before] if before else []))
    with database.reading() as connection:
        rows = connection.execute(query.order_by(audit.c.id.desc()).limit(limit)).mappings().all()
    return [Entry.model_validate({**row, "at": datetime.fromtimestamp(row["at"], UTC)}) for row in rows]
