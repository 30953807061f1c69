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

from sqlalchemy import ColumnElement, Connection, exists, func, select

from shared.cases import jobs, tables
from shared.cases.changes import differs_materially, is_emergency, may_page
from shared.cases.database import Database, upsert
from shared.cases.locks import lock_study
from shared.cases.revisions import IS_RESULT, result_of, unreported_suspicions
from shared.cases.tables import cases, deliveries, revisions
from shared.destinations import OUTPUTS, Archive, Destination, Hl7Destination, file_of
from shared.errors import InputError
from shared.records.case import Case
from shared.records.report import Report, Verdict
from shared.settings import Settings

STAGE = "delivery"
ALERT = "alert"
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
class _News:
    """What a destination should end up knowing of a case."""

    case: Case
    exam: str | None
    verdict: Verdict
    files: list[str] | None  # None while the verdict has not been reported


def settle(connection: Connection, settings: Settings, case_id: str, destinations: Iterable[Destination]) -> None:
    """Queue what each destination still lacks of the case's result, and withdraw what is out of date.

    Nothing else decides what is sent unasked. It may be called at any time under the study's lock, and calling it
    again changes nothing.
    """
    for destination in destinations:
        if not (news := _news_for(connection, case_id, destination)):
            continue
        history = _history(connection, settings, case_id, destination)
        was_told = any(delivery.may_have_arrived for delivery in history)
        outputs = _outputs(destination, news)
        if outputs == [ALERT] and not (was_told or _should_page(news, settings.alert_within_days)):
            outputs = []
        standing = _standing_revision(history, news, outputs)
        outdated = [delivery.id for delivery in history if delivery.revision_id != standing]
        withdraw(connection, deliveries.c.id.in_(outdated))
        if not standing:
            for output in outputs:
                _request(connection, settings, news, destination, output, by_hand=False)


def addressed_to(destination: Destination, case_id: str, settings: Settings) -> ColumnElement[bool]:
    """Return the condition on deliveries, joined with their revisions, that they are the case's to this destination.

    A name that has left the settings may have been its own. So an alert to such a name counts too, if it went before
    any to the present one: it must be followed up.
    """
    of_case, is_its_own = revisions.c.case_id == case_id, deliveries.c.destination == destination.name
    if isinstance(destination, Archive):
        return of_case & is_its_own
    its_first = select(func.min(revisions.c.number)).select_from(deliveries.join(revisions)).where(of_case, is_its_own)
    came_before = revisions.c.number < func.coalesce(
        its_first.correlate(None).scalar_subquery(), revisions.c.number + 1
    )
    was_alerted = (deliveries.c.output == ALERT) & (deliveries.c.state != "waiting") & MAY_HAVE_ARRIVED
    has_left = deliveries.c.destination.not_in(list(settings.all_destinations))
    return of_case & (is_its_own | (has_left & was_alerted & came_before))


def withdraw(connection: Connection, which: ColumnElement[bool]) -> None:
    """Withdraw those of these deliveries that have not been sent."""
    if unsent := connection.scalars(select(deliveries.c.id).where(which, deliveries.c.state.in_(UNSENT))).all():
        connection.execute(tables.jobs.delete().where(tables.jobs.c.stage == STAGE, tables.jobs.c.subject.in_(unsent)))
        withdrawn = {"state": "withdrawn", "last_error": None, "changed_at": time.time()}
        connection.execute(deliveries.update().where(deliveries.c.id.in_(unsent)), withdrawn)


def repeat_deliveries(database: Database, settings: Settings, case_id: str, name: str | None) -> list[tuple[str, str]]:
    """Send the current result again, to one destination or else to every archive. Returns destinations and outputs."""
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
            news = _news_for(connection, case_id, destination)
            if news and _is_of_interest(connection, settings, destination, news):
                for output in _outputs(destination, news):
                    _request(connection, settings, news, destination, output, by_hand=True)
                    asked.append((destination.name, output))
        settle(connection, settings, case_id, destinations)
    if not asked:
        raise InputError(f"The case has nothing for {'that destination' if name else 'any archive'}.")
    return asked


def _is_of_interest(connection: Connection, settings: Settings, destination: Destination, news: _News) -> bool:
    """Even by hand, an alert is of an emergency or follows one up."""
    if isinstance(destination, Archive) or is_emergency(news.exam, news.verdict.outcome):
        return True
    return any(delivery.may_have_arrived for delivery in _history(connection, settings, news.case.id, destination))


