"""The worklist: what a search names exactly first, then recent suspected bleeds, then everything else, newest first."""

import re
import time
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Select, and_, func, or_, select

from shared.cases.arrivals import study_id_for
from shared.cases.database import Database
from shared.cases.labels import search_words
from shared.cases.listing import CaseView, list_cases
from shared.cases.marks import STANDS
from shared.cases.tables import backfills, cases, marks, outcomes
from shared.cases.undelivered import DeliveryFilter, has_delivery
from shared.exams import EMERGENCIES

PINNED_DAYS = 7  # older bleeds take their place in time, or they would fill the first page for good
PAGE = 50
MOST_WORDS = 8
SHORT_ID = re.compile(r"[0-9a-f]{8,32}")
PATIENT_COLUMNS = ("patient_name", "patient_id", "issuer", "birth_date", "sex", "studied_at")


@dataclass(frozen=True)
class Row:
    """One line of the worklist: a case, its patient, and whether an expert has marked it."""

    case: CaseView
    patient_name: str | None
    patient_id: str | None
    issuer: str | None
    birth_date: str | None
    sex: str | None
    studied_at: str | None
    is_marked: bool


def rows_of(database: Database, case_ids: list[str]) -> list[Row]:
    """Returns the worklist's rows for these cases, in the order given."""
    listed = {case.id: case for case in list_cases(database, cases.c.id.in_(case_ids))}
    is_marked = select(marks.c.id).where(marks.c.case_id == cases.c.id, STANDS).exists()
    query = select(cases.c.id, *cases.c[PATIENT_COLUMNS], is_marked)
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
    """Returns a page of the worklist, and whether another follows.

    Only narrow tables are searched; reports are read for the page alone.
    """
    where: list[ColumnElement[bool]] = [~cases.c.retired]
    if exam:
        where.append(outcomes.c.exam == exam)
    if outcome:
        where.append(outcomes.c.outcome == outcome)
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
    # A back-fill's bleeds are old, and would bury today's.
    is_live = (cases.c.delivery_scope == "all") | cases.c.study_id.not_in(select(backfills.c.study_id))
    is_pinned = cases.c.id.in_(pinned) & is_live
    matches = [found]
    text = text.strip()
    if text:
        exact = _named_by(text)
        matches = [found.where(cases.c.id.in_(exact)), found.where(_containing(text), cases.c.id.not_in(exact))]
    # SQLite tests conditions in the order given, and the text rules out the most.
    groups = [match.where(rank) for match in matches for rank in (is_pinned, ~is_pinned)]
    with database.reading() as connection:
        ids = _page_of(connection, groups, offset)
    return rows_of(database, ids[:PAGE]), len(ids) > PAGE


def _page_of(connection: Connection, groups: list[Select[Any]], offset: int) -> list[str]:
    """Returns a page of ids and one more, from the groups' results laid end to end."""
    ids: list[str] = []
    for group in groups:
        ids += connection.scalars(group.offset(offset).limit(PAGE + 1 - len(ids)))
        if len(ids) > PAGE:
            break
        if ids:
            offset = 0
        elif offset:
            offset -= connection.scalar(select(func.count()).select_from(group.subquery())) or 0
    return ids


def _named_by(text: str) -> Select[Any]:
    """Selects the cases whose patient ID, accession number, reference, study UID or id (all indexed) is the text."""
    named = cases.alias().c
    spellings = {text, text.upper(), text.lower()}
    exact = [
        named.patient_id.in_(spellings),
        named.accession_number.in_(spellings),
        named.reference.in_(spellings),
        named.study_id == study_id_for(text),
    ]
    start = text.lower()
    if SHORT_ID.fullmatch(start):
        exact.append(named.id.between(start, start.ljust(32, "f")))
    return select(named.id).where(or_(*exact))


def _containing(text: str) -> ColumnElement[bool]:
    """Returns the condition that the text is in a case's reference, or each word in its name, ID or accession."""
    words = search_words("^".join(text.split()))[:MOST_WORDS] or [text]
    has_words = and_(*(cases.c.search_text.contains(word, autoescape=True) for word in words))
    return has_words | (cases.c.reference.is_not(None) & cases.c.reference.icontains(text, autoescape=True))
