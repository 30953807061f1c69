"""The Flask application: who may call it, and how it answers when something is wrong."""

import hmac
import os
import secrets
from http import HTTPStatus

from flask import Flask, Response, jsonify, request
from werkzeug.exceptions import HTTPException

from services.web.cases_api import cases_api
from services.web.dicomweb import dicomweb_api
from services.web.docs_page import docs_blueprint
from services.web.metrics_api import metrics_api
from services.web.openapi import PROBLEM, documented, operation_of
from services.web.results_api import results_api
from shared.cases.database import Database
from shared.errors import InputError, UnavailableError
from shared.logs import fault, log
from shared.objects import ObjectStore
from shared.settings import Settings

MAX_REQUEST_BYTES = 1024**2  # a route that takes files raises it


def create_app(settings: Settings, database: Database, store: ObjectStore) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    app.json.sort_keys = False  # type: ignore[attr-defined]
    token = _api_token(settings).encode()

    @app.before_request
    def authenticate() -> Response | None:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        operation = operation_of(app.view_functions.get(request.endpoint or ""))
        is_public = "docs" in request.blueprints or (operation and operation.public)
        if is_public or (scheme.lower() == "bearer" and hmac.compare_digest(offered.strip().encode("latin-1"), token)):
            return None
        response = problem(401, "Send the API token as `Authorization: Bearer TOKEN`.")
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    @app.after_request
    def keep_private(response: Response) -> Response:
        response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
        return response

    @app.get("/healthz")
    @documented(replies={200: {"application/json": {"type": "object"}}}, public=True)
    def health() -> dict[str, str]:
        """Whether the service is up."""
        return {"status": "ok"}

    app.register_blueprint(cases_api(database, store))
    app.register_blueprint(results_api(settings, database, store))
    app.register_blueprint(dicomweb_api(database, store, settings.quiet_s))
    app.register_blueprint(metrics_api(settings, database))
    app.register_blueprint(docs_blueprint(app))
    app.register_error_handler(Exception, _as_problem)
    return app


def problem(status: int, detail: str) -> Response:
    response = jsonify(title=HTTPStatus(status).phrase, status=status, detail=detail)
    response.status_code, response.mimetype = status, PROBLEM
    return response


def _as_problem(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = problem(error.code or 500, error.description or "")
        response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
        return response
    if isinstance(error, InputError):
        return problem(422, str(error))
    if isinstance(error, UnavailableError):
        response = problem(503, f"{error}. Try again shortly.")
        response.headers["Retry-After"] = "5"
        return response
    log.error("request failed", endpoint=request.endpoint, **fault(error))
    return problem(500, "An internal error; the service's log says where.")


def _api_token(settings: Settings) -> str:
    if settings.api_token:
        return settings.api_token.get_secret_value().strip()
    path = settings.data_dir / "api-token"
    if not path.exists() or not path.read_text().strip():
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(secrets.token_urlsafe(32) + "\n")
    return path.read_text().strip()