def _news_for(connection: Connection, case_id: str, destination: Destination) -> _News | None:
    """The case's result. An alert does not wait for a newer suspicion's pictures."""
    if not isinstance(destination, Archive):
        for case in reversed(unreported_suspicions(connection, case_id)):
            assert case.suspicion is not None
            return _News(case, case.selection.exam, case.suspicion, None)
    query = select(*revisions.c["record", "report", "files"]).where(IS_RESULT, cases.c.id == case_id, ~cases.c.retired)
    if not (result := connection.execute(query).first()):
        return None
    report = Report.model_validate(result.report)
    return _News(Case.model_validate(result.record), report.exam, report, result.files)


def _history(connection: Connection, settings: Settings, case_id: str, destination: Destination) -> Sequence[Any]:
    """Every delivery of the case to the destination, the latest revision's first."""
    query = (
        select(*deliveries.c["id", "revision_id", "output", "state", "verdict"], *revisions.c["corrections", "report"])
        .add_columns(MAY_HAVE_ARRIVED.label("may_have_arrived"))
        .select_from(deliveries.join(revisions))
        .where(addressed_to(destination, case_id, settings))
        .order_by(revisions.c.number.desc())
    )
    return connection.execute(query).all()


def _standing_revision(history: Sequence[Any], news: _News, outputs: list[str]) -> str | None:
    """The revision that the destination has or is about to get, if that says all that the news does."""
    if any(delivery.revision_id == news.case.revision_id and delivery.state != "withdrawn" for delivery in history):
        return news.case.revision_id
    for revision_id, group in groupby(history, lambda delivery: str(delivery.revision_id)):
        told = list(group)
        states = {delivery.state for delivery in told}
        is_complete = {delivery.output for delivery in told if delivery.state != "withdrawn"}.issuperset(outputs)
        if is_complete and states & {"waiting", "sent"} and _will_do(told[0], news, outputs):
            return revision_id
        if any(delivery.may_have_arrived for delivery in told):  # what came before it no longer counts
            break
    return None


def _will_do(delivery: Any, news: _News, outputs: list[str]) -> bool:
    if delivery.corrections != news.case.corrections:
        return False
    told = Verdict.model_validate(delivery.verdict or delivery.report)
    if not outputs:  # nothing could be made of the news, and an older suspicion is better than silence
        return told.outcome == news.verdict.outcome == "suspected"
    return not differs_materially(news.verdict, told)


def _outputs(destination: Destination, news: _News) -> list[str]:
    """A case that was not analysed says so once, in the most visible form that the destination gets."""
    if not isinstance(destination, Archive):
        # An HL7 receiver files a message under its patient, and only DICOM names one.
        lacks_patient = isinstance(destination, Hl7Destination) and not news.case.from_dicom
        return [ALERT] if news.exam and not lacks_patient else []
    was_analysed = news.verdict.outcome != "not_analysed"
    order: tuple[str, ...] = OUTPUTS if was_analysed else ("overview", "pdf", "measurements")
    wanted: list[str] = [each for each in order if each in destination.send and file_of(each) in (news.files or ())]
    return wanted if was_analysed else wanted[:1]


def _should_page(news: _News, within_days: float) -> bool:
    """For a first alert."""
    return is_emergency(news.exam, news.verdict.outcome) and may_page(news.case.selection, within_days)


def _request(
    connection: Connection, settings: Settings, news: _News, to: Destination, output: str, *, by_hand: bool
) -> None:
    revision_id = news.case.revision_id
    key = hashlib.sha256(f"{revision_id}\0{to.name}\0{output}".encode()).hexdigest()[:32]
    had_arrived = connection.scalar(select(MAY_HAVE_ARRIVED).where(deliveries.c.id == key))
    row = {
        "revision_id": revision_id,
        "destination": to.name,
        "output": output,
        "verdict": news.verdict.model_dump(mode="json") if news.files is None else None,
        "by_hand": by_hand,
        "state": "silent" if settings.silent else "waiting",
        "unconfirmed": bool(had_arrived),
        "failures": 0,
        "last_error": None,
        "changed_at": time.time(),
    }
    if not settings.silent:
        jobs.schedule(connection, STAGE, key)  # the job's row first, as in the transaction that finishes it
    upsert(connection, deliveries, {"id": key}, row)
