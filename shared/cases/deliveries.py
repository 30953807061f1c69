"""What each destination is owed. Each object for each destination is a delivery of its own.

A delivery is `waiting`, and then `sent`, `refused` (the destination does not take its kind), `failed` (it could not
be made) or `withdrawn` (it is out of date). In silent mode it is `silent` from the start.
"""

import hashlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, select

from shared.cases import jobs, tables
from shared.cases.changes import differs_materially, is_emergency, may_page
from shared.cases.database import Database, upsert
from shared.cases.locks import lock_study
from shared.cases.revisions import IS_RESULT, result_of, unreported_suspicions
from shared.cases.tables import cases, deliveries, revisions
from shared.destinations import OUTPUTS, Archive, Destination, Hl7Destination, WebhookDestination, file_of, gets_alerts
from shared.errors import InputError
from shared.records.case import Case
from shared.records.report import Report, Verdict
from shared.settings import Settings

STAGE = "delivery"
ALERT = "alert"
RESULT = "result"  # what a webhook gets that hears of every finished case
UNSENT = ("waiting", "failed", "refused")

_OTHER = deliveries.alias()
_TOOK_ANOTHER = exists().where(
    _OTHER.c.revision_id == deliveries.c.revision_id,
    _OTHER.c.destination == deliveries.c.destination,
    _OTHER.c.state == "sent",
)
# Many archives refuse one kind of object for good, but one that refuses the picture, or all, has no result.
LEAVES_NO_RESULT = (deliveries.c.state == "refused") & ((deliveries.c.output == "overview") | ~_TOOK_ANOTHER)
MAY_HAVE_ARRIVED = (deliveries.c.state == "sent") | deliveries.c.unconfirmed


@dataclass(frozen=True)
class _Update:
    """What a destination should end up knowing of a case."""

    case: Case
    exam: str | None
    verdict: Verdict
    files: list[str] | None  # None while the verdict has not been reported


def settle(connection: Connection, settings: Settings, case_id: str, destinations: Iterable[Destination]) -> None:
    """Queues what each destination still lacks of the case's result, and withdraws what is out of date.

    Nothing else decides what is sent unasked. It may be called at any time under the study's lock, and calling it
    again changes nothing.
    """
    scope = connection.scalar(select(cases.c.delivery_scope).where(cases.c.id == case_id))
    for destination in destinations:
        update = _update_for(connection, case_id, destination)
        if not update:
            continue
        history = _history(connection, settings, case_id, destination)
        is_in_scope = scope == "all" or (scope == "no_alerts" and not gets_alerts(destination))
        if not (is_in_scope or history):  # what was sent by hand is followed up
            continue
        may_have_heard = any(delivery.may_have_arrived for delivery in history)
        outputs = _outputs(destination, update)
        if outputs == [ALERT] and not (may_have_heard or _should_page(update, settings.alert_within_days)):
            outputs = []
        standing = _standing_revision(history, update, outputs)
        outdated = [delivery.id for delivery in history if delivery.revision_id != standing]
        withdraw(connection, deliveries.c.id.in_(outdated))
        if not standing:
            for output in outputs:
                _request(connection, settings, update, destination, output, by_hand=False)


def outputs_taken_by(destination: Destination) -> tuple[str, ...]:
    """Returns every output that a destination of this sort can be sent."""
    if isinstance(destination, Archive):
        return OUTPUTS
    return (ALERT,) if gets_alerts(destination) else (RESULT,)


