"""What is searched loses its punctuation, and the spaces within each part of a name."""

import re

import sqlalchemy as sa
from alembic import op
from anyascii import anyascii

revision = "0008"
down_revision = "0007"

SEARCHED = ("patient_name", "patient_id", "accession_number")
cases = sa.table("cases", *map(sa.column, ("id", "search_text", *SEARCHED)))


def upgrade() -> None:
    """Rewrites every case's search text."""
    connection, changed = op.get_bind(), []
    for case in connection.execute(sa.select(cases)):
        # A picture has none of these, and is found by its file's name.
        text = "^".join(filter(None, (getattr(case, name) for name in SEARCHED))) or case.search_text or ""
        words = (re.sub(r"[^a-z0-9]", "", anyascii(part).lower()) for part in re.split(r"[\^=,]", text))
        changed.append({"case": case.id, "search_text": " ".join(filter(None, words))})
    if changed:
        connection.execute(cases.update().where(cases.c.id == sa.bindparam("case")), changed)
