"""The files that have been taken in from watched folders are recorded."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    """Adds their table."""
    op.create_table(
        "watched_files",
        sa.Column("id", sa.String),
        sa.Column("version", sa.String, nullable=False),
        sa.Column("digest", sa.String),
        sa.PrimaryKeyConstraint("id", name="pk_watched_files"),
    )
    op.create_index("ix_watched_files_digest", "watched_files", ["digest"])
