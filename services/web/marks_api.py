"""Experts' marks. Describing a marked region takes other services, so whoever builds the app hands that in."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, abort
from pydantic import BaseModel

from services.web.access import actor
from services.web.cases_api import find_case
from services.web.openapi import documented, read_body
from shared.cases import tables
from shared.cases.database import Database
from shared.cases.marks import list_marks, withdraw_mark
from shared.records.marks import Mark, MarkRequest


class Marks(BaseModel):
    marks: list[Mark]


def marks_api(database: Database, make_mark: Callable[[str, MarkRequest], Mark]) -> Blueprint:
    api = Blueprint("marks", __name__, url_prefix="/api/v1")

    @api.post("/cases/<case_id>/marks")
    @documented(body=MarkRequest, replies={201: Mark}, errors={422: "The mark does not fit the case."})
    def add(case_id: str) -> tuple[dict[str, Any], int]:
        """Mark a case.

        Confirm, reject or relabel a finding, or mark a missed lesion by a point. For someone who is signed in, `by`
        is replaced with their name.

        A missed lesion takes a few seconds, since the case is read again to grow and describe its region.
        """
        case, mark = find_case(database, case_id), read_body(MarkRequest)
        signed = mark.replace(by=actor().name) if actor().via == "dashboard" else mark
        return make_mark(case.id, signed).model_dump(), 201

    @api.get("/cases/<case_id>/marks")
    @documented(replies={200: Marks})
    def index(case_id: str) -> dict[str, Any]:
        """List a case's marks, oldest first."""
        case = find_case(database, case_id)
        return Marks(marks=list_marks(database, tables.marks.c.case_id == case.id)).model_dump()

    @api.delete("/marks/<mark_id>")
    @documented(replies={204: None})
    def withdraw(mark_id: str) -> tuple[str, int]:
        """Withdraw a mark, so that nothing is learnt from it."""
        if not (mark_id.isalnum() and withdraw_mark(database, mark_id)):
            abort(404, "There is no such mark.")
        return "", 204

    return api
