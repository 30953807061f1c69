"""Workers count their jobs without sharing a row, and the sweeper finds the next due job in an index."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    """Adds the table of recently ended attempts, and the due time to the index of unwoken jobs."""
    op.create_table(
        "ended_attempts",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        sa.Column("stage", sa.String, nullable=False),
        sa.Column("outcome", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ended_attempts")),
    )
    op.drop_index("ix_jobs_stage_woken_at", "jobs")
    op.create_index(op.f("ix_jobs_stage_woken_at_due_at"), "jobs", ["stage", "woken_at", "due_at"])
