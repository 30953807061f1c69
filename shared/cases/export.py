"""The stored cases as rows of the case table."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, select

from shared.case_table import CaseDetails, case_row
from shared.cases.database import Database
from shared.cases.listing import SHOWN_STATE
from shared.cases.revisions import IS_RESULT
from shared.cases.tables import cases, revisions, studies
from shared.records.report import Report

CASES_PER_QUERY = 500


def export_rows(
    database: Database, *where: ColumnElement[bool], limit: int | None = None, offset: int = 0
) -> Iterator[dict[str, Any]]:
    """Returns the rows of the cases that now meet the conditions, newest first.

    Reports are loaded a few hundred at a time, so a slow reader holds neither much memory nor a connection.
    """
    query = select(cases.c.id).where(~cases.c.retired, *where).order_by(cases.c.created_at.desc(), cases.c.id)
    with database.reading() as connection:
        ids = list(connection.scalars(query.limit(limit).offset(offset)))
    batches = (ids[start : start + CASES_PER_QUERY] for start in range(0, len(ids), CASES_PER_QUERY))
    return (row for batch in batches for row in _rows(database, batch))


def _rows(database: Database, ids: list[str]) -> Iterator[dict[str, Any]]:
    labels = cases.c["id", "name", "reference", "patient_id", "accession_number", "studied_at"]
    query = (
        select(*labels, cases.c.created_at, studies.c.uid, SHOWN_STATE, revisions.c.report)
        .select_from(cases.join(studies).outerjoin(revisions, IS_RESULT))
        .where(cases.c.id.in_(ids))
        .order_by(cases.c.created_at.desc(), cases.c.id)
    )
    with database.reading() as connection:
        found = connection.execute(query).all()
    for row in found:
        details = CaseDetails(
            **{column.name: getattr(row, column.name) for column in labels},
            received_at=datetime.fromtimestamp(row.created_at, UTC),
            study_uid=row.uid,
            state=row.state,
        )
        yield case_row(details, Report.model_validate(row.report) if row.report else None)
