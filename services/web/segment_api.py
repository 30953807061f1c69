"""Segmentation over HTTP. The methods live in other services, so whoever builds the app hands them in."""

import base64
import threading
from collections.abc import Callable, Mapping
from typing import Any

from flask import Blueprint, Response, jsonify, request
from pydantic import BaseModel, Field
from werkzeug.exceptions import ServiceUnavailable

from services.web.openapi import BYTES, documented
from shared.errors import InputError

# (image, prior, method, options) -> (summary, labels as a PNG). It raises InputError for what would cost too much.
Segmenter = Callable[[bytes, bytes | None, str, Mapping[str, str]], tuple[dict[str, Any], bytes]]

MAX_SEGMENT_REQUEST_BYTES = 100_000_000
# One segmentation runs at a time, so that reading cases keeps its share of the cores. Another waits this long.
WAIT_S = 5
FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": BYTES,
        "prior": BYTES | {"description": "Scribbles: a PNG of the image's size, with one colour per class."},
        "method": {"type": "string", "description": "Needed, here or in the query.", "examples": ["otsu"]},
    },
    "additionalProperties": {"type": "string", "description": "The method's options."},
}


class Method(BaseModel):
    """A segmentation method, and the options that it takes."""

    name: str
    summary: str
    options: dict[str, dict[str, str]]


class Methods(BaseModel):
    """Every segmentation method."""

    methods: list[Method]


class Segmented(BaseModel):
    """The labels of a segmented image, and the figures of the method that made them."""

    method: str
    centres: list[float | None] = Field(description="Each label's grey level, 0 to 255.")
    centres_hu: list[float | None] | None = Field(None, description="The same in HU, for a CT slice.")
    iterations: int
    indices: dict[str, float | None]
    seconds: float
    details: dict[str, Any]
    warnings: list[str]
    labels_png: str = Field(description="The labels, counted from 0, as a PNG in base64.")


def segment_blueprint(segment: Segmenter, describe_methods: Callable[[], list[dict[str, Any]]]) -> Blueprint:
    """Returns the blueprint of the routes that list the methods and segment an image."""
    blueprint = Blueprint("segment", __name__, url_prefix="/api/v1")
    running = threading.Lock()

    @blueprint.get("/methods")
    @documented(replies={200: Methods})
    def list_methods() -> Response:
        """List the segmentation methods, and their options."""
        return jsonify(methods=describe_methods())

    @blueprint.post("/segment")
    @documented(
        body={"multipart/form-data": FORM},
        replies={200: {"application/json": Segmented, "image/png": BYTES}},
        errors={422: "The image, the method or an option cannot be used, or would cost too much."},
    )
    def segment_image() -> Response:
        """Segment one image.

        With `Accept: image/png` the answer is the labels alone.
        """
        request.max_content_length = MAX_SEGMENT_REQUEST_BYTES
        options = request.values.to_dict()
        method = options.pop("method", None)
        if options.get("prior") == "":  # what the API's page sends when no file is chosen
            del options["prior"]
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
