"""Results that have not reached a destination: listing them, and getting them moving again."""

import time
from typing import Literal

from pydantic import Field
from sqlalchemy import ColumnElement, Connection, func, select

from shared.cases import jobs
from shared.cases.database import Database
from shared.cases.deliveries import STAGE, UNSENT, outputs_taken_by, settle, withdraw
from shared.cases.locks import lock_study
from shared.cases.tables import cases, deliveries, revisions
from shared.errors import InputError
from shared.logs import log
from shared.records.base import Record
from shared.settings import Settings

DeliveryFilter = Literal["undelivered", "waiting", "refused", "failed"]


class Undelivered(Record):
    """The deliveries to one destination that are in one state for one cause."""

    destination: str
    state: str
    count: int = Field(description="Objects and alerts.")
    last_error: str | None
    cases: int
    outputs: list[str]
    since: float = Field(description="When the oldest of these results was made, in seconds since 1970.")
    in_settings: bool = Field(description="Whether the settings still name the destination.")

    @property
    def is_stuck(self) -> bool:
        """Returns whether something other than waiting for their turn keeps the deliveries from leaving."""
        return self.state != "waiting" or bool(self.last_error) or not self.in_settings


def list_undelivered(connection: Connection, settings: Settings) -> list[Undelivered]:
    """Returns every delivery that is waiting, refused or failed, counted by destination, state and cause."""
    group = deliveries.c["destination", "state", "last_error"]
    unsent = select(*group).select_from(deliveries.join(revisions)).where(deliveries.c.state.in_(UNSENT))
    outputs: dict[tuple[object, ...], list[str]] = {}
    for *key, output in connection.execute(unsent.add_columns(deliveries.c.output).distinct()):
        outputs.setdefault(tuple(key), []).append(output)
    totals = (func.count(), func.count(revisions.c.case_id.distinct()), func.min(revisions.c.changed_at))
    rows = connection.execute(unsent.add_columns(*totals).group_by(*group).order_by(*group))
    return [
        Undelivered(
            destination=destination,
            state=state,
            count=count,
            last_error=cause,
            cases=case_count,
            outputs=sorted(outputs.get((destination, state, cause), [])),
            since=since,
            in_settings=destination in settings.all_destinations,
        )
        for destination, state, cause, count, case_count, since in rows
    ]


def has_delivery(state: DeliveryFilter, destination: str | None = None) -> ColumnElement[bool]:
    """Returns the condition on cases that one of their deliveries, to this destination or any, is in that state."""
    is_wanted: ColumnElement[bool] = deliveries.c.state.in_(UNSENT if state == "undelivered" else [state])
    if destination:
        is_wanted &= deliveries.c.destination == destination
    return cases.c.id.in_(select(revisions.c.case_id).select_from(deliveries.join(revisions)).where(is_wanted))


def follow_renamed_destinations(database: Database, settings: Settings) -> None:
    """Passes what waits for a name that has left the settings on to the destinations that have come in its place.

    A destination has come in its place if it is of the same sort and has had nothing of the case:
    one that was there beside it would have. If there is none, the deliveries go on waiting for the name to return.
    """
    if settings.silent:
        return
    is_stranded = (deliveries.c.state == "waiting") & deliveries.c.destination.not_in(list(settings.all_destinations))
    for outputs in {outputs_taken_by(each) for each in settings.all_destinations.values()}:
        of_sort = deliveries.c.output.in_(outputs)
        candidates = [each for each in settings.all_destinations.values() if outputs_taken_by(each) == outputs]
        for case_id, study_id in _cases_with(database, is_stranded & of_sort):
            with database.writing() as connection:
                lock_study(connection, study_id)
                served = _served_destinations(connection, case_id)
                settle(connection, settings, case_id, [each for each in candidates if each.name not in served])
                successors = _served_destinations(connection, case_id) - served
                if successors:
                    withdraw(connection, _of_case(case_id) & is_stranded & of_sort)
                    log.info("deliveries passed on", case=case_id, destinations=sorted(successors))


def try_again(database: Database, settings: Settings, destination: str) -> None:
    """Queues once more all that a destination has refused, or that could not be made for it."""
    if destination not in settings.all_destinations:
        raise InputError("The settings have no such destination.")
    has_ended = (deliveries.c.destination == destination) & deliveries.c.state.in_(("refused", "failed"))
    afresh = {"state": "waiting", "failures": 0, "last_error": None, "changed_at": time.time()}
    for case_id, study_id in _cases_with(database, has_ended):
        with database.writing() as connection:
            lock_study(connection, study_id)
            for delivery_id in connection.scalars(select(deliveries.c.id).where(_of_case(case_id), has_ended)).all():
                jobs.schedule(connection, STAGE, delivery_id)
                connection.execute(deliveries.update().where(deliveries.c.id == delivery_id), afresh)


def give_up(database: Database, settings: Settings, destination: str) -> None:
    """Withdraws all that has not reached a destination which has left the settings."""
    if destination in settings.all_destinations:
        raise InputError("This destination is still in the settings. Remove it there first.")
    is_unsent = (deliveries.c.destination == destination) & deliveries.c.state.in_(UNSENT)
    affected = _cases_with(database, is_unsent)
    if not affected:
        raise InputError("Nothing is undelivered to a destination of that name.")
    for case_id, study_id in affected:
        with database.writing() as connection:
            lock_study(connection, study_id)
            withdraw(connection, _of_case(case_id) & is_unsent)


def _cases_with(database: Database, delivery: ColumnElement[bool]) -> list[tuple[str, str]]:
    """Returns the id of each case that has such a delivery, with its study's."""
    query = select(*cases.c["id", "study_id"]).select_from(deliveries.join(revisions).join(cases)).where(delivery)
    with database.reading() as connection:
        return [(case_id, study_id) for case_id, study_id in connection.execute(query.distinct())]


def _of_case(case_id: str) -> ColumnElement[bool]:
    return deliveries.c.revision_id.in_(select(revisions.c.id).where(revisions.c.case_id == case_id))


def _served_destinations(connection: Connection, case_id: str) -> set[str]:
    served = select(deliveries.c.destination).where(_of_case(case_id), deliveries.c.state != "withdrawn")
    return set(connection.scalars(served))
