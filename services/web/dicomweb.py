"""DICOMweb's STOW-RS."""

import json
from typing import Any

from flask import Blueprint, Response, abort, request
from pydicom import Dataset

from services.web.multipart import request_parts
from services.web.openapi import BYTES, documented
from shared.cases.database import Database
from shared.cases.transfers import Transfer
from shared.errors import InputError
from shared.intake.files import File
from shared.intake.headers import identify
from shared.logs import log
from shared.objects import ObjectStore
from shared.records.images import ImageHeader

DICOM, DICOM_JSON = "application/dicom", "application/dicom+json"
PROCESSING_FAILURE, CANNOT_UNDERSTAND = 0x0110, 0xC000
RECEIPT: dict[str, Any] = {DICOM_JSON: {"type": "object"}}
storing = documented(
    body={"multipart/related": {"type": "object", "properties": {"instance": BYTES}}},
    replies={200: RECEIPT, 202: RECEIPT, 409: RECEIPT},
    errors={406: "The answer comes only as JSON."},
)


def dicomweb_api(database: Database, store: ObjectStore, quiet_s: float) -> Blueprint:
    api = Blueprint("dicomweb", __name__, url_prefix="/dicom-web/studies")

    @api.post("")
    @storing
    def store_instances() -> Response:
        """Store instances (STOW-RS).

        Each part is a DICOM file. As with C-STORE, a study is read once it has been quiet for a moment, so it may
        come in many requests. The answer is 200 if all were stored, 202 if some were, and 409 if none was.
        """
        return _store(Transfer(database, store, quiet_s), None)

    @api.post("/<study_uid>")
    @storing
    def store_study(study_uid: str) -> Response:
        """Store instances of one study (STOW-RS).

        An instance of any other study fails.
        """
        return _store(Transfer(database, store, quiet_s), study_uid)

    return api


def _store(transfer: Transfer, study_uid: str | None) -> Response:
    if request.mimetype != "multipart/related" or request.mimetype_params.get("type", DICOM).lower() != DICOM:
        abort(415, f'Send `multipart/related; type="{DICOM}"`.')
    if request.accept_mimetypes and not request.accept_mimetypes.best_match([DICOM_JSON, "application/json"]):
        abort(406, f"The answer comes only as {DICOM_JSON}.")
    with request_parts() as parts:
        try:
            entries = [_store_one(transfer, part.file, study_uid) for part in parts]
        finally:
            transfer.end()
    stored = [entry for entry in entries if "FailureReason" not in entry]
    failed = [entry for entry in entries if "FailureReason" in entry]
    receipt = Dataset()
    receipt.RetrieveURL = None  # nothing can be retrieved from here
    receipt.update(
        {name: items for name, items in (("FailedSOPSequence", failed), ("ReferencedSOPSequence", stored)) if items}
    )
    status = 409 if not stored else 202 if failed else 200
    return Response(json.dumps(receipt.to_json_dict()), status, mimetype=DICOM_JSON)


def _store_one(transfer: Transfer, file: File, study_uid: str | None) -> Dataset:
    try:
        data = file.read()
        image = identify(file.name, data)
        if image.format != "dicom":
            raise InputError("not DICOM")
    except InputError as error:
        log.warning("image refused", cause=str(error))
        return _entry(None, FailureReason=CANNOT_UNDERSTAND)
    if study_uid not in (None, image.study_uid):
        return _entry(image, FailureReason=PROCESSING_FAILURE)
    transfer.add(image.replace(name=image.instance_uid or image.name), data)
    return _entry(image, RetrieveURL=None)


def _entry(image: ImageHeader | None, **tags: Any) -> Dataset:
    entry = Dataset()
    entry.ReferencedSOPClassUID = image and image.sop_class_uid
    entry.ReferencedSOPInstanceUID = image and image.instance_uid
    entry.update(tags)
    return entry
