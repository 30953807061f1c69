"""A case's report as FHIR, and sending its results again."""

from typing import Any

from flask import Blueprint, Response, abort
from pydantic import BaseModel, Field

from services.web.openapi import documented, read_query
from shared.cases import tables
from shared.cases.database import Database
from shared.cases.deliveries import repeat_deliveries
from shared.cases.listing import CaseView, Delivery, list_cases
from shared.cases.revisions import result_key
from shared.errors import InputError
from shared.objects import ObjectStore
from shared.settings import Settings

FHIR_JSON = "application/fhir+json"


class Repeat(BaseModel):
    to: str | None = Field(None, description="A destination's name. Without it, every archive, and no alert.")


class Deliveries(BaseModel):
    deliveries: list[Delivery]


def results_api(settings: Settings, database: Database, store: ObjectStore) -> Blueprint:
    api = Blueprint("results", __name__, url_prefix="/api/v1/cases")

    def find(case_id: str) -> CaseView:
        found = list_cases(database, tables.cases.c.id == case_id) if case_id.isalnum() else []
        return found[0] if found else abort(404, "There is no such case.")

    @api.get("/<case_id>/fhir")
    @documented(replies={200: {FHIR_JSON: {"type": "object"}}}, errors={409: "The case has no report yet."})
    def fhir(case_id: str) -> Response:
        """The report as a FHIR R4 DiagnosticReport, which contains its Patient and Observations."""
        report = find(case_id).report or abort(409, "The case has no report yet.")
        return Response(store.get(result_key(f"{case_id}-{report['revision']}", "fhir.json")), mimetype=FHIR_JSON)

    @api.post("/<case_id>/deliveries")
    @documented(query=Repeat, replies={202: Deliveries}, errors={409: "There is nothing to send, or nowhere."})
    def resend(case_id: str) -> tuple[dict[str, Any], int]:
        """Send the current result again.

        The images are not read again, and the objects keep their UIDs. The answer lists the case's deliveries.
        """
        case, to = find(case_id), read_query(Repeat).to
        try:
            repeat_deliveries(database, settings, case.id, to)
        except InputError as error:
            abort(409, str(error))
        return Deliveries(deliveries=find(case_id).deliveries).model_dump(), 202

    return api
