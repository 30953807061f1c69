"""Asking for results and alerts to be sent. Each object for each destination is a delivery of its own.

A delivery is `waiting`, and then `sent`, `refused` (the destination does not take its kind), `failed` (it could not
be made) or `withdrawn` (it is out of date). In silent mode it is `silent` from the start.
"""

import hashlib
import time
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, exists, select

from shared.cases import jobs
from shared.cases.database import Database, upsert
from shared.cases.tables import cases, deliveries, revisions
from shared.destinations import OUTPUTS, Archive, Destination, Hl7Destination, file_of
from shared.errors import InputError
from shared.records.case import Case
from shared.records.report import Verdict
from shared.settings import Settings

STAGE = "delivery"
ALERT = "alert"

_OTHER = deliveries.alias()
_TOOK_ANOTHER = exists().where(
    _OTHER.c.revision_id == deliveries.c.revision_id,
    _OTHER.c.destination == deliveries.c.destination,
    _OTHER.c.state == "sent",
)
# Many archives refuse one kind of object for good, but one that refuses the picture, or all, has no result.
LEAVES_NO_RESULT = (deliveries.c.state == "refused") & ((deliveries.c.output == "overview") | ~_TOOK_ANOTHER)


def request_results(
    connection: Connection, settings: Settings, case: Case, outcome: str, files: Collection[str]
) -> None:
    for name, destination in settings.all_destinations.items():
        for output in _outputs(destination, outcome, files):
            _request(connection, settings, _id(case.revision_id, name, output), case.revision_id, name, output)


def request_alert(connection: Connection, settings: Settings, case: Case, verdict: Verdict) -> None:
    """Once per case and destination, however many revisions raise the suspicion."""
    for name, destination in settings.all_destinations.items():
        # An HL7 receiver files a message under its patient, and only DICOM names one.
        if isinstance(destination, Archive) or (isinstance(destination, Hl7Destination) and not case.from_dicom):
            continue
        alert_id = _id(case.id, name, ALERT)
        if connection.scalar(select(deliveries.c.state).where(deliveries.c.id == alert_id)) not in ("waiting", "sent"):
            _request(
                connection, settings, alert_id, case.revision_id, name, ALERT, verdict=verdict.model_dump(mode="json")
            )


def repeat_deliveries(database: Database, settings: Settings, case_id: str, name: str | None) -> list[tuple[str, str]]:
    """Send the current result again, to one destination or else to every archive. Returns destinations and outputs."""
    known = settings.all_destinations
    if settings.silent:
        raise InputError("Silent mode is on, so nothing is sent.")
    if not known:
        raise InputError("The settings have no destination.")
    if name is not None and name not in known:
        raise InputError(f"There is no such destination. The settings have: {', '.join(known)}.")
    current = select(revisions).join(cases).where(cases.c.id == case_id, revisions.c.number == cases.c.revision)
    asked = []
    with database.writing() as connection:
        revision = connection.execute(current).first()
        if revision is None or revision.report is None:
            raise InputError("The case has no result yet.")
        for to in known if name is None else [name]:
            for output in _outputs(known[to], revision.report["outcome"], revision.files):
                _request(connection, settings, _id(revision.id, to, output), revision.id, to, output, by_hand=True)
                asked.append((to, output))
        alert = connection.execute(select(deliveries).where(deliveries.c.id == _id(case_id, name or "", ALERT))).first()
        if alert and revision.report["outcome"] != "nothing_detected":
            _request(connection, settings, alert.id, alert.revision_id, alert.destination, ALERT, by_hand=True)
            asked.append((alert.destination, ALERT))
    if not asked:
        raise InputError(
            "The case has nothing for that destination." if name else "The case has nothing for any archive."
        )
    return asked


def _outputs(destination: Destination, outcome: str, files: Collection[str]) -> list[str]:
    """A case that was not analysed says so once, in the most visible form that the destination gets."""
    if not isinstance(destination, Archive):
        return []
    order: tuple[str, ...] = ("overview", "pdf", "measurements") if outcome == "not_analysed" else OUTPUTS
    wanted: list[str] = [output for output in order if output in destination.send and file_of(output) in files]
    return wanted[:1] if outcome == "not_analysed" else wanted


def _id(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def _request(
    connection: Connection, settings: Settings, key: str, revision_id: str, to: str, output: str, **more: Any
) -> None:
    row = {"revision_id": revision_id, "destination": to, "output": output, "changed_at": time.time()}
    fresh = {"state": "silent" if settings.silent else "waiting", "failures": 0, "last_error": None, "by_hand": False}
    if not settings.silent:
        jobs.schedule(connection, STAGE, key)  # the job's row first, as in the transaction that finishes it
    upsert(connection, deliveries, {"id": key}, row | fresh | more)
