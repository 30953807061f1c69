"""Segmentation over HTTP. The methods live in other services, so whoever builds the app hands them in."""

import base64
import threading
from collections.abc import Callable, Mapping
from typing import Any

from flask import Blueprint, Response, jsonify, request
from werkzeug.exceptions import ServiceUnavailable

from shared.errors import InputError

# (image, prior, method, options) -> (summary, labels as a PNG). It raises InputError for what would cost too much.
Segmenter = Callable[[bytes, bytes | None, str, Mapping[str, str]], tuple[dict[str, Any], bytes]]

MAX_UPLOAD_BYTES = 100_000_000
WAIT_S = 5  # for the segmentation that is running; one runs at a time, so that reading cases keeps its share


def segment_blueprint(segment: Segmenter, describe_methods: Callable[[], list[dict[str, Any]]]) -> Blueprint:
    blueprint = Blueprint("segment", __name__, url_prefix="/api/v1")
    running = threading.Lock()

    @blueprint.get("/methods")
    def list_methods() -> Response:
        return jsonify(methods=describe_methods())

    @blueprint.post("/segment")
    def segment_image() -> Response:
        request.max_content_length = MAX_UPLOAD_BYTES
        options = request.values.to_dict()
        method = options.pop("method", None)
        if method is None or len(request.files.getlist("file")) != 1 or set(request.files) - {"file", "prior"}:
            raise InputError("send `method`, one image as the multipart field `file`, and any scribbles as `prior`")
        if not running.acquire(timeout=WAIT_S):
            raise ServiceUnavailable("another image is being segmented; try again shortly", retry_after=WAIT_S)
        try:
            prior = request.files["prior"].read() if "prior" in request.files else None
            summary, png = segment(request.files["file"].read(), prior, method, options)
        finally:
            running.release()
        if request.accept_mimetypes.best_match(["application/json", "image/png"]) == "image/png":
            return Response(png, mimetype="image/png")
        return jsonify(**summary, labels_png=base64.b64encode(png).decode())

    return blueprint
