"""Cases as callers see them: each once, at its current revision."""

from typing import Any

from sqlalchemy import ColumnElement, select

from shared.cases.database import Database
from shared.cases.tables import cases, deliveries, jobs, revisions, studies
from shared.records.base import Record

FINISHED = ("done", "failed")


class Delivery(Record):
    destination: str
    state: str
    last_error: str | None


class CaseView(Record):
    id: str
    state: str  # `receiving` while images may still change what is read; otherwise the revision's
    report: dict[str, Any] | None
    files: list[str]
    skipped: list[dict[str, Any]]  # of the whole study, as it stands now
    deliveries: list[Delivery]


def list_cases(
    database: Database, *where: ColumnElement[bool], limit: int | None = None, offset: int = 0
) -> list[CaseView]:
    """Newest first."""
    current = (revisions.c.case_id == cases.c.id) & (revisions.c.number == cases.c.revision)
    arriving = (jobs.c.stage == "ingestion") & (jobs.c.subject == cases.c.study_id)
    query = (
        select(cases.c.id, revisions.c.id.label("revision_id"), revisions.c["state", "report", "files"])
        .add_columns(studies.c.skipped, jobs.c.subject.label("arriving"))
        .select_from(cases.join(studies).outerjoin(revisions, current).outerjoin(jobs, arriving))
        .where(~cases.c.retired, *where)
        .order_by(cases.c.created_at.desc(), cases.c.id)
        .limit(limit)
        .offset(offset)
    )
    with database.reading() as connection:
        rows = connection.execute(query).all()
        sent: dict[str, list[Delivery]] = {row.revision_id: [] for row in rows}
        for delivery in connection.execute(deliveries.select().where(deliveries.c.revision_id.in_(sent))):
            sent[delivery.revision_id].append(Delivery.model_validate(delivery, from_attributes=True))
    return [
        CaseView(
            id=row.id,
            state="receiving" if row.arriving else row.state,
            report=row.report,
            files=row.files or [],
            skipped=row.skipped or [],
            deliveries=sent[row.revision_id],
        )
        for row in rows
    ]
