"""The routes that serve a case's report as FHIR, and send its results again."""

from typing import Any

from flask import Blueprint, Response, abort
from pydantic import BaseModel, Field

from services.web.access import served_file
from services.web.cases_api import find_case
from services.web.openapi import documented, read_query
from services.web.problems import as_conflict
from shared.cases.database import Database
from shared.cases.deliveries import repeat_deliveries
from shared.cases.listing import Delivery
from shared.cases.revisions import result_key
from shared.objects import ObjectStore
from shared.settings import Settings

FHIR_JSON = "application/fhir+json"


class ResendQuery(BaseModel):
    """The query that says where a result is sent again."""

    to: str | None = Field(None, description="A destination's name. Without it, every archive, and no alert.")


class Deliveries(BaseModel):
    """A case's deliveries, one for each destination and output."""

    deliveries: list[Delivery]


def results_api(settings: Settings, database: Database, store: ObjectStore) -> Blueprint:
    """Returns the blueprint of the routes for FHIR and for sending again."""
    api = Blueprint("results", __name__, url_prefix="/api/v1/cases")

    @api.get("/<case_id>/fhir")
    @documented(replies={200: {FHIR_JSON: {"type": "object"}}}, errors={409: "The case has no report yet."})
    def fhir(case_id: str) -> Response:
        """Get the report as a FHIR R4 DiagnosticReport, which contains its Patient and Observations."""
        report = find_case(database, case_id).report or abort(409, "The case has no report yet.")
        served_file("fhir.json")
        return Response(store.get(result_key(f"{case_id}-{report['revision']}", "fhir.json")), mimetype=FHIR_JSON)

    @api.post("/<case_id>/deliveries")
    @documented(query=ResendQuery, replies={202: Deliveries}, errors={409: "There is nothing to send, or nowhere."})
    def resend(case_id: str) -> tuple[dict[str, Any], int]:
        """Send the current result again.

        The images are not read again, and the objects keep their UIDs. The answer lists the case's deliveries.
        """
        case = find_case(database, case_id)
        to = read_query(ResendQuery).to
        with as_conflict():
            repeat_deliveries(database, settings, case.id, to)
        return Deliveries(deliveries=find_case(database, case_id).deliveries).model_dump(), 202

    return api
