"""Connections and transactions, the same on SQLite and PostgreSQL."""

import selectors
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Insert, Table, create_engine, event, exc, make_url, text
from sqlalchemy.dialects import postgresql, sqlite

from shared.cases.database_faults import NEEDS_OWNER, explain, refuse_network_folder
from shared.errors import InputError, MisconfiguredError

MIGRATIONS = Path(__file__).with_name("migrations")
MIGRATION_LOCK = 0x52454144
SQLITE_OPTIONS = {"timeout": 20, "isolation_level": None}
# Nothing may outlive a transaction on the server (no SET, session lock or prepared statement): behind a pooler such as
# PgBouncer, the next transaction runs on another connection.
POSTGRESQL_OPTIONS = {
    "connect_timeout": 5,
    "client_encoding": "utf8",  # an SQL_ASCII database would give bytes
    "prepare_threshold": None,
    # These keep a firewall from forgetting an idle connection, and find one whose server has vanished.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
ANNOUNCED = "announced"  # the key of a transaction's list of stages in `Connection.info`
MAY_MIGRATE = text("""
    SELECT has_schema_privilege(current_schema(), 'CREATE') AND NOT EXISTS (
        SELECT FROM pg_tables
        WHERE schemaname = current_schema() AND tablename = ANY(:tables) AND NOT pg_has_role(tableowner, 'USAGE')
    )
""")


class Database:
    """A pool of connections to SQLite or PostgreSQL. An outage is raised as UnavailableError."""

    def __init__(self, url: str) -> None:
        # If set, this is called after a commit with the stage of each job that the transaction has made due.
        self.after_commit: Callable[[list[str]], None] | None = None
        address = make_url(url)
        self._is_sqlite = address.get_backend_name() == "sqlite"
        if self._is_sqlite and address.database:
            refuse_network_folder(Path(address.database))
        self._engine = create_engine(
            address if self._is_sqlite else address.set(drivername="postgresql+psycopg"),
            connect_args=SQLITE_OPTIONS if self._is_sqlite else POSTGRESQL_OPTIONS,
            hide_parameters=True,
        )
        if self._is_sqlite:
            event.listen(self._engine, "connect", _configure_sqlite)
        else:
            event.listen(self._engine, "checkout", _discard_if_closed)

    def reading(self) -> AbstractContextManager[Connection]:
        """Returns a context manager for a transaction that only reads."""
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[Connection]:
        """Returns a context manager for a transaction that writes, and commits when its block ends.

        It takes SQLite's write lock at once, since SQLite cannot wait for that lock in a transaction that has read.
        """
        return self._transaction("BEGIN IMMEDIATE")

    @contextmanager
    def single_statement(self) -> Iterator[Connection]:
        """Yields a connection on which each statement commits by itself, which saves sending BEGIN and COMMIT."""
        with _explaining(), self._engine.connect() as connection:
            connection.info[ANNOUNCED] = None
            if not self._is_sqlite:  # whose driver is always in this mode
                connection.execution_options(isolation_level="AUTOCOMMIT")
            yield connection

    def ping(self) -> None:
        """Raises UnavailableError unless the database answers a query."""
        with self.single_statement() as connection:
            connection.execute(text("SELECT 1"))

    @contextmanager
    def _transaction(self, sqlite_begin: str) -> Iterator[Connection]:
        stages: list[str] = []
        with _explaining(), self._engine.begin() as connection:
            connection.info[ANNOUNCED] = stages if self.after_commit else None
            if self._is_sqlite:
                connection.exec_driver_sql(sqlite_begin)
            yield connection
        if stages and self.after_commit:
            self.after_commit(stages)

    def check_rights(self, tables: list[str]) -> None:
        """Raises UnavailableError unless this user could make or upgrade these tables. Nothing is changed."""
        with self.writing() as connection:
            if self._is_sqlite:
                return
            connection.execute(text("SELECT txid_current()"))  # which a standby refuses
            if not connection.scalar(MAY_MIGRATE, {"tables": tables}):
                raise MisconfiguredError(NEEDS_OWNER)

    def migrate(self) -> None:
        """Brings the schema up to date. Services that start together take turns."""
        with self.writing() as connection:
            upgrade_schema(connection, "head")

    def drop_old_pages(self) -> None:
        """Empties SQLite's write-ahead log, which keeps deleted rows readable. PostgreSQL needs only its vacuum."""
        if self._is_sqlite:
            with suppress(exc.OperationalError), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Closes the pool's connections."""
        self._engine.dispose()


def upgrade_schema(connection: Connection, revision: str) -> None:
    """Migrates the schema up to this revision, or "head" for the newest, in the caller's transaction."""
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": MIGRATION_LOCK})
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        command.upgrade(config, revision)
    except CommandError as error:
        raise InputError(
            "A newer Readroom has upgraded this database. Run that version, or restore a backup."
        ) from error


def announce(connection: Connection, stage: str) -> bool:
    """Has the stage passed to the database's `after_commit`, and returns False if this process has set none."""
    stages = connection.info.get(ANNOUNCED)
    if stages is not None:
        stages.append(stage)
    return stages is not None


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError) as error:
        if explained := explain(error):
            raise explained from error
        raise


def _discard_if_closed(connection: Any, *_: object) -> None:
    """Makes the pool replace a connection that the server has closed, which shows as input on an idle socket.

    A test query would find the same, but would double the queries of an idle system.
    """
    with selectors.DefaultSelector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        if selector.select(0):
            raise exc.DisconnectionError


def _configure_sqlite(connection: Any, _: object) -> None:
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")


def upsert(connection: Connection, table: Table, key: dict[str, Any], values: dict[str, Any]) -> None:
    """Inserts a row with this key and these values, or sets the values in the row that has the key."""
    connection.execute(upserting(connection, table, tuple(key), tuple(values)), key | values)


def upserting(connection: Connection, table: Table, key: tuple[str, ...], changing: tuple[str, ...]) -> Insert:
    """Returns the statement that inserts rows, or updates the `changing` columns of those whose key exists."""
    return _upserting(connection.dialect.name, table, key, changing)


@cache
def _upserting(dialect: str, table: Table, key: tuple[str, ...], changing: tuple[str, ...]) -> Insert:
    insert = (sqlite if dialect == "sqlite" else postgresql).insert(table)
    changes = {name: insert.excluded[name] for name in changing}
    statement: Insert = insert.on_conflict_do_update(index_elements=key, set_=changes)
    return statement
