"""Uploading images, and reading cases."""

import io
import math
import mimetypes
import time
from typing import IO, Any

from flask import Blueprint, Response, abort, request
from werkzeug.datastructures import FileStorage

from shared.cases import arrivals, tables
from shared.cases.database import Database
from shared.cases.listing import FINISHED, CaseView, list_cases
from shared.cases.revisions import result_key
from shared.errors import InputError
from shared.intake.files import File, Intake, explain, printable
from shared.objects import ObjectStore

LONGEST_WAIT_S = 600
SORTING_WAIT_S = 5  # how many cases a study holds is known only once ingestion has looked at it
POLL_S = 0.05
PAGE = 100
LARGEST_PAGE = 1000
MEDIA_TYPES = {"dcm": "application/dicom", "gz": "application/gzip"}


def cases_api(database: Database, store: ObjectStore) -> Blueprint:
    api = Blueprint("cases", __name__, url_prefix="/api/v1/cases")

    @api.post("")
    def upload() -> dict[str, Any]:
        wait_s = min(_number("wait", 0), LONGEST_WAIT_S)
        files = request.files.getlist("file")
        if not files:
            abort(400, "Send one or more files as multipart/form-data, in the field `file`.")
        intake = Intake()
        found = [(image, file) for image, file, _ in intake.images(map(_as_file, files)) if not image.own_result]
        images = [image for image, _ in found]
        if all(image.damage for image in images):
            causes = [f"{image.name}: {image.damage}" for image in images[:5]]
            raise InputError(" ".join(["The upload holds no readable image.", *causes, explain(intake.skipped)]))
        for image, file in found:
            arrivals.store_original(store, image, file.read())
        cases = _await_cases(database, arrivals.record_upload(database, images), wait_s)
        return {
            "cases": [case.model_dump() for case in cases],
            "skipped": [entry.model_dump() for entry in intake.skipped],
        }

    @api.get("")
    def index() -> dict[str, Any]:
        limit, offset = int(min(_number("limit", PAGE), LARGEST_PAGE)), int(min(_number("offset", 0), 2**31))
        return {"cases": [case.model_dump() for case in list_cases(database, limit=limit, offset=offset)]}

    def find(case_id: str) -> CaseView:
        found = list_cases(database, tables.cases.c.id == case_id) if case_id.isalnum() else []
        return found[0] if found else abort(404, "There is no such case.")

    @api.get("/<case_id>")
    def one(case_id: str) -> dict[str, Any]:
        return find(case_id).model_dump()

    @api.get("/<case_id>/files/<name>")
    def file(case_id: str, name: str) -> Response:
        case = find(case_id)
        if not case.report or name not in case.files:
            abort(404, "The case has no such file.")
        data = store.get(result_key(f"{case.id}-{case.report['revision']}", name))
        return Response(data, mimetype=MEDIA_TYPES.get(name.rpartition(".")[2]) or mimetypes.guess_type(name)[0])

    return api


def _number(name: str, default: float) -> float:
    value = request.args.get(name, math.nan, type=float) if name in request.args else default
    if not value >= 0:
        abort(400, f"`{name}` must be a number, 0 or more.")
    return value


def _as_file(upload: FileStorage) -> File:
    def rewound() -> IO[bytes]:
        stream = open(upload.stream.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115 - the request closes it
        stream.seek(0)
        return io.BufferedReader(stream)

    upload.stream.fileno()  # moves a small upload from memory to its temporary file
    return File(printable(upload.filename or "upload"), upload.stream.seek(0, io.SEEK_END), rewound)


def _await_cases(database: Database, study_ids: list[str], wait_s: float) -> list[CaseView]:
    started = time.monotonic()
    while True:
        cases = list_cases(database, tables.cases.c.study_id.in_(study_ids))
        patience_s = max(wait_s, SORTING_WAIT_S) if any(case.state == "receiving" for case in cases) else wait_s
        if all(case.state in FINISHED for case in cases) or time.monotonic() - started >= patience_s:
            return cases[::-1]
        time.sleep(POLL_S)
