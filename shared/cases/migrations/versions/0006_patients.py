"""A study says more of its patient, and when it was made."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for name in ("issuer", "birth_date", "sex", "studied_at"):
        op.add_column("studies", sa.Column(name, sa.String))
