"""A delivery of many images remembers how far it has come."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    """Adds the count of images that a destination has confirmed."""
    op.add_column("deliveries", sa.Column("images_sent", sa.Integer, nullable=False, server_default="0"))
