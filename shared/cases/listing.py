"""Cases as callers see them: each once, at its current revision."""

import time
from datetime import UTC, datetime
from typing import Any, Self

from sqlalchemy import ColumnElement, case, exists, func, select

from shared.cases.arrivals import study_id_for
from shared.cases.database import Database
from shared.cases.deliveries import ALERT
from shared.cases.tables import cases, deliveries, images, jobs, revisions, studies
from shared.records.base import Record
from shared.records.images import ImageHeader
from shared.records.report import Skipped

FINISHED = ("done", "failed", "cancelled")
SORTING_WAIT_S = 5  # how many cases a study holds is known only once ingestion has looked at it
POLL_S = 0.05

_CURRENT = (revisions.c.case_id == cases.c.id) & (revisions.c.number == cases.c.revision)
_IS_ARRIVING = exists().where(jobs.c.stage == "ingestion", jobs.c.subject == cases.c.study_id)
_ARRIVING_STUDIES = select(jobs.c.subject).where(jobs.c.stage == "ingestion")
_FIRST_IMAGE_NAME = (
    select(images.c.header["name"].as_string())
    .where(images.c.study_id == cases.c.study_id)
    .order_by(images.c.id)
    .limit(1)
    .scalar_subquery()
)
# A revision's record is large, so it is opened only while there is no report to take the name from.
_NAME = case(
    (revisions.c.id.is_(None), _FIRST_IMAGE_NAME),
    (revisions.c.report.is_(None), revisions.c.record["selection", "name"].as_string()),
    else_=revisions.c.report["source", "name"].as_string(),
)


class Delivery(Record):
    destination: str
    output: str
    state: str
    last_error: str | None


class CaseView(Record):
    id: str
    name: str | None  # as the report's `source.name`, but known from the first image on
    state: str  # `receiving` while images may still change what is read; otherwise the revision's
    report: dict[str, Any] | None
    received_at: datetime
    study_uid: str | None
    accession_number: str | None
    files: list[str]
    skipped: list[Skipped]  # of the whole study, as it stands now
    deliveries: list[Delivery]

    @property
    def is_finished(self) -> bool:
        return self.state in FINISHED

    def named(self, name: str | None) -> Self:
        """Returns the case under another name: the same bytes may come again as another file."""
        if self.report is None:
            return self.replace(name=name)
        return self.replace(name=name, report=self.report | {"source": self.report["source"] | {"name": name}})


def of_studies(study_uids: list[str]) -> ColumnElement[bool]:
    return cases.c.study_id.in_([study_id_for(study_uid) for study_uid in study_uids])


def in_state(state: str) -> ColumnElement[bool]:
    is_arriving = cases.c.study_id.in_(_ARRIVING_STUDIES)
    return is_arriving if state == "receiving" else (cases.c.state == state) & ~is_arriving


def count_cases(database: Database, *where: ColumnElement[bool]) -> int:
    with database.reading() as connection:
        return connection.scalar(select(func.count()).where(~cases.c.retired, *where)) or 0


def await_cases(database: Database, where: ColumnElement[bool], wait_s: float) -> list[CaseView]:
    """Oldest first, once they are finished or the time is up."""
    started = time.monotonic()
    while True:
        found = list_cases(database, where)
        patience_s = max(wait_s, SORTING_WAIT_S) if any(one.state == "receiving" for one in found) else wait_s
        if all(one.is_finished for one in found) or time.monotonic() - started >= patience_s:
            return found[::-1]
        time.sleep(POLL_S)


def images_of(database: Database, case_ids: list[str]) -> dict[str, list[ImageHeader]]:
    """Returns the images that each case reads. Until ingestion has chosen among them, they are all of its study's."""
    wanted = cases.c.id.in_(case_ids)
    chosen = select(cases.c.id, revisions.c.record["selection", "images"]).join(revisions, _CURRENT).where(wanted)
    unsorted = select(cases.c.id, images.c.header).join(images, images.c.study_id == cases.c.study_id).where(wanted)
    with database.reading() as connection:
        headers: dict[str, list[Any]] = dict(connection.execute(chosen).all())
        for case_id, header in connection.execute(unsorted.where(cases.c.id.not_in(list(headers)))):
            headers.setdefault(case_id, []).append(header)
    return {case_id: [ImageHeader.model_validate(header) for header in its] for case_id, its in headers.items()}


def list_cases(
    database: Database, *where: ColumnElement[bool], limit: int | None = None, offset: int = 0
) -> list[CaseView]:
    """Newest first. The conditions are on the table of cases."""
    newest_first = (cases.c.created_at.desc(), cases.c.id)
    page = select(cases.c.id).where(~cases.c.retired, *where).order_by(*newest_first).limit(limit).offset(offset)
    state = case((_IS_ARRIVING, "receiving"), else_=revisions.c.state).label("state")
    query = (
        select(*cases.c["id", "created_at"], *revisions.c["report", "files"], state, _NAME.label("name"))
        .add_columns(*studies.c["uid", "accession_number", "skipped"])
        .select_from(cases.join(studies).outerjoin(revisions, _CURRENT))
        .where(cases.c.id.in_(page.correlate(None)))
        .order_by(*newest_first)
    )
    with database.reading() as connection:
        rows = connection.execute(query).all()
        sent: dict[str, list[Delivery]] = {row.id: [] for row in rows}
        for delivery in connection.execute(
            select(*deliveries.c["destination", "output", "state", "last_error"], revisions.c.case_id)
            .select_from(deliveries.join(revisions).join(cases))
            .where(cases.c.id.in_(sent), _CURRENT | (deliveries.c.output == ALERT))
            .order_by(deliveries.c.destination, deliveries.c.output)
        ):
            sent[delivery.case_id].append(Delivery.model_validate(delivery, from_attributes=True))
    return [
        CaseView(
            id=row.id,
            name=row.name,
            state=row.state,
            report=row.report,
            received_at=datetime.fromtimestamp(row.created_at, UTC),
            study_uid=row.uid,
            accession_number=row.accession_number,
            files=row.files or [],
            skipped=row.skipped or [],
            deliveries=sent[row.id],
        )
        for row in rows
    ]
