"""Priorities, and what operators see of the queues."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Adds priorities, and the tables of stages, workers and queue samples."""
    op.add_column("revisions", sa.Column("priority", sa.Integer(), nullable=False, server_default="5"))
    op.add_column("jobs", sa.Column("priority", sa.Integer(), nullable=False, server_default="5"))
    op.add_column("jobs", sa.Column("queued_at", sa.Double(), nullable=False, server_default="0"))
    op.execute("UPDATE jobs SET queued_at = due_at")
    stages = op.create_table(
        "stages",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("done", sa.BigInteger(), nullable=False),
        sa.Column("failed", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_stages")),
    )
    names = ("ingestion", "preprocessing", "segmentation", "clustering", "classification", "reporting", "delivery")
    op.bulk_insert(stages, [{"name": name, "paused": False, "done": 0, "failed": 0} for name in names])
    op.create_table(
        "workers",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("stage", sa.String(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", "stage", name=op.f("pk_workers")),
    )
    op.create_table(
        "queue_samples",
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("stage", sa.String(), nullable=False),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("oldest_wait_s", sa.Double(), nullable=False),
        sa.Column("workers", sa.Integer(), nullable=False),
        sa.Column("done", sa.BigInteger(), nullable=False),
        sa.Column("failed", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("at", "stage", name=op.f("pk_queue_samples")),
    )
