"""The routes that upload images, list cases and serve their files."""

import mimetypes
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from flask import Blueprint, Response, abort, request
from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field
from sqlalchemy import ColumnElement

from services.web.access import acted_on, served_file
from services.web.multipart import request_parts
from services.web.openapi import BYTES, documented, read_query, refuse_unknown_fields
from services.web.report_schema import Report
from services.web.uploads import in_order_of_files, take_in
from shared.case_table import csv_lines
from shared.cases import tables
from shared.cases.database import Database
from shared.cases.export import export_rows
from shared.cases.listing import CaseView, await_cases, count_cases, in_state, list_cases, of_studies
from shared.cases.revisions import files_of, result_key
from shared.cases.undelivered import DeliveryFilter, has_delivery
from shared.errors import InputError
from shared.exams import ExamName
from shared.objects import ObjectStore
from shared.records.images import ImageHeader, Urgency
from shared.records.report import Outcome, Skipped
from shared.stages import STAGES

LONGEST_WAIT_S = 600
LARGEST_PAGE = 1000
LARGEST_COUNT = 2**31  # that both databases take
LONGEST_REFERENCE = 256
MEDIA_TYPES = {"dcm": "application/dicom", "gz": "application/gzip"}
UPLOAD = {
    "type": "object",
    "required": ["file"],
    "properties": {"file": {"type": "array", "items": BYTES, "minItems": 1}},
    "additionalProperties": False,
}

Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
DicomText = Annotated[str, Field(pattern=r"^[^\x00-\x1f\\]*$", max_length=64)]
Moment = Annotated[AwareDatetime, BeforeValidator(lambda text: datetime.fromisoformat(text.upper()))]
Count = Annotated[int, Field(ge=0, lt=LARGEST_COUNT)]


class Case(CaseView):
    """One thing to read, such as a head CT or a radiograph, with its current result."""

    report: Report | None = Field(description="The current result, which stays while the case is read again.")  # type: ignore[assignment]


class Uploaded(BaseModel):
    """The cases that an upload made, and the files that it skipped."""

    cases: list[Case] = Field(description="In the order of the files, and named after them.")
    skipped: list[Skipped] = Field(description="The files that were not taken in.")


class Page(BaseModel):
    """One page of a list of cases."""

    cases: list[Case]
    total: int = Field(description="How many cases pass the filters.")
    next: str | None = Field(description="The path of the next page. Cases that arrive meanwhile do not shift it.")


class WaitQuery(BaseModel):
    """The query of a route that can wait for its cases to be read."""

    wait: float = Field(
        0, ge=0, description=f"Seconds to wait for the reports. More than {LONGEST_WAIT_S} count as that."
    )

    @property
    def seconds(self) -> float:
        """Returns how long to wait, at most `LONGEST_WAIT_S`."""
        return min(self.wait, LONGEST_WAIT_S)


class UploadQuery(WaitQuery):
    """The options of an upload."""

    model_config = ConfigDict(extra="forbid")

    urgency: Urgency | None = Field(None, description="Overrules what the images' tags and dates say.")
    reference: Text = Field(
        "", max_length=LONGEST_REFERENCE, description="Your own text for the cases. Webhooks get it too."
    )
    deliver: bool = Field(True, description="With `false` the images are read, and no destination gets the result.")
    patient_id: DicomText = Field("", description="For pictures: with it, each is a study and gets DICOM results.")
    patient_name: DicomText = Field("", description="With `patient_id`, as `Family^Given`.")

    @property
    def patient(self) -> tuple[str, str] | None:
        """Returns the patient's ID and name, or None if there are none. Raises InputError for a name without an ID."""
        patient_id, name = self.patient_id.strip(), self.patient_name.strip()
        if name and not patient_id:
            raise InputError("`patient_name` needs `patient_id`, by which a PACS files the results.")
        return (patient_id, name) if patient_id else None

    def applied_to(self, image: ImageHeader) -> ImageHeader:
        """Returns the image's header with these options."""
        scope = "all" if self.deliver else "none"
        return image.replace(urgency=self.urgency or image.urgency, reference=self.reference, delivery_scope=scope)


class Search(BaseModel):
    """The filters and the page of a list of cases."""

    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not pass everything

    outcome: Outcome | None = None
    exam: ExamName | None = None
    state: Literal["receiving", *STAGES[1:], "done", "failed", "cancelled"] | None = None  # type: ignore[valid-type]
    delivery: DeliveryFilter | None = Field(None, description="`undelivered` stands for any of the other three.")
    study_uid: Text | None = None
    accession_number: Text | None = None
    patient_id: Text | None = None
    reference: Text | None = None
    since: Moment | None = Field(None, description="Cases received at or after this time.")
    until: Moment | None = Field(None, description="Cases received before this time.")
    limit: int = Field(100, ge=1, description=f"Cases a page. More than {LARGEST_PAGE} count as that.")
    offset: Count = 0
    format: Literal["json", "csv"] = Field(
        "json", description="`csv` gives a row for every case that passes the filters, unless `limit` is given."
    )

    def conditions(self) -> list[ColumnElement[bool]]:
        """Returns the filters as SQL conditions on the table of cases."""
        cases = tables.cases.c
        conditions = []
        for name in ("outcome", "exam", "accession_number", "patient_id", "reference"):
            if getattr(self, name) is not None:
                conditions.append(cases[name] == getattr(self, name))
        if self.state:
            conditions.append(in_state(self.state))
        if self.delivery:
            conditions.append(has_delivery(self.delivery))
        if self.study_uid is not None:
            conditions.append(of_studies([self.study_uid]))
        if self.since:
            conditions.append(cases.created_at >= self.since.timestamp())
        if self.until:
            conditions.append(cases.created_at < self.until.timestamp())
        return conditions


