"""The audit trail: who viewed or changed what.

Entries name cases by id and hold no patient data, so they outlive a deletion.
"""

import re
import time
from datetime import UTC, datetime

from pydantic import Field
from sqlalchemy import ColumnElement, Connection, func, select

from shared.accounts.users import key_of
from shared.cases.database import Database
from shared.cases.tables import audit
from shared.records.base import Record

ID_LENGTH = 32  # hexadecimal digits
ID_PREFIX = re.compile(r"[0-9a-f]{4,32}")


class AuditEvent(Record):
    """Something that a user, a token or a command viewed or changed."""

    who: str
    via: str = Field(description="`dashboard`, `token` or `command`.")
    action: str
    subject: str = Field(default="", description="A case's id, or the id or name of whatever else was acted on.")
    result: str = Field(default="done", description="`done`, `denied` or `failed`.")
    address: str = ""


class Entry(AuditEvent):
    """An event as the audit trail holds it, with its number and time."""

    id: int
    at: datetime


def record(database: Database, *events: AuditEvent) -> None:
    """Adds the events to the audit trail."""
    with database.writing() as connection:
        record_within(connection, *events)


def record_within(connection: Connection, *events: AuditEvent) -> None:
    """Adds the events in the caller's transaction, so that an action and its entry both happen, or neither."""
    connection.execute(audit.insert(), [event.model_dump() | {"at": time.time()} for event in events])


def list_entries(
    database: Database,
    *,
    who: str | None = None,
    subject: str | None = None,
    action: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    before: int | None = None,
    limit: int,
) -> list[Entry]:
    """Returns the entries that pass every filter, newest first. Letters match in any case.

    `who` is a whole name, `subject` a whole one or the start of an id, `action` any part of one, and `before` an
    entry's id.
    """
    query = audit.select().order_by(audit.c.id.desc()).limit(limit)
    if subject:
        query = query.where(_has_subject(subject.strip()))
    if action:
        query = query.where(audit.c.action.icontains(action.strip(), autoescape=True))
    if since:
        query = query.where(audit.c.at >= since.timestamp())
    if until:
        query = query.where(audit.c.at < until.timestamp())
    if before:
        query = query.where(audit.c.id < before)
    with database.reading() as connection:
        if who:  # the databases fold only some letters' case
            names = connection.scalars(select(audit.c.who).distinct())
            query = query.where(audit.c.who.in_([name for name in names if key_of(name) == key_of(who)]))
        rows = connection.execute(query).mappings().all()
    return [Entry.model_validate({**row, "at": datetime.fromtimestamp(row["at"], UTC)}) for row in rows]


def _has_subject(text: str) -> ColumnElement[bool]:
    """Returns the condition that an entry's subject is this text, or an id that starts with it."""
    start = text.lower()
    if ID_PREFIX.fullmatch(start):  # as a range, which the index serves
        return (audit.c.subject == text) | audit.c.subject.between(start, start.ljust(ID_LENGTH, "f"))
    return func.lower(audit.c.subject) == func.lower(text)
