"""Which results go to the PACS, and when. A delivery is retried for as long as it takes."""

import time
import uuid
from typing import Any

from sqlalchemy import Connection, exists, select

from services.reporting.c_store import c_store
from shared.cases import jobs, tables
from shared.cases.database import Database
from shared.cases.revisions import result_key
from shared.cases.tables import cases, deliveries, revisions, studies
from shared.errors import UnavailableError
from shared.imaging.dicom import read_dataset
from shared.logs import log
from shared.objects import ObjectStore
from shared.settings import DicomAddress, Settings

STAGE = "delivery"
LONGEST_PAUSE_S = 20
UNCERTAIN = ("inconclusive", "not_analysed")


def request_deliveries(connection: Connection, revision_id: str, files: list[str], to: list[DicomAddress]) -> None:
    for destination in to if any(name.endswith(".dcm") for name in files) else []:
        row = {"id": uuid.uuid4().hex, "revision_id": revision_id, "destination": str(destination)}
        connection.execute(deliveries.insert(), row | {"state": "waiting", "failures": 0, "changed_at": time.time()})
        jobs.schedule(connection, STAGE, row["id"])


def deliver(settings: Settings, database: Database, store: ObjectStore, job: jobs.Job) -> None:
    with database.reading() as connection:
        delivery = connection.execute(
            select(deliveries, revisions.c["case_id", "number", "report", "files"])
            .add_columns(cases.c["study_id", "revision", "retired"], studies.c["last_image_at", "uploaded"])
            .select_from(deliveries.join(revisions).join(cases).join(studies))
            .where(deliveries.c.id == job.subject)
        ).one()
        needless = _is_needless(connection, delivery)
        hold_s = _hold_s(connection, delivery, settings.hold_s)
    if needless:
        _conclude(database, job, "withdrawn")
    elif hold_s > 0:
        with database.writing() as connection:
            jobs.release(connection, job, min(hold_s, 2), refund=True)  # an upload may end the wait early
    else:
        _send(settings, database, store, job, delivery)


def _is_needless(connection: Connection, delivery: Any) -> bool:
    """A later result has replaced this one, or the PACS already has a positive from this partial scan."""
    of_case = revisions.c.case_id == delivery.case_id
    replaced = exists().where(of_case, revisions.c.number > delivery.number, revisions.c.report.is_not(None))
    if delivery.retired or connection.scalar(select(replaced)):
        return True
    last_sent = (
        select(revisions.c.report)
        .join(deliveries)
        .where(of_case, deliveries.c.destination == delivery.destination, deliveries.c.state == "sent")
        .order_by(revisions.c.number.desc())
    )
    return all(
        report and report["outcome"] == "suspected" and report["partial"]
        for report in (delivery.report, connection.scalar(last_sent))
    )


def _hold_s(connection: Connection, delivery: Any, quiet_s: float) -> float:
    """An uncertain result waits, since better images may follow. None but a positive leaves while they are read."""
    if delivery.report["outcome"] != "suspected" and delivery.revision > delivery.number:
        return 1
    if delivery.report["outcome"] not in UNCERTAIN:
        return 0
    arriving = exists().where(tables.jobs.c.stage == "ingestion", tables.jobs.c.subject == delivery.study_id)
    if connection.scalar(select(arriving)):
        return 1
    return 0 if delivery.uploaded else float(delivery.last_image_at + quiet_s - time.time())


def _send(settings: Settings, database: Database, store: ObjectStore, job: jobs.Job, delivery: Any) -> None:
    names = [name for name in delivery.files if name.endswith(".dcm")]
    objects = [read_dataset(store.get(result_key(delivery.revision_id, name))) for name in names]
    try:
        c_store(objects, settings.ae_title, DicomAddress.parse(delivery.destination))
    except UnavailableError as error:
        log.warning("delivery failed", case=delivery.case_id, destination=delivery.destination, cause=str(error))
        failure = {"failures": delivery.failures + 1, "last_error": str(error), "changed_at": time.time()}
        with database.writing() as connection:
            jobs.release(connection, job, min(2 ** min(delivery.failures, 5), LONGEST_PAUSE_S), refund=True)
            connection.execute(deliveries.update().where(deliveries.c.id == job.subject), failure)
    else:
        _conclude(database, job, "sent")
        log.info("delivered", case=delivery.case_id, destination=delivery.destination)


def _conclude(database: Database, job: jobs.Job, state: str) -> None:
    with jobs.finishing(database, job) as connection:
        update = deliveries.update().where(deliveries.c.id == job.subject)
        connection.execute(update.values(state=state, last_error=None, changed_at=time.time()))
