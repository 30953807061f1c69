"""The routes of experts' marks. Describing a marked region takes other services, so the app's builder hands it in."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, abort
from pydantic import BaseModel

from services.web.access import acted_on, actor
from services.web.cases_api import find_case
from services.web.openapi import documented, read_body
from shared.accounts import users
from shared.accounts.roles import Actor
from shared.cases import tables
from shared.cases.database import Database
from shared.cases.marks import find_mark, list_marks, withdraw_mark
from shared.records.marks import Mark, MarkRequest


class Marks(BaseModel):
    """A case's marks, oldest first."""

    marks: list[Mark]


def may_withdraw(caller: Actor, mark: Mark) -> bool:
    """Returns whether the caller is an admin, the user who made the mark, or the token that sent it."""
    if caller.may("admin"):
        return True
    if caller.via == "token":
        return mark.token == caller.name
    return caller.may("operator") and mark.token is None and users.key_of(mark.by) == users.key_of(caller.name)


def _displayed_key(name: str) -> str:
    """Returns a key that is the same for names that look alike on a page, which shows any run of spaces as one."""
    return users.key_of(" ".join(name.split()))


def marks_api(database: Database, make_mark: Callable[[str, MarkRequest, str | None], Mark]) -> Blueprint:
    """Returns the blueprint of the marks' routes. `make_mark` takes a case's id, the request and any token's name."""
    api = Blueprint("marks", __name__, url_prefix="/api/v1")

    @api.post("/cases/<case_id>/marks")
    @documented(
        body=MarkRequest,
        replies={201: Mark},
        errors={403: "It needs the operator role, or `by` is a user's name.", 422: "The mark does not fit the case."},
    )
    def add(case_id: str) -> tuple[dict[str, Any], int]:
        """Mark a case.

        Confirm, reject or relabel a finding, or mark a missed lesion by a point. It replaces its author's earlier
        mark on the same thing. For someone who is signed in, `by` is replaced with their name.

        A missed lesion takes a few seconds, since the case is read again to grow and describe its region.
        """
        case = find_case(database, case_id)
        mark = read_body(MarkRequest)
        if actor().via == "dashboard":
            return make_mark(case.id, mark.replace(by=actor().name), None).model_dump(), 201
        by = mark.by or actor().name
        if _displayed_key(by) in {_displayed_key(user.name) for user in users.list_users(database)}:
            abort(403, "A token cannot sign a mark with a user's name. Give another name in `by`, or sign in.")
        return make_mark(case.id, mark.replace(by=by), actor().name).model_dump(), 201

    @api.get("/cases/<case_id>/marks")
    @documented(replies={200: Marks})
    def index(case_id: str) -> dict[str, Any]:
        """List a case's marks, oldest first."""
        case = find_case(database, case_id)
        return Marks(marks=list_marks(database, tables.marks.c.case_id == case.id)).model_dump()

    @api.delete("/marks/<mark_id>")
    @documented(replies={204: None}, errors={403: "It needs the operator role, and for another's mark the admin role."})
    def withdraw(mark_id: str) -> tuple[str, int]:
        """Withdraw a mark.

        Nothing is then learnt from it. Only its author or an admin may.
        """
        mark = find_mark(database, mark_id) or abort(404, "There is no such mark.")
        acted_on(mark.case_id or mark.id)
        if not may_withdraw(actor(), mark):
            abort(403, "Only its author or an admin may withdraw a mark.")
        withdraw_mark(database, mark)
        return "", 204

    return api