def addressed_to(destination: Destination, case_id: str, settings: Settings) -> ColumnElement[bool]:
    """Returns the condition on deliveries, joined with their revisions, that they are the case's to this destination.

    A name that has left the settings may have been its own. So an alert to such a name counts too, if it went before
    any to the present one: it must be followed up.
    """
    of_case = revisions.c.case_id == case_id
    is_own = deliveries.c.destination == destination.name
    if not gets_alerts(destination):
        return of_case & is_own
    first_own_revision = (
        select(func.min(revisions.c.number)).select_from(deliveries.join(revisions)).where(of_case, is_own)
    )
    came_before = revisions.c.number < func.coalesce(
        first_own_revision.correlate(None).scalar_subquery(), revisions.c.number + 1
    )
    was_alerted = (deliveries.c.output == ALERT) & (deliveries.c.state != "waiting") & MAY_HAVE_ARRIVED
    has_left = deliveries.c.destination.not_in(list(settings.all_destinations))
    return of_case & (is_own | (has_left & was_alerted & came_before))


def withdraw(connection: Connection, which: ColumnElement[bool]) -> None:
    """Withdraws those of these deliveries that have not been sent."""
    unsent = connection.scalars(select(deliveries.c.id).where(which, deliveries.c.state.in_(UNSENT))).all()
    if unsent:
        connection.execute(tables.jobs.delete().where(tables.jobs.c.stage == STAGE, tables.jobs.c.subject.in_(unsent)))
        withdrawn = {"state": "withdrawn", "last_error": None, "changed_at": time.time()}
        connection.execute(deliveries.update().where(deliveries.c.id.in_(unsent)), withdrawn)


def repeat_deliveries(database: Database, settings: Settings, case_id: str, name: str | None) -> list[tuple[str, str]]:
    """Queues the current result again, for the named destination or else for every archive.

    Returns the name of the destination and the output of each delivery.
    """
    known = settings.all_destinations
    if settings.silent:
        raise InputError("Silent mode is on, so nothing is sent.")
    if not known:
        raise InputError("The settings have no destination.")
    if name is not None and name not in known:
        raise InputError(f"There is no such destination. The settings have: {', '.join(known)}.")
    destinations = [known[name]] if name else [each for each in known.values() if isinstance(each, Archive)]
    asked = []
    with database.writing() as connection:
        lock_study(connection, connection.scalar(select(cases.c.study_id).where(cases.c.id == case_id)) or "")
        if not result_of(connection, case_id):
            raise InputError("The case has no result yet.")
        for destination in destinations:
            update = _update_for(connection, case_id, destination)
            if update and _is_of_interest(connection, settings, destination, update):
                for output in _outputs(destination, update):
                    _request(connection, settings, update, destination, output, by_hand=True)
                    asked.append((destination.name, output))
        settle(connection, settings, case_id, destinations)
    if not asked:
        whom = "that destination" if name else "any archive"
        raise InputError(f"The case has nothing for {whom}.")
    return asked


def _is_of_interest(connection: Connection, settings: Settings, destination: Destination, update: _Update) -> bool:
    """Returns whether the destination may be sent this. Even by hand, an alert is of an emergency or follows one up."""
    if not gets_alerts(destination) or is_emergency(update.exam, update.verdict.outcome):
        return True
    return any(delivery.may_have_arrived for delivery in _history(connection, settings, update.case.id, destination))


def _update_for(connection: Connection, case_id: str, destination: Destination) -> _Update | None:
    """Returns the case's result, or for an alert a newer suspicion, since an alert does not wait for pictures."""
    if gets_alerts(destination):
        for case in reversed(unreported_suspicions(connection, case_id)):
            assert case.suspicion is not None
            return _Update(case, case.selection.exam, case.suspicion, None)
    query = select(*revisions.c["record", "report", "files"]).where(IS_RESULT, cases.c.id == case_id, ~cases.c.retired)
    result = connection.execute(query).first()
    if not result:
        return None
    report = Report.model_validate(result.report)
    return _Update(Case.model_validate(result.record), report.exam, report, result.files)


