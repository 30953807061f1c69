"""Users, tokens, the audit trail, and what the worklist searches."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    """Adds the tables and columns that the dashboard needs."""
    op.add_column("studies", sa.Column("patient_name", sa.String()))
    op.add_column("studies", sa.Column("search_text", sa.String()))
    op.execute(
        "UPDATE studies SET search_text = lower(coalesce(patient_id, '') || ' ' || coalesce(accession_number, ''))"
    )
    op.create_index(op.f("ix_studies_search_text_id"), "studies", ["search_text", "id"])

    outcomes = op.create_table(
        "outcomes",
        *_required(sa.String, "case_id"),
        *_required(sa.Double, "received_at"),
        sa.Column("exam", sa.String()),
        *_required(sa.String, "outcome"),
        sa.PrimaryKeyConstraint("case_id", name=op.f("pk_outcomes")),
    )
    op.create_index(op.f("ix_outcomes_exam_received_at_outcome"), "outcomes", ["exam", "received_at", "outcome"])
    cases = sa.table("cases", sa.column("id"), sa.column("created_at"), sa.column("revision")).c
    revisions = sa.table("revisions", sa.column("case_id"), sa.column("number"), sa.column("report", sa.JSON)).c
    reported = sa.select(
        cases.id, cases.created_at, *(revisions.report[key].as_string() for key in ("exam", "outcome"))
    )
    current = (revisions.case_id == cases.id, revisions.number == cases.revision, revisions.report.is_not(None))
    op.execute(outcomes.insert().from_select(list(outcomes.c), reported.where(*current)))

    op.create_table(
        "users",
        *_required(sa.String, "id", "name", "role", "password_hash"),
        *_required(sa.Double, "made_at"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_users")),
    )
    op.create_table(
        "sessions",
        *_required(sa.String, "digest", "user_id"),
        *_required(sa.Double, "expires_at"),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_sessions")),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name=op.f("fk_sessions_user_id")),
    )
    op.create_table(
        "tokens",
        *_required(sa.String, "id", "name", "role", "digest"),
        *_required(sa.Double, "made_at"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_tokens")),
        sa.UniqueConstraint("digest", name=op.f("uq_tokens_digest")),
    )
    op.create_table(
        "sign_in_attempts",
        *_required(sa.String, "id", "user_id", "address"),
        *_required(sa.Double, "at"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_sign_in_attempts")),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        *_required(sa.Double, "at"),
        *_required(sa.String, "who", "via", "action", "subject", "result", "address"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit")),
    )
    op.create_index(op.f("ix_audit_who"), "audit", ["who"])
    op.create_index(op.f("ix_audit_subject"), "audit", ["subject"])
