"""What operators do: watching and pausing queues, retrying, forcing and cancelling cases, and undelivered results."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, abort
from pydantic import BaseModel, ConfigDict, Field

from services.web.cases_api import Case, Text, find_case
from services.web.openapi import documented, read_body
from services.web.problems import as_conflict
from shared.cases import actions, queues, undelivered
from shared.cases.database import Database
from shared.cases.queues import Queue, Sample
from shared.cases.undelivered import Undelivered
from shared.settings import Settings


class ActionResult(Case):
    """A case after an operator's action, with what will happen to it."""

    message: str = Field(description="What will happen, in words.")


case_action = documented(replies={202: ActionResult}, errors={409: "It does not apply to the case as it stands."})


class Queues(BaseModel):
    """The queues now and over the last hour, and the results that have not been delivered."""

    queues: list[Queue]
    history: dict[str, list[Sample]] = Field(description="Of the last hour, by stage, oldest first.")
    undelivered: list[Undelivered]


class OfDestination(BaseModel):
    """The destination whose deliveries are meant."""

    model_config = ConfigDict(extra="forbid", json_schema_extra={"examples": [{"destination": "old-pacs"}]})

    destination: Text = Field(description="Its name.")


def operating_api(settings: Settings, database: Database) -> Blueprint:
    """Returns the blueprint of the operators' routes."""
    api = Blueprint("operating", __name__, url_prefix="/api/v1")

    def switch(change: Callable[[Database, str], None], stage: str) -> tuple[str, int]:
        if stage not in queues.QUEUES:
            abort(404, f"There is no such stage. The stages are {', '.join(queues.QUEUES)}.")
        change(database, stage)
        return "", 204

    def apply(action: Callable[[Database, str], str], case_id: str) -> tuple[dict[str, Any], int]:
        with as_conflict():
            message = action(database, find_case(database, case_id).id)
        return find_case(database, case_id).model_dump(mode="json") | {"message": message}, 202

    @api.get("/queues")
    @documented(replies={200: Queues})
    def index() -> dict[str, Any]:
        """List the queues, as they are and as they have been."""
        with database.reading() as connection:
            backlog = undelivered.list_undelivered(connection, settings)
        answer = Queues(queues=queues.queues(database), history=queues.history(database), undelivered=backlog)
        return answer.model_dump()

    @api.post("/queues/<stage>/pause")
    @documented(replies={204: None})
    def pause(stage: str) -> tuple[str, int]:
        """Pause a queue.

        Jobs in hand are finished, and images are still taken in.
        """
        return switch(queues.pause, stage)

    @api.post("/queues/<stage>/resume")
    @documented(replies={204: None})
    def resume(stage: str) -> tuple[str, int]:
        """Resume a queue."""
        return switch(queues.resume, stage)

    @api.post("/undelivered/retry")
    @documented(body=OfDestination, replies={204: None}, errors={409: "The settings have no such destination."})
    def try_again() -> tuple[str, int]:
        """Try a destination's refused and failed deliveries again."""
        with as_conflict():
            undelivered.try_again(database, settings, read_body(OfDestination).destination)
        return "", 204

    @api.post("/undelivered/withdraw")
    @documented(body=OfDestination, replies={204: None}, errors={409: "It is still in the settings, or lacks nothing."})
    def give_up() -> tuple[str, int]:
        """Give up the deliveries to a destination that has left the settings."""
        with as_conflict():
            undelivered.give_up(database, settings, read_body(OfDestination).destination)
        return "", 204

    @api.post("/cases/<case_id>/retry")
    @case_action
    def retry(case_id: str) -> tuple[dict[str, Any], int]:
        """Retry a failed or cancelled case."""
        return apply(actions.retry, case_id)

    @api.post("/cases/<case_id>/force")
    @case_action
    def force(case_id: str) -> tuple[dict[str, Any], int]:
        """Force a case.

        It is read now, as an urgent one: without waiting for more images, or again if it has been read. A new
        result is sent only if it differs materially.
        """
        return apply(actions.force, case_id)

    @api.post("/cases/<case_id>/cancel")
    @case_action
    def cancel(case_id: str) -> tuple[dict[str, Any], int]:
        """Cancel a case.

        It keeps the result that it has. Without one, it is reported as `not_analysed`.
        """
        return apply(actions.cancel, case_id)

    return api
