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
    def view(self, revision_id: str) -> View: ...

    def picture(self, revision_id: str, frame: int, window: Window) -> bytes: ...


class Shown(BaseModel):
    revision: Count | None = Field(None, description="If given, the request is refused once the case has another.")


class Picture(Shown):
    frame: Count = 0
    window: Window = Field("brain", description="For a CT.")


def images_api(database: Database, viewer: Viewer) -> Blueprint:
    api = Blueprint("images", __name__, url_prefix="/api/v1/cases/<case_id>")

    def opened(case_id: str, shown: Shown) -> tuple[str, View]:
        report = find_case(database, case_id).report
        if not report or report["outcome"] == "not_analysed":
            abort(409, "The case has not been read.")
        if shown.revision not in (None, report["revision"]):
            abort(409, f"The case is now at revision {report['revision']}.")
        revision_id = f"{case_id}-{report['revision']}"
        try:
            return revision_id, viewer.view(revision_id)
        except InputError as error:
            abort(409, str(error))

    @api.get("/view")
    @documented(query=Shown, replies={200: View}, errors=NO_IMAGES)
    def view(case_id: str) -> dict[str, Any]:
        """Get a case's frames and outlines."""
        return opened(case_id, read_query(Shown))[1].model_dump()

    @api.get("/picture")
    @documented(query=Picture, replies={200: {"image/png": BYTES}}, errors=NO_IMAGES)
    def picture(case_id: str) -> Response:
        """View a case's images.

        One frame, upright and without outlines.
        """
        wanted = read_query(Picture)
        revision_id, view = opened(case_id, wanted)
        if wanted.frame >= len(view.frames):
            abort(404, f"The case has {len(view.frames)} frames, counted from 0.")
        return Response(viewer.picture(revision_id, wanted.frame, wanted.window), mimetype="image/png")

    return api
