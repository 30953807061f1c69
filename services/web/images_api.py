"""A case's images, for a viewer. Decoding them takes other services, so whoever builds the app hands that in."""

from typing import Any, Protocol

from flask import Blueprint, Response, abort
from pydantic import BaseModel, Field

from services.web.cases_api import Count, find_case
from services.web.openapi import BYTES, documented, read_query
from shared.cases.database import Database
from shared.errors import InputError
from shared.records.viewing import View, Window

NO_IMAGES = {409: "The case has not been read, has a newer revision, or its images are gone."}


class Viewer(Protocol):
    """Decodes a case's images again, and renders them."""

    def view(self, revision_id: str) -> View:
        """Returns a revision's frames and outlines, or raises an `InputError` that says why it has none."""

    def picture(self, revision_id: str, frame: int, window: Window) -> bytes:
        """Returns one frame as a PNG, in this window."""


class ViewQuery(BaseModel):
    """The query for a case's frames and outlines."""

    revision: Count | None = Field(None, description="If given, the request is refused once the case has another.")


class PictureQuery(ViewQuery):
    """The query for one frame's picture."""

    frame: Count = 0
    window: Window = Field("brain", description="For a CT.")


def images_api(database: Database, viewer: Viewer) -> Blueprint:
    """Returns the blueprint of the viewer's routes."""
    api = Blueprint("images", __name__, url_prefix="/api/v1/cases/<case_id>")

    def open_view(case_id: str, query: ViewQuery) -> tuple[str, View]:
        """Returns the id and the view of the case's current revision, or answers 409."""
        report = find_case(database, case_id).report
        if not report or report["outcome"] == "not_analysed":
            abort(409, "The case has not been read.")
        if query.revision not in (None, report["revision"]):
            abort(409, f"The case is now at revision {report['revision']}.")
        revision_id = f"{case_id}-{report['revision']}"
        try:
            return revision_id, viewer.view(revision_id)
        except InputError as error:
            abort(409, str(error))

    @api.get("/view")
    @documented(query=ViewQuery, replies={200: View}, errors=NO_IMAGES)
    def view(case_id: str) -> dict[str, Any]:
        """Get a case's frames and outlines."""
        _, view = open_view(case_id, read_query(ViewQuery))
        return view.model_dump()

    @api.get("/picture")
    @documented(query=PictureQuery, replies={200: {"image/png": BYTES}}, errors=NO_IMAGES)
    def picture(case_id: str) -> Response:
        """View a case's images.

        One frame, upright and without outlines.
        """
        query = read_query(PictureQuery)
        revision_id, view = open_view(case_id, query)
        if query.frame >= len(view.frames):
            abort(404, f"The case has {len(view.frames)} frames, counted from 0.")
        return Response(viewer.picture(revision_id, query.frame, query.window), mimetype="image/png")

    return api
