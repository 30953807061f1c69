"""Cases as callers see them: each once, with its current result."""

import time
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, Self

from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from shared.cases.arrivals import study_id_for
from shared.cases.database import Database
from shared.cases.revisions import IS_LATEST, IS_RESULT
from shared.cases.tables import cases, deliveries, images, jobs, revisions, studies
from shared.records.base import Record
from shared.records.images import DeliveryScope, ImageHeader
from shared.records.report import Reason, Skipped

FINISHED = ("done", "failed", "cancelled")
SORTING_WAIT_S = 5  # how many cases a study holds is known only once ingestion has sorted its images
POLL_S = 0.05

_IS_ARRIVING = exists().where(jobs.c.stage == "ingestion", jobs.c.subject == cases.c.study_id)
_ARRIVING_STUDIES = select(jobs.c.subject).where(jobs.c.stage == "ingestion")
_LATEST = revisions.alias()
SHOWN_STATE = case((_IS_ARRIVING, "receiving"), else_=cases.c.state).label("state")


class Delivery(Record):
    """The state of one object or alert for one destination."""

    destination: str
    output: str
    state: str
    last_error: str | None
    revision: int  # an earlier one, if the result has not changed materially since


class CaseView(Record):
    """A case with its current result."""

    id: str
    name: str | None  # as the report's `source.name`, but known from the first image on
    state: str  # `receiving` while images may still change what is read; otherwise the latest revision's
    report: dict[str, Any] | None
    later_read: Reason | None  # why a read that ended after the report's did not replace it
    received_at: datetime
    study_uid: str | None
    accession_number: str | None
    reference: str | None  # the uploader's own text
    delivery_scope: DeliveryScope  # `none` after `deliver=false`, and `no_alerts` for a back-fill
    files: list[str]
    skipped: list[Skipped]  # the patient's other files in the study, as it stands now
    deliveries: list[Delivery]

    @property
    def is_finished(self) -> bool:
        """Returns whether the latest read has ended and no images are arriving."""
        return self.state in FINISHED

    def named(self, name: str | None) -> Self:
        """Returns the case under another name: the same bytes may come again as another file."""
        if self.report is None:
            return self.replace(name=name)
        return self.replace(name=name, report=self.report | {"source": self.report["source"] | {"name": name}})


def of_studies(study_uids: list[str]) -> ColumnElement[bool]:
    """Returns the condition on cases that they belong to one of these studies."""
    return cases.c.study_id.in_([study_id_for(study_uid) for study_uid in study_uids])


def in_state(state: str) -> ColumnElement[bool]:
    """Returns the condition on cases that they are shown in this state."""
    is_arriving = cases.c.study_id.in_(_ARRIVING_STUDIES)
    return is_arriving if state == "receiving" else (cases.c.state == state) & ~is_arriving


def count_cases(database: Database, *where: ColumnElement[bool]) -> int:
    """Returns the number of cases that meet the conditions, which are on the table of cases."""
    with database.reading() as connection:
        return connection.scalar(select(func.count()).where(~cases.c.retired, *where)) or 0


def await_cases(database: Database, where: ColumnElement[bool], wait_s: float) -> list[CaseView]:
    """Returns the matching cases, oldest first, once they are finished or `wait_s` seconds have passed."""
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
    chosen = select(cases.c.id, revisions.c.record["selection", "images"]).join(revisions, IS_LATEST).where(wanted)
    unsorted = select(cases.c.id, images.c.header).join(images, images.c.study_id == cases.c.study_id).where(wanted)
    with database.reading() as connection:
        headers: dict[str, list[Any]] = dict(connection.execute(chosen).all())
        for case_id, header in connection.execute(unsorted.where(cases.c.id.not_in(list(headers)))):
            headers.setdefault(case_id, []).append(header)
    return {case_id: [ImageHeader.model_validate(header) for header in stored] for case_id, stored in headers.items()}


def list_cases(
    database: Database, *where: ColumnElement[bool], limit: int | None = None, offset: int = 0
) -> list[CaseView]:
    """Returns the cases that meet the conditions, which are on the table of cases, newest first."""
    newest_first = (cases.c.created_at.desc(), cases.c.id)
    page = select(cases.c.id).where(~cases.c.retired, *where).order_by(*newest_first).limit(limit).offset(offset)
    is_later = (_LATEST.c.case_id == cases.c.id) & (_LATEST.c.number == cases.c.revision)
    query = (
        select(*cases.c["id", "name", "created_at", "accession_number", "skipped"], studies.c.uid, SHOWN_STATE)
        .add_columns(*cases.c["reference", "delivery_scope"])
        .add_columns(*revisions.c["report", "files"], _LATEST.c.report["reason"].label("later_read"))
        .select_from(cases.join(studies).outerjoin(revisions, IS_RESULT))
        .outerjoin(_LATEST, is_later & (cases.c.revision > cases.c.result))
        .where(cases.c.id.in_(page.correlate(None)))
        .order_by(*newest_first)
    )
    with database.reading() as connection:
        rows = connection.execute(query).all()
        sent = _latest_deliveries(connection, [row.id for row in rows])
    return [
        CaseView(
            id=row.id,
            name=row.name,
            state=row.state,
            report=row.report,
            later_read=row.later_read,
            received_at=datetime.fromtimestamp(row.created_at, UTC),
            study_uid=row.uid,
            accession_number=row.accession_number,
            reference=row.reference,
            delivery_scope=row.delivery_scope,
            files=row.files or [],
            skipped=row.skipped or [],
            deliveries=sent[row.id],
        )
        for row in rows
    ]


def _latest_deliveries(connection: Connection, case_ids: list[str]) -> dict[str, list[Delivery]]:
    """Returns by case, for each destination, the deliveries of the last revision that has left or still may."""
    query = (
        select(*deliveries.c["destination", "output", "state", "last_error"], revisions.c.case_id)
        .add_columns(revisions.c.number.label("revision"))
        .select_from(deliveries.join(revisions))
        .where(revisions.c.case_id.in_(case_ids))
        .order_by(revisions.c.case_id, deliveries.c.destination, deliveries.c.output)
    )
    latest: dict[str, list[Delivery]] = {case_id: [] for case_id in case_ids}
    for (case_id, _), rows in groupby(connection.execute(query), lambda row: (row.case_id, row.destination)):
        history = [Delivery.model_validate(row, from_attributes=True) for row in rows]
        last = max(history, key=lambda delivery: (delivery.state != "withdrawn", delivery.revision))
        latest[case_id] += [delivery for delivery in history if delivery.revision == last.revision]
    return latest
