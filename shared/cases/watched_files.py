"""Which files of the watched folders have been taken in.

The rows hold digests and no names. They outlive a deleted case, so that its file is not read again.
"""

import hashlib
import os
from collections.abc import Sequence

from sqlalchemy import select

from shared.cases.database import Database, upserting
from shared.cases.tables import watched_files

DIGESTS_PER_QUERY = 500


def id_of(path: str) -> str:
    """Returns the id of the file at this absolute path."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:32]


def versions(database: Database) -> dict[str, str]:
    """Returns the version in which each file was taken in, by its id."""
    with database.reading() as connection:
        return dict(connection.execute(select(*watched_files.c["id", "version"])).all())


def known_digests(database: Database, digests: Sequence[str]) -> set[str]:
    """Returns those of the digests whose bytes have been taken in, under any name."""
    column = watched_files.c.digest
    known: set[str] = set()
    with database.reading() as connection:
        for start in range(0, len(digests), DIGESTS_PER_QUERY):
            known.update(connection.scalars(select(column).where(column.in_(digests[start:][:DIGESTS_PER_QUERY]))))
    return known


def note_taken(database: Database, files: Sequence[tuple[str, str, str | None]]) -> None:
    """Records files as taken in, each by its id, its version and the digest of its bytes."""
    rows = [{"id": file_id, "version": version, "digest": digest} for file_id, version, digest in files]
    with database.writing() as connection:
        connection.execute(upserting(connection, watched_files, ("id",), ("version", "digest")), rows)
