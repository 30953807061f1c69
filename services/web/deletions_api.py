"""The routes that preview a deletion, and delete a patient or a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

from flask import Blueprint, abort
from pydantic import BaseModel, ConfigDict, Field, RootModel

from services.web.access import acted_on, already_recorded, current_audit_event
from services.web.cases_api import Text
from services.web.openapi import documented, read_body
from services.web.problems import as_conflict
from shared.cases import deletion
from shared.cases.database import Database
from shared.cases.deletion_plan import NothingToDeleteError, OfCase, Preview
from shared.objects import ObjectStore
from shared.records.identity import Identity

ERRORS = {404: "Nothing matches.", 409: "Several patients match, or the studies are no longer those of the preview."}


class Previewed(BaseModel):
    """What every request to delete may carry."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    previewed: Text | None = Field(None, description="From the preview: delete those studies or none.")


class ByPatient(Previewed):
    """A request to delete every study of one patient."""

    patient_id: Text
    issuer: Text = Field("", description="This and the next two tell apart patients who have the same ID.")
    patient_name: Text = ""
    birth_date: date | None = None

    @property
    def target(self) -> Identity:
        """Returns the patient to delete."""
        details = self.model_dump(include={"patient_id", "issuer", "patient_name"})
        return Identity(**details, birth_date=str(self.birth_date or ""))


class ByCase(Previewed):
    """A request to delete the study of a case, or every study of its patient."""

    case_id: Text
    whole_patient: bool = Field(False, description="Every study of the case's patient, instead of its own.")

    @property
    def target(self) -> OfCase:
        """Returns the case whose study or patient is deleted."""
        return OfCase(self.case_id, self.whole_patient)


class DeletionRequest(RootModel[ByPatient | ByCase]):
    """What to delete: a patient, or the study of a case."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"patient_id": "EXAMPLE-1"}]})


@contextmanager
def as_missing_or_conflict() -> Iterator[None]:
    """Answers 404 where there is nothing to delete, and 409 where it is unclear what."""
    with as_conflict():
        try:
            yield
        except NothingToDeleteError as error:
            abort(404, str(error))


def deletions_api(database: Database, store: ObjectStore) -> Blueprint:
    """Returns the blueprint of the routes under `/api/v1/deletions`."""
    api = Blueprint("deletions", __name__, url_prefix="/api/v1/deletions")

    @api.post("/preview")
    @documented(body=DeletionRequest, replies={200: Preview}, errors=ERRORS, role="admin")
    def preview() -> dict[str, Any]:
        """Preview a deletion.

        It lists the studies that the same request would delete, and deletes nothing.
        """
        target = read_body(DeletionRequest).root.target
        with as_missing_or_conflict():
            plan = deletion.preview(database, target)
        acted_on(*(case_id for study in plan.studies for case_id in study.case_ids))
        return plan.model_dump()

    @api.post("")
    @documented(body=DeletionRequest, replies={200: deletion.Deleted}, errors=ERRORS, role="admin")
    def delete() -> dict[str, Any]:
        """Delete a patient or a study.

        Every study of the patient, or the study of the case, with its images, previews and results. It cannot be
        undone.
        """
        wanted = read_body(DeletionRequest).root
        with as_missing_or_conflict():
            deleted = deletion.delete(database, store, wanted.target, current_audit_event(), wanted.previewed)
        already_recorded()
        return deleted.model_dump()

    return api
