"""What lists filter and search by moves next to the case, and queues get the indexes that they are read by."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    """Copies the columns that lists filter by into the table of cases, and indexes the jobs."""
    for name, kind in (("state", sa.String), ("changed_at", sa.Double), ("exam", sa.String), ("outcome", sa.String)):
        op.add_column("cases", sa.Column(name, kind))
    cases = sa.table("cases", *map(sa.column, ("id", "revision", "state", "changed_at", "exam", "outcome")))
    columns = (*map(sa.column, ("case_id", "number", "state", "changed_at")), sa.column("report", sa.JSON))
    revisions = sa.table("revisions", *columns).c
    current = cases.update().where(revisions.case_id == cases.c.id, revisions.number == cases.c.revision)
    reported = {key: revisions.report[key].as_string() for key in ("exam", "outcome")}
    op.execute(current.values(state=revisions.state, changed_at=revisions.changed_at, **reported))
    op.execute("DELETE FROM outcomes WHERE case_id IN (SELECT id FROM cases WHERE retired)")

    op.add_column("cases", sa.Column("search_text", sa.String))
    op.execute("UPDATE cases SET search_text = (SELECT search_text FROM studies WHERE studies.id = cases.study_id)")
    op.drop_index("ix_studies_search_text_id", "studies")
    op.drop_column("studies", "search_text")

    op.drop_index("ix_jobs_stage_due_at", "jobs")
    op.create_index(op.f("ix_jobs_stage_priority_queued_at"), "jobs", ["stage", "priority", "queued_at"])
    op.create_index(op.f("ix_jobs_stage_woken_at"), "jobs", ["stage", "woken_at"])
