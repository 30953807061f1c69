"""The route that fetches a study from the PACS. That is ingestion's work, so whoever builds the app hands it in."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, abort
from pydantic import BaseModel, ConfigDict, RootModel

from services.web.access import acted_on
from services.web.cases_api import Case, WaitQuery
from services.web.openapi import documented, read_body, read_query
from services.web.problems import as_conflict
from shared.cases.database import Database
from shared.cases.listing import await_cases, of_studies
from shared.records.fetching import FetchedStudy, StudyQuery


class FetchRequest(RootModel[StudyQuery]):
    """The study to fetch, by its accession number or its UID."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"accession_number": "4711"}]})


class Fetched(BaseModel):
    """The studies that the PACS sent, and their cases."""

    cases: list[Case]
    studies: list[FetchedStudy]


def fetch_api(database: Database, fetch: Callable[[StudyQuery], list[FetchedStudy]]) -> Blueprint:
    """Returns the blueprint of the route that fetches a study."""
    api = Blueprint("fetch", __name__)

    @api.post("/api/v1/fetch")
    @documented(
        query=WaitQuery,
        body=FetchRequest,
        replies={200: Fetched},
        errors={404: "The PACS has no such study.", 409: "No PACS is set, or the request fits several patients."},
    )
    def fetch_study() -> dict[str, Any]:
        """Fetch a study from the PACS, and read it.

        The answer comes once the PACS has sent the images. Fetching a study again is harmless.
        """
        wait_s = read_query(WaitQuery).seconds
        query = read_body(FetchRequest).root
        with as_conflict():
            studies = fetch(query)
        if not studies:
            abort(404, "The PACS has no such study.")
        cases = await_cases(database, of_studies([study.study_uid for study in studies]), wait_s)
        acted_on(*(case.id for case in cases))
        return {
            "cases": [case.model_dump(mode="json") for case in cases],
            "studies": [study.model_dump() for study in studies],
        }

    return api