def _history(connection: Connection, settings: Settings, case_id: str, destination: Destination) -> Sequence[Row[Any]]:
    """Returns every delivery of the case to the destination, the latest revision's first."""
    query = (
        select(*deliveries.c["id", "revision_id", "output", "state", "verdict"], *revisions.c["corrections", "report"])
        .add_columns(MAY_HAVE_ARRIVED.label("may_have_arrived"))
        .select_from(deliveries.join(revisions))
        .where(addressed_to(destination, case_id, settings))
        .order_by(revisions.c.number.desc())
    )
    return connection.execute(query).all()


def _standing_revision(history: Sequence[Row[Any]], update: _Update, outputs: list[str]) -> str | None:
    """Returns the revision that the destination has or is about to get, if that says all that the update does."""
    if any(delivery.revision_id == update.case.revision_id and delivery.state != "withdrawn" for delivery in history):
        return update.case.revision_id
    for revision_id, group in groupby(history, lambda delivery: str(delivery.revision_id)):
        of_revision = list(group)
        states = {delivery.state for delivery in of_revision}
        is_complete = {delivery.output for delivery in of_revision if delivery.state != "withdrawn"}.issuperset(outputs)
        if is_complete and states & {"waiting", "sent"} and _is_equivalent(of_revision[0], update, outputs):
            return revision_id
        if any(delivery.may_have_arrived for delivery in of_revision):  # what came before it no longer counts
            break
    return None


def _is_equivalent(delivery: Row[Any], update: _Update, outputs: list[str]) -> bool:
    """Returns whether an earlier delivery makes it needless to send the update."""
    if delivery.corrections != update.case.corrections:
        return False
    earlier = Verdict.model_validate(delivery.verdict or delivery.report)
    if not outputs:  # nothing could be made of the update, and an older suspicion is better than silence
        return earlier.outcome == update.verdict.outcome == "suspected"
    return not differs_materially(update.verdict, earlier)


def _outputs(destination: Destination, update: _Update) -> list[str]:
    """Returns what to send. A case that was not analysed says so once, in the destination's most visible form."""
    if isinstance(destination, WebhookDestination) and destination.events == "results":
        return [RESULT] if not destination.exams or update.exam in destination.exams else []
    if not isinstance(destination, Archive):
        # An HL7 receiver files a message under its patient, and only DICOM names one.
        lacks_patient = isinstance(destination, Hl7Destination) and not update.case.from_dicom
        return [ALERT] if update.exam and not lacks_patient else []
    was_analysed = update.verdict.outcome != "not_analysed"
    order: tuple[str, ...] = OUTPUTS if was_analysed else ("overview", "pdf", "measurements")
    wanted: list[str] = [each for each in order if each in destination.send and file_of(each) in (update.files or ())]
    return wanted if was_analysed else wanted[:1]


def _should_page(update: _Update, within_days: float) -> bool:
    """Returns whether the update deserves a first alert: it is an emergency in an urgent or recent study."""
    is_urgent = is_emergency(update.exam, update.verdict.outcome) and not update.verdict.is_non_urgent
    return is_urgent and may_page(update.case.selection, within_days)


def _request(
    connection: Connection, settings: Settings, update: _Update, to: Destination, output: str, *, by_hand: bool
) -> None:
    """Records one delivery, and schedules its job unless silent mode is on."""
    revision_id = update.case.revision_id
    key = hashlib.sha256(f"{revision_id}\0{to.name}\0{output}".encode()).hexdigest()[:32]
    had_arrived = connection.scalar(select(MAY_HAVE_ARRIVED).where(deliveries.c.id == key))
    row = {
        "revision_id": revision_id,
        "destination": to.name,
        "output": output,
        "verdict": update.verdict.model_dump(mode="json") if update.files is None else None,
        "by_hand": by_hand,
        "state": "silent" if settings.silent else "waiting",
        "unconfirmed": bool(had_arrived),
        "images_sent": 0,
        "failures": 0,
        "last_error": None,
        "changed_at": time.time(),
    }
    if not settings.silent:
        jobs.schedule(connection, STAGE, key)  # the job's row first, as in the transaction that finishes it
    upsert(connection, deliveries, {"id": key}, row)
