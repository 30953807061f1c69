"""The routes of DICOMweb's STOW-RS, which take in DICOM files over HTTP."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from flask import Blueprint, Response, abort, request
from pydicom import Dataset

from services.web.access import acted_on
from services.web.multipart import request_parts
from services.web.openapi import BYTES, documented
from shared.cases import tables
from shared.cases.database import Database
from shared.cases.listing import list_cases
from shared.cases.transfers import Transfer
from shared.errors import InputError
from shared.imaging.limits import MAX_FILE_BYTES
from shared.intake.files import File
from shared.intake.headers import identify
from shared.logs import log
from shared.objects import ObjectStore
from shared.records.images import ImageHeader

DICOM = "application/dicom"
DICOM_JSON = "application/dicom+json"
ONE_FILE = (DICOM, "application/octet-stream")  # not in the standard, but all that a shell script can send easily
# The standard's failure reasons.
PROCESSING_FAILURE = 0x0110
CANNOT_UNDERSTAND = 0xC000
RECEIPT: dict[str, Any] = {DICOM_JSON: {"type": "object"}}
stow_operation = documented(
    body=dict.fromkeys(("multipart/related", *ONE_FILE), BYTES),
    replies={200: RECEIPT, 202: RECEIPT, 409: RECEIPT},
    errors={406: "The answer comes only as JSON."},
)


def dicomweb_api(database: Database, store: ObjectStore, quiet_s: float) -> Blueprint:
    """Returns the blueprint of STOW-RS. A study is read once no image of it has come for `quiet_s` seconds."""
    api = Blueprint("dicomweb", __name__, url_prefix="/dicom-web/studies")

    @api.post("")
    @stow_operation
    def store_instances() -> Response:
        """Store instances (STOW-RS).

        Each part, or else the whole body, is a DICOM file. As with C-STORE, a study is read once it has been quiet
        for a moment, so it may come in many requests.

        The answer is 200 if all were stored, 202 if some were, and 409 if none was.
        """
        return _store(Transfer(database, store, quiet_s), None)

    @api.post("/<study_uid>")
    @stow_operation
    def store_study(study_uid: str) -> Response:
        """Store instances of one study (STOW-RS).

        An instance of any other study fails.
        """
        return _store(Transfer(database, store, quiet_s), study_uid)

    return api


@contextmanager
def _request_files() -> Iterator[list[File]]:
    if request.mimetype in ONE_FILE:
        request.max_content_length = MAX_FILE_BYTES
        data = request.get_data()
        yield [File("the body", len(data), partial(io.BytesIO, data))]
    elif request.mimetype == "multipart/related" and request.mimetype_params.get("type", DICOM).lower() == DICOM:
        with request_parts() as parts:
            yield [part.file for part in parts]
    else:
        abort(415, f'Send `multipart/related; type="{DICOM}"`, or one file as `{DICOM}`.')


def _store(transfer: Transfer, study_uid: str | None) -> Response:
    if request.accept_mimetypes and not request.accept_mimetypes.best_match([DICOM_JSON, "application/json"]):
        abort(406, f"The answer comes only as {DICOM_JSON}.")
    entries: list[Dataset] = []
    with _request_files() as files:
        try:
            transfer.add_all(_admitted(files, study_uid, entries))
        finally:
            transfer.end()
    acted_on(*(case.id for case in list_cases(transfer.database, tables.cases.c.study_id.in_(transfer.study_ids))))
    stored = [entry for entry in entries if "FailureReason" not in entry]
    failed = [entry for entry in entries if "FailureReason" in entry]
    receipt = Dataset()
    receipt.RetrieveURL = None  # nothing can be retrieved from here
    if failed:
        receipt.FailedSOPSequence = failed
    if stored:
        receipt.ReferencedSOPSequence = stored
    if not stored:
        status = 409
    elif failed:
        status = 202
    else:
        status = 200
    return Response(json.dumps(receipt.to_json_dict()), status, mimetype=DICOM_JSON)


def _admitted(files: list[File], study_uid: str | None, entries: list[Dataset]) -> Iterator[tuple[ImageHeader, bytes]]:
    """Yields the header and bytes of each image to store, and appends every file's entry for the receipt."""
    for file in files:
        try:
            data = file.read()
            image = identify(file.name, data)
            if image.format != "dicom":
                raise InputError("not DICOM")
        except InputError as error:
            log.warning("image refused", cause=str(error))
            entries.append(_entry(None, CANNOT_UNDERSTAND))
            continue
        is_of_study = study_uid in (None, image.study_uid)
        entries.append(_entry(image, None if is_of_study else PROCESSING_FAILURE))
        if is_of_study:
            yield image.replace(name=image.instance_uid or image.name), data


def _entry(image: ImageHeader | None, failure: int | None) -> Dataset:
    entry = Dataset()
    entry.ReferencedSOPClassUID = image and image.sop_class_uid
    entry.ReferencedSOPInstanceUID = image and image.instance_uid
    if failure:
        entry.FailureReason = failure
    else:
        entry.RetrieveURL = None
    return entry
