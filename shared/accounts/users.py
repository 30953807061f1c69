"""People who sign in. Names are the same in any case of letters."""

import hashlib
import re
import threading
import time
import unicodedata
import uuid
from typing import Any

from sqlalchemy import Connection, exc, func, select
from werkzeug.security import check_password_hash, generate_password_hash

from shared.accounts.roles import Role
from shared.cases.database import Database
from shared.cases.tables import sessions, sign_in_attempts, users
from shared.errors import InputError

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 1024
THROTTLE_S = 300
# Failures within that time. One address cannot lock a name out for the others.
MOST_FAILURES = {"name and address": 5, "address": 30, "name": 50}

_hashing = threading.Semaphore(2)  # scrypt takes 32 MB a time


class ThrottledError(Exception):
    """Too many sign-ins have failed of late."""


def checked_name(name: str) -> str:
    name = _normal(name).strip()
    if not (name.isprintable() and re.fullmatch(r"\w.{0,99}", name)):
        raise InputError("A name starts with a letter or a digit, and has at most 100 printable characters.")
    return name


def key_of(name: str) -> str:
    return hashlib.sha256(_normal(name).strip().casefold().encode(errors="replace")).hexdigest()[:32]


def add_user(database: Database, name: str, role: Role, password: str) -> None:
    row = {"id": key_of(name), "name": checked_name(name), "role": role, "password_hash": _hashed(password)}
    try:
        with database.writing() as connection:
            connection.execute(users.insert(), row | {"made_at": time.time()})
    except exc.IntegrityError:
        raise InputError("There is already a user of that name.") from None


def set_password(database: Database, name: str, password: str) -> None:
    """Signs the user out everywhere."""
    hashed = _hashed(password)
    with database.writing() as connection:
        _sign_out(connection, name)
        _change(connection, users.update().values(password_hash=hashed), name)


def set_role(database: Database, name: str, role: Role) -> None:
    with database.writing() as connection:
        if role != "admin":
            _keep_an_admin(connection, name)
        _change(connection, users.update().values(role=role), name)


def remove_user(database: Database, name: str) -> None:
    with database.writing() as connection:
        _keep_an_admin(connection, name)
        _sign_out(connection, name)
        _change(connection, users.delete(), name)


def list_users(database: Database) -> list[Any]:
    with database.reading() as connection:
        return list(connection.execute(select(*users.c["id", "name", "role", "made_at"]).order_by(users.c.name)))


def check_password(database: Database, name: str, password: str) -> tuple[str | None, bool]:
    """The user's name as it is stored, if there is one, and whether the password is theirs."""
    with database.reading() as connection:
        user = connection.execute(users.select().where(users.c.id == key_of(name))).first()
    with _hashing:
        if user:
            return user.name, check_password_hash(user.password_hash, _normal(password))
        generate_password_hash("")  # so that the time taken does not tell which names exist
    return None, False


def count_attempt(database: Database, name: str, address: str) -> None:
    """It counts as failed until it is forgiven, so that attempts made side by side are throttled too."""
    tried, now = sign_in_attempts.c, time.time()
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
    tried = sign_in_attempts.c
    with database.writing() as connection:
        connection.execute(sign_in_attempts.delete().where(tried.user_id == key_of(name), tried.address == address))


def _normal(text: str) -> str:
    """Keyboards compose accents in different ways."""
    return unicodedata.normalize("NFKC", text)


def _hashed(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise InputError(f"A password has from {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")
    with _hashing:
        return generate_password_hash(_normal(password))


def _change(connection: Connection, statement: Any, name: str) -> None:
    if not connection.execute(statement.where(users.c.id == key_of(name))).rowcount:
        raise InputError("There is no such user; `readroom users list` shows them.")


def _keep_an_admin(connection: Connection, leaving: str) -> None:
    """The admins are locked, so that the last two cannot go at the same moment."""
    admins = select(users.c.id).where(users.c.role == "admin").order_by(users.c.id).with_for_update()
    if connection.scalars(admins).all() == [key_of(leaving)]:
        raise InputError("That is the last admin. Make another user an admin first.")


def _sign_out(connection: Connection, name: str) -> None:
    connection.execute(sessions.delete().where(sessions.c.user_id == key_of(name)))
