"""How the API answers when something is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from flask import Response, abort, jsonify, request
from werkzeug.exceptions import HTTPException

from services.web.openapi import PROBLEM
from shared.errors import InputError, UnavailableError
from shared.logs import log
from shared.redaction import fault

RETRY_AFTER_S = 5


def problem(status: int, detail: str) -> Response:
    """Returns an error response in the form of RFC 9457."""
    response = jsonify(title=HTTPStatus(status).phrase, status=status, detail=detail)
    response.status_code = status
    response.mimetype = PROBLEM
    return response


def as_problem(error: Exception) -> Response:
    """Returns the response for an exception. An unexpected one is logged, and its text is not given out."""
    if isinstance(error, HTTPException):
        response = problem(error.code or 500, error.description or "")
        response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
        return response
    if isinstance(error, InputError):
        return problem(422, str(error))
    if isinstance(error, UnavailableError):
        response = problem(503, f"{error}. Try again shortly.")
        response.headers["Retry-After"] = str(RETRY_AFTER_S)
        return response
    log.error("request failed", endpoint=request.endpoint, **fault(error))
    return problem(500, "An internal error; the service's log says where.")


@contextmanager
def as_conflict() -> Iterator[None]:
    """Answers 409 to an `InputError`, for a sound request that cannot be met as things stand."""
    try:
        yield
    except InputError as error:
        abort(409, str(error))
