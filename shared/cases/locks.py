"""One change to a study's cases at a time."""

from sqlalchemy import Connection, String, bindparam, func, select

_LOCK = select(func.pg_advisory_xact_lock(func.hashtextextended(bindparam("study_id", type_=String), 0)))


def lock_study(connection: Connection, study_id: str) -> None:
    """Waits until no other transaction is changing the study's cases. It comes first, so that none can deadlock.

    SQLite has one writer anyway.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(_LOCK, {"study_id": study_id})
