"""What operators do: watching and pausing queues, retrying, forcing and cancelling cases, and deleting."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, abort
from pydantic import BaseModel, ConfigDict, Field, RootModel

from services.web.access import already_recorded, current_deed
from services.web.cases_api import Case, Text, find_case
from services.web.openapi import documented, read_body
from services.web.problems import as_conflict
from shared.cases import actions, deletion, queues
from shared.cases.database import Database
from shared.cases.queues import Queue, Sample
from shared.errors import InputError
from shared.objects import ObjectStore

on_case = documented(replies={202: Case}, errors={409: "It does not apply to the case as it stands."})


class Queues(BaseModel):
    queues: list[Queue]
    history: dict[str, list[Sample]] = Field(description="Of the last hour, by stage, oldest first.")


class OfPatient(BaseModel):
    model_config = ConfigDict(extra="forbid")

    patient_id: Text


class OfCase(BaseModel):
    model_config = ConfigDict(extra="forbid")

    case_id: Text


class DeletionRequest(RootModel[OfPatient | OfCase]):
    pass


def operating_api(database: Database, store: ObjectStore) -> Blueprint:
    api = Blueprint("operating", __name__, url_prefix="/api/v1")

    def switch(change: Callable[[Database, str], None], stage: str) -> tuple[str, int]:
        if stage not in queues.QUEUES:
            abort(404, f"There is no such stage. The stages are {', '.join(queues.QUEUES)}.")
        change(database, stage)
        return "", 204

    def apply(action: Callable[[Database, str], None], case_id: str) -> tuple[dict[str, Any], int]:
        with as_conflict():
            action(database, find_case(database, case_id).id)
        return find_case(database, case_id).model_dump(mode="json"), 202

    @api.get("/queues")
    @documented(replies={200: Queues})
    def index() -> dict[str, Any]:
        """List the queues, as they are and as they have been."""
        return Queues(queues=queues.queues(database), history=queues.history(database)).model_dump()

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

    @api.post("/cases/<case_id>/retry")
    @on_case
    def retry(case_id: str) -> tuple[dict[str, Any], int]:
        """Retry a failed or cancelled case."""
        return apply(actions.retry, case_id)

    @api.post("/cases/<case_id>/force")
    @on_case
    def force(case_id: str) -> tuple[dict[str, Any], int]:
        """Force a case.

        It is read now, as an urgent one: without waiting for more images, or again if it has been read.
        """
        return apply(actions.force, case_id)

    @api.post("/cases/<case_id>/cancel")
    @on_case
    def cancel(case_id: str) -> tuple[dict[str, Any], int]:
        """Cancel a case.

        It is reported as `not_analysed`.
        """
        return apply(actions.cancel, case_id)

    @api.post("/deletions")
    @documented(body=DeletionRequest, replies={200: deletion.Deleted}, errors={404: "Nothing matches."}, role="admin")
    def delete() -> dict[str, Any]:
        """Delete a patient or a study.

        Every study of the patient, or the study of the case, with its images and results. It cannot be undone.
        """
        wanted = read_body(DeletionRequest).root
        try:
            if isinstance(wanted, OfPatient):
                deleted = deletion.delete_patient(database, store, wanted.patient_id, current_deed())
            else:
                deleted = deletion.delete_study_of(database, store, wanted.case_id, current_deed())
        except InputError as error:
            abort(404, str(error))
        already_recorded()
        return deleted.model_dump()

    return api
