"""The people who sign in to the dashboard. A name is the same in upper and lower case."""

import hashlib
import re
import threading
import time
import unicodedata
import uuid

from sqlalchemy import Connection, Delete, Update, exc, func, select
from werkzeug.security import check_password_hash, generate_password_hash

from shared.accounts.roles import Account, Role
from shared.cases.database import Database
from shared.cases.tables import sessions, sign_in_attempts, users
from shared.errors import InputError

SHORTEST_PASSWORD = 12
LONGEST_PASSWORD = 1024
THROTTLE_S = 300
# How many sign-ins may fail within that time. The limit for a name is the highest, so that one address cannot lock
# a user out at the others.
MOST_FAILURES = {"name and address": 5, "address": 30, "name": 50}

_hashing = threading.Semaphore(2)  # scrypt takes 32 MB a time


class ThrottledError(Exception):
    """Too many sign-ins have failed of late."""


def checked_name(name: str) -> str:
    """Returns the name as it is stored, or raises an `InputError` if it cannot be a name."""
    name = _normalised(name).strip()
    if not (name.isprintable() and re.fullmatch(r"\w.{0,99}", name)):
        raise InputError("A name starts with a letter or a digit, and has at most 100 printable characters.")
    return name


def key_of(name: str) -> str:
    """Returns the database key of a name, which is the same however its letters are cased or its accents composed."""
    return hashlib.sha256(_normalised(name).strip().casefold().encode(errors="replace")).hexdigest()[:32]


def add_user(database: Database, name: str, role: Role, password: str) -> None:
    """Adds a user, unless the name is taken or the password is too short or too long."""
    row = {"id": key_of(name), "name": checked_name(name), "role": role, "password_hash": _hashed(password)}
    try:
        with database.writing() as connection:
            connection.execute(users.insert(), row | {"made_at": time.time()})
    except exc.IntegrityError:
        raise InputError("There is already a user of that name.") from None


def set_password(database: Database, name: str, password: str) -> None:
    """Changes a user's password, and signs them out everywhere."""
    hashed = _hashed(password)
    with database.writing() as connection:
        _sign_out(connection, name)
        _change(connection, users.update().values(password_hash=hashed), name)


def set_role(database: Database, name: str, role: Role) -> None:
    """Changes a user's role, unless that would leave no admin."""
    with database.writing() as connection:
        if role != "admin":
            _keep_an_admin(connection, name)
        _change(connection, users.update().values(role=role), name)


def remove_user(database: Database, name: str) -> None:
    """Removes a user and ends their sessions, unless they are the last admin."""
    with database.writing() as connection:
        _keep_an_admin(connection, name)
        _sign_out(connection, name)
        _change(connection, users.delete(), name)


def list_users(database: Database) -> list[Account]:
    """Returns the users, in the order of their names."""
    with database.reading() as connection:
        rows = connection.execute(select(*users.c["name", "role", "made_at"]).order_by(users.c.name))
        return [Account(*row) for row in rows]


def check_password(database: Database, name: str, password: str) -> tuple[str | None, bool]:
    """Returns the user's name as it is stored, or None if there is no such user, and whether the password is theirs."""
    with database.reading() as connection:
        user = connection.execute(users.select().where(users.c.id == key_of(name))).first()
    with _hashing:
        if user:
            return user.name, check_password_hash(user.password_hash, _normalised(password))
        generate_password_hash("")  # so that the time taken does not tell which names exist
    return None, False


def count_attempt(database: Database, name: str, address: str) -> None:
    """Counts a sign-in as failed, or raises `ThrottledError` if too many have.

    It is counted before the password is checked, so that attempts made side by side are throttled too.
    """
    tried = sign_in_attempts.c
    now = time.time()
    same = {"name": tried.user_id == key_of(name), "address": tried.address == address}
    same["name and address"] = same["name"] & same["address"]
    with database.writing() as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("LOCK TABLE sign_in_attempts IN EXCLUSIVE MODE")
        connection.execute(sign_in_attempts.delete().where(tried.at < now - THROTTLE_S))
        for kind, most in MOST_FAILURES.items():
            if (connection.scalar(select(func.count(tried.id)).where(same[kind])) or 0) >= most:
                raise ThrottledError
        row = {"id": uuid.uuid4().hex, "user_id": key_of(name), "address": address, "at": now}
        connection.execute(sign_in_attempts.insert(), row)


def forgive_attempts(database: Database, name: str, address: str) -> None:
    """Forgets the failed sign-ins of this name from this address."""
    tried = sign_in_attempts.c
    with database.writing() as connection:
        connection.execute(sign_in_attempts.delete().where(tried.user_id == key_of(name), tried.address == address))


def _normalised(text: str) -> str:
    """Returns the text in one Unicode form, since keyboards compose accents in different ways."""
    return unicodedata.normalize("NFKC", text)


def _hashed(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise InputError(f"A password has from {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")
    with _hashing:
        return generate_password_hash(_normalised(password))


def _change(connection: Connection, statement: Update | Delete, name: str) -> None:
    if not connection.execute(statement.where(users.c.id == key_of(name))).rowcount:
        raise InputError("There is no such user; `readroom users list` shows them.")


def _keep_an_admin(connection: Connection, leaving: str) -> None:
    """Raises if `leaving` is the last admin. The rows are locked, so that the last two cannot go at once."""
    admins = select(users.c.id).where(users.c.role == "admin").order_by(users.c.id).with_for_update()
    if connection.scalars(admins).all() == [key_of(leaving)]:
        raise InputError("That is the last admin. Make another user an admin first.")


def _sign_out(connection: Connection, name: str) -> None:
    connection.execute(sessions.delete().where(sessions.c.user_id == key_of(name)))
