"""Copying the database to and from a backup's SQLite file, whether it is SQLite or PostgreSQL.

Tables are read as they are, not as this version defines them, so that a backup can be made before an upgrade.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import JSON, Connection, MetaData, NullPool, Table, Text, cast, create_engine, exc, func, select, sql

from shared.cases.database import Database, upgrade_schema
from shared.cases.tables import metadata
from shared.errors import InputError, UnavailableError

ROWS_AT_ONCE = 200  # a revision's row can be 100 KB


@contextmanager
def opened_copy(path: Path, *, writable: bool = False) -> Iterator[Connection]:
    """Yields a transaction on a backup's database. Unless `writable`, not even a lock file is made beside it."""
    mode = "mode=rwc" if writable else "immutable=1"
    address = f"{path.absolute().as_uri()}?{mode}"
    engine = create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(address, uri=True), poolclass=NullPool, hide_parameters=True
    )
    with engine.begin() as connection:
        yield connection


def save_database(database: Database, path: Path) -> str:
    """Writes the database, as it is at one moment, to a new file, and returns its schema's revision.

    It only reads, so a running service is not held up.
    """
    path.unlink(missing_ok=True)
    with database.reading() as source:
        revision = _revision_of(source)
    try:
        with opened_copy(path, writable=True) as copy:
            upgrade_schema(copy, revision)  # first, so that the objects are copied as soon after the moment as can be
            tables = _tables_of(copy)
            with database.reading() as source:
                if source.dialect.name == "postgresql":  # SQLite's transactions always see one moment
                    source.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                if _revision_of(source) != revision:
                    raise InputError("The database has just been upgraded. Make the backup again.")
                _copy_rows(tables, source, copy)
    except (exc.OperationalError, UnavailableError) as error:  # `reading` takes a full disk here for an outage
        cause = getattr(error.__cause__ if isinstance(error, UnavailableError) else error, "orig", None)
        if not isinstance(cause, sqlite3.Error):
            raise
        raise InputError(f"The database cannot be copied to {path}: {cause}") from error
    return revision


def load_database(path: Path, revision: str, target: Connection) -> None:
    """Replaces Readroom's tables with those of a backup, and upgrades them, all in the caller's transaction."""
    upgrade_schema(target, "head")  # so that any tables that a service has made are those that are dropped next
    metadata.drop_all(target)
    target.exec_driver_sql("DROP TABLE alembic_version")
    upgrade_schema(target, revision)
    with opened_copy(path) as copy:
        tables = _tables_of(copy)
        _copy_rows(tables, copy, target)
    if target.dialect.name == "postgresql":
        _continue_sequences(tables, target)
    upgrade_schema(target, "head")


def _revision_of(connection: Connection) -> str:
    return str(connection.execute(sql.text("SELECT version_num FROM alembic_version")).scalar_one())


def _tables_of(copy: Connection) -> list[Table]:
    """Returns the tables of a backup's database, each after those that it refers to."""
    reflected = MetaData()
    reflected.reflect(copy)
    return [table for table in reflected.sorted_tables if table.name != "alembic_version"]


def _copy_rows(tables: list[Table], source: Connection, target: Connection) -> None:
    """Makes the target's tables hold the source's rows. JSON goes as text, so that it stays exactly as it is."""
    for table in tables:
        read = [cast(each, Text) if isinstance(each.type, JSON) else each for each in table.columns]
        written = [sql.column(each.name, None if isinstance(each.type, JSON) else each.type) for each in table.columns]
        insert = sql.table(table.name, *written).insert()
        target.execute(table.delete())  # a migration may have put rows in it
        with source.execute(select(*read).execution_options(yield_per=ROWS_AT_ONCE)) as result:
            for rows in result.partitions():
                target.execute(insert, [dict(zip(table.columns.keys(), row, strict=True)) for row in rows])


def _continue_sequences(tables: list[Table], target: Connection) -> None:
    """Has PostgreSQL number new rows from after those that were copied."""
    for table in tables:
        if (serial := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            target.execute(select(func.setval(sequence, func.max(serial))))
