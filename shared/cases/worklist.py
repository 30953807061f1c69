"""The worklist: recent suspected bleeds first, then everything else, newest first."""

import time
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, and_, func, or_, select

from shared.cases.arrivals import study_id_for
from shared.cases.database import Database
from shared.cases.labels import searchable
from shared.cases.listing import CaseView, list_cases
from shared.cases.tables import cases, marks, outcomes
from shared.cases.undelivered import DeliveryFilter, has_delivery
from shared.exams import EMERGENCIES

PINNED_DAYS = 7  # older bleeds take their place in time, or they would fill the first page for good
PAGE = 50
MOST_WORDS = 8


@dataclass(frozen=True)
class Row:
    case: CaseView
    patient_name: str | None
    patient_id: str | None
    is_marked: bool


def rows_of(database: Database, case_ids: list[str]) -> list[Row]:
    """In the order given."""
    listed = {case.id: case for case in list_cases(database, cases.c.id.in_(case_ids))}
    is_marked = select(marks.c.id).where(marks.c.case_id == cases.c.id, marks.c.withdrawn_at.is_(None)).exists()
    query = select(cases.c.id, *cases.c["patient_name", "patient_id"], is_marked)
    with database.reading() as connection:
        about: dict[str, Any] = {row[0]: row[1:] for row in connection.execute(query.where(cases.c.id.in_(case_ids)))}
    return [Row(listed[one], *about[one]) for one in case_ids if one in listed and one in about]


def worklist(
    database: Database,
    *,
    text: str = "",
    exam: str = "",
    outcome: str = "",
    delivery: Literal[""] | DeliveryFilter = "",
    destination: str = "",
    offset: int = 0,
) -> tuple[list[Row], bool]:
    """A page, and whether there is another. Only narrow tables are searched; reports are read for the page alone."""
    where: list[ColumnElement[bool]] = [~cases.c.retired, *([_matching(text.strip())] if text.strip() else [])]
    where += [column == value for column, value in ((outcomes.c.exam, exam), (outcomes.c.outcome, outcome)) if value]
    if delivery:
        where.append(has_delivery(delivery, destination))
    found: Any = select(cases.c.id).outerjoin(outcomes, outcomes.c.case_id == cases.c.id).where(*where)
    found = found.order_by(cases.c.created_at.desc(), cases.c.id)
    bleeds = outcomes.alias()
    pinned = select(bleeds.c.case_id).where(
        bleeds.c.exam.in_(list(EMERGENCIES)),
        bleeds.c.outcome == "suspected",
        bleeds.c.received_at > time.time() - PINNED_DAYS * 86400,
    )
    first, rest = found.where(cases.c.id.in_(pinned)), found.where(cases.c.id.not_in(pinned))
    with database.reading() as connection:
        ids = list(connection.scalars(first.offset(offset).limit(PAGE + 1)))
        if len(ids) <= PAGE:
            count = select(func.count()).select_from(first.subquery())
            passed = offset if ids or not offset else connection.scalar(count)
            ids += connection.scalars(rest.offset(offset - (passed or 0)).limit(PAGE + 1 - len(ids)))
    return rows_of(database, ids[:PAGE]), len(ids) > PAGE


def _matching(text: str) -> ColumnElement[bool]:
    """Every word is part of the name, the patient ID or the accession number; or the text is a whole UID or id."""
    words = searchable(text).split()[:MOST_WORDS] or [text]
    named = and_(*(cases.c.search_text.contains(word, autoescape=True) for word in words))
    return or_(named, cases.c.study_id == study_id_for(text), cases.c.id == text)
