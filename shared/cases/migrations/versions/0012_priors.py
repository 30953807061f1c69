"""A revision names the case that it was compared with, so that deleting that case can find it."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    """Adds the column. No stored revision has a comparison."""
    op.add_column("revisions", sa.Column("prior_id", sa.String))
    op.create_index("ix_revisions_prior_id", "revisions", ["prior_id"])
