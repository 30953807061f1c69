"""API tokens and browsers' sessions. Each is a random secret, of which only a hash is kept."""

import hashlib
import secrets
import time
from typing import Any

from sqlalchemy import exc, select

from shared.accounts.roles import Actor, Role
from shared.accounts.users import checked_name, key_of
from shared.cases.database import Database
from shared.cases.tables import sessions, tokens, users
from shared.errors import InputError

SESSION_S = 12 * 3600  # a shift
TOKEN_PREFIX = "rr_"


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest_of(secret: str) -> str:
    """A secret of 256 random bits needs no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def add_token(database: Database, name: str, role: Role) -> str:
    secret = TOKEN_PREFIX + new_secret()
    row = {"id": key_of(name), "name": checked_name(name), "role": role, "digest": digest_of(secret)}
    try:
        with database.writing() as connection:
            connection.execute(tokens.insert(), row | {"made_at": time.time()})
    except exc.IntegrityError:
        raise InputError("There is already a token of that name.") from None
    return secret


def revoke_token(database: Database, name: str) -> None:
    with database.writing() as connection:
        if not connection.execute(tokens.delete().where(tokens.c.id == key_of(name))).rowcount:
            raise InputError("There is no such token; `readroom tokens list` shows them.")


def list_tokens(database: Database) -> list[Any]:
    with database.reading() as connection:
        return list(connection.execute(select(*tokens.c["name", "role", "made_at"]).order_by(tokens.c.name)))


def holder_of_token(database: Database, secret: str) -> Actor | None:
    if not secret.startswith(TOKEN_PREFIX):
        return None
    with database.reading() as connection:
        row = connection.execute(tokens.select().where(tokens.c.digest == digest_of(secret))).first()
    return Actor(row.name, row.role, "token") if row else None


def open_session(database: Database, name: str, secret: str) -> None:
    """From now on, whoever has this new secret is signed in as the user."""
    now = time.time()
    with database.writing() as connection:
        connection.execute(sessions.delete().where(sessions.c.expires_at < now))
        row = {"digest": digest_of(secret), "user_id": key_of(name), "expires_at": now + SESSION_S}
        connection.execute(sessions.insert(), row)


def close_session(database: Database, secret: str) -> None:
    with database.writing() as connection:
        connection.execute(sessions.delete().where(sessions.c.digest == digest_of(secret)))


def holder_of_session(database: Database, secret: str) -> Actor | None:
    alive = (sessions.c.digest == digest_of(secret)) & (sessions.c.expires_at > time.time())
    with database.reading() as connection:
        row = connection.execute(select(*users.c["name", "role"]).join(sessions).where(alive)).first()
    return Actor(row.name, row.role, "dashboard") if row else None