class RevisionQuery(BaseModel):
    """The query of a route that can serve an earlier revision."""

    revision: Count | None = Field(None, description="An earlier revision, instead of the current one.")


def find_case(database: Database, case_id: str) -> CaseView:
    """Returns the case with this id, or answers 404."""
    found = list_cases(database, tables.cases.c.id == case_id) if case_id.isalnum() else []
    return found[0] if found else abort(404, "There is no such case.")


def _as_table(database: Database, search: Search) -> Response:
    """Returns the matching cases as a CSV file. It has no pages, since one that was cut short would look whole."""
    limit = min(search.limit, LARGEST_COUNT) if "limit" in search.model_fields_set else None
    rows = export_rows(database, *search.conditions(), limit=limit, offset=search.offset)
    headers = {"Content-Disposition": 'attachment; filename="cases.csv"'}
    return Response(csv_lines(rows), mimetype="text/csv", headers=headers)


def cases_api(database: Database, store: ObjectStore) -> Blueprint:
    """Returns the blueprint of the routes under `/api/v1/cases`."""
    api = Blueprint("cases", __name__, url_prefix="/api/v1/cases")

    @api.post("")
    @documented(
        query=UploadQuery,
        body={"multipart/form-data": UPLOAD},
        replies={200: Uploaded},
        errors={422: "The upload holds no readable image."},
    )
    def upload() -> dict[str, Any]:
        """Upload images, and read them.

        DICOM files, zips, NIfTI, and PNG, JPEG or TIFF radiographs. Uploading the same images again gives the same
        cases and starts nothing, so a request that broke off can simply be repeated.
        """
        query = read_query(UploadQuery)
        advice = "Send one or more files as multipart/form-data, in the field `file`."
        if request.mimetype != "multipart/form-data":
            abort(415 if request.mimetype else 400, advice)
        with request_parts() as parts:
            refuse_unknown_fields((part.field for part in parts), {"file"}, f"{advice} Options go in the URL's query.")
            files = [part.file for part in parts] or abort(400, advice)
            taken_in = take_in(database, store, files, query.applied_to, query.patient)
        cases = await_cases(database, tables.cases.c.study_id.in_(taken_in.study_ids), query.seconds)
        acted_on(*(case.id for case in cases))
        return {
            "cases": [case.model_dump(mode="json") for case in in_order_of_files(database, taken_in, cases)],
            "skipped": [entry.model_dump() for entry in taken_in.skipped],
        }

    @api.get("")
    @documented(query=Search, replies={200: {"application/json": Page, "text/csv": {}}}, lists_patients=True)
    def index() -> dict[str, Any] | Response:
        """List cases, newest first.

        Each case is listed once, with its current result. Filters match exactly, and all must hold.
        """
        search = read_query(Search)
        if search.format == "csv":
            return _as_table(database, search)
        until = search.until or datetime.now(UTC)
        where = search.conditions()
        limit = min(search.limit, LARGEST_PAGE)
        cases = list_cases(database, *where, limit=limit, offset=search.offset)
        total = count_cases(database, *where)
        offset = search.offset + limit
        next_query = urlencode(request.args.to_dict() | {"until": until.isoformat(), "offset": offset})
        return {
            "cases": [case.model_dump(mode="json") for case in cases],
            "total": total,
            "next": f"{request.path}?{next_query}" if offset < total else None,
        }

    @api.get("/<case_id>")
    @documented(replies={200: Case})
    def one(case_id: str) -> dict[str, Any]:
        """Get a case."""
        return find_case(database, case_id).model_dump(mode="json")

    @api.get("/<case_id>/files/<name>")
    @documented(query=RevisionQuery, replies={200: {"*/*": {}}})
    def file(case_id: str, name: str) -> Response:
        """Get one of the files that a case lists."""
        number = read_query(RevisionQuery).revision
        case = find_case(database, case_id)
        if number is None and case.report:
            number = case.report["revision"]
        revision_id = f"{case.id}-{number}"
        if name not in files_of(database, revision_id):
            abort(404, "The case has no such file.")
        served_file(name)
        data = store.get(result_key(revision_id, name))
        media_type = MEDIA_TYPES.get(name.rpartition(".")[2]) or mimetypes.guess_type(name)[0]
        return Response(data, mimetype=media_type or "application/octet-stream")

    return api
