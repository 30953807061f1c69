"""API tokens and browsers' sessions. Each is a random secret, of which only a hash is kept."""

import hashlib
import secrets
import time

from sqlalchemy import exc, select

from shared.accounts.roles import Account, Actor, Role
from shared.accounts.users import checked_name, key_of
from shared.cases.database import Database
from shared.cases.tables import sessions, tokens, users
from shared.errors import InputError

SESSION_S = 12 * 3600  # a shift
TOKEN_PREFIX = "rr_"


def new_secret() -> str:
    """Returns 256 random bits as text that is safe in a URL or a cookie."""
    return secrets.token_urlsafe(32)


def digest_of(secret: str) -> str:
    """Returns a secret's SHA-256 in hexadecimal. A secret of 256 random bits needs no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def add_token(database: Database, name: str, role: Role) -> str:
    """Makes a named token and returns its secret, which cannot be had again."""
    secret = TOKEN_PREFIX + new_secret()
    row = {"id": key_of(name), "name": checked_name(name), "role": role, "digest": digest_of(secret)}
    try:
        with database.writing() as connection:
            connection.execute(tokens.insert(), row | {"made_at": time.time()})
    except exc.IntegrityError:
        raise InputError("There is already a token of that name.") from None
    return secret


def revoke_token(database: Database, name: str) -> None:
    """Deletes the token of this name."""
    with database.writing() as connection:
        if not connection.execute(tokens.delete().where(tokens.c.id == key_of(name))).rowcount:
            raise InputError("There is no such token; `readroom tokens list` shows them.")


def list_tokens(database: Database) -> list[Account]:
    """Returns the named tokens, in the order of their names."""
    with database.reading() as connection:
        rows = connection.execute(select(*tokens.c["name", "role", "made_at"]).order_by(tokens.c.name))
        return [Account(*row) for row in rows]


def holder_of_token(database: Database, secret: str) -> Actor | None:
    """Returns the actor whose token has this secret, or None."""
    if not secret.startswith(TOKEN_PREFIX):
        return None
    with database.reading() as connection:
        row = connection.execute(tokens.select().where(tokens.c.digest == digest_of(secret))).first()
    return Actor(row.name, row.role, "token") if row else None


def open_session(database: Database, name: str, secret: str) -> None:
    """Signs the user in: for `SESSION_S` seconds, whoever has this new secret acts as them."""
    now = time.time()
    with database.writing() as connection:
        connection.execute(sessions.delete().where(sessions.c.expires_at < now))
        row = {"digest": digest_of(secret), "user_id": key_of(name), "expires_at": now + SESSION_S}
        connection.execute(sessions.insert(), row)


def close_session(database: Database, secret: str) -> None:
    """Ends the session that has this secret, if there is one."""
    with database.writing() as connection:
        connection.execute(sessions.delete().where(sessions.c.digest == digest_of(secret)))


def holder_of_session(database: Database, secret: str) -> Actor | None:
    """Returns the user whose unexpired session has this secret, or None."""
    alive = (sessions.c.digest == digest_of(secret)) & (sessions.c.expires_at > time.time())
    with database.reading() as connection:
        row = connection.execute(select(*users.c["name", "role"]).join(sessions).where(alive)).first()
    return Actor(row.name, row.role, "dashboard") if row else None
