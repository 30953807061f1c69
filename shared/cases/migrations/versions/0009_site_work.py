"""A case has a caller's reference and a scope of delivery. Back-fills and the disk's growth are recorded."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    """Adds two columns to the cases, and two tables."""
    op.add_column("cases", sa.Column("reference", sa.String))
    op.add_column("cases", sa.Column("delivery_scope", sa.String, nullable=False, server_default="all"))
    op.create_index("ix_cases_reference", "cases", ["reference"])
    op.create_table(
        "backfills",
        sa.Column("study_id", sa.String),
        sa.Column("delivery_scope", sa.String, nullable=False),
        sa.Column("until", sa.Double, nullable=False),
        sa.Column("is_complete", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("study_id", name="pk_backfills"),
    )
    op.create_table(
        "disk_samples",
        sa.Column("at", sa.Double),
        sa.Column("used_bytes", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("at", name="pk_disk_samples"),
    )
