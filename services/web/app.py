"""The Flask application: its parts, and what every answer has."""

from flask import Flask, Response, request
from werkzeug.middleware.proxy_fix import ProxyFix

from services.web.access import Guard, current_operation
from services.web.audit_api import audit_api
from services.web.cases_api import cases_api
from services.web.dashboard.deleting import deleting_pages
from services.web.dashboard.layout import common_pages, error_page
from services.web.dashboard.oversight import oversight_pages
from services.web.dashboard.reading import reading_pages
from services.web.dashboard.sign_in import sign_in_pages
from services.web.deletions_api import deletions_api
from services.web.dicomweb import dicomweb_api
from services.web.docs_page import docs_blueprint
from services.web.metrics_api import metrics_api
from services.web.models_api import Teacher, models_api
from services.web.openapi import documented
from services.web.operating_api import operating_api
from services.web.problems import as_problem
from services.web.results_api import results_api
from shared.cases.database import Database
from shared.objects import ObjectStore
from shared.settings import Settings

MAX_REQUEST_BYTES = 1024**2  # a route that takes files raises it
CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
PRIVACY_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}


def create_app(settings: Settings, database: Database, store: ObjectStore, teacher: Teacher) -> Flask:
    """Returns the application, with every route that needs no other service."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.url_map.strict_slashes = app.url_map.merge_slashes = False
    app.json.sort_keys = False  # type: ignore[attr-defined]
    if settings.behind_proxy:
        app.wsgi_app = ProxyFix(app.wsgi_app)  # type: ignore[method-assign]
    guard = Guard(app, settings, database)

    @app.after_request
    def keep_private(response: Response) -> Response:
        response.headers.update(PRIVACY_HEADERS)
        response.headers.setdefault("Content-Security-Policy", CONTENT_POLICY)
        return response

    @app.errorhandler(Exception)
    def explain(error: Exception) -> Response:
        operation = current_operation(app)
        is_page = operation.is_page if operation else "text/html" in request.accept_mimetypes.values()
        return error_page(as_problem(error)) if is_page else as_problem(error)

    @app.get("/healthz")
    @documented(replies={200: {"application/json": {"type": "object"}}}, public=True)
    def health() -> dict[str, str]:
        """Check that the service is up."""
        return {"status": "ok"}

    for blueprint in (
        cases_api(database, store),
        results_api(settings, database, store),
        dicomweb_api(database, store, settings.quiet_s),
        metrics_api(settings, database),
        operating_api(settings, database),
        deletions_api(database, store),
        models_api(database, settings.models, teacher),
        audit_api(database),
        docs_blueprint(app),
        common_pages(app, guard),
        sign_in_pages(guard),
        reading_pages(settings, database, teacher),
        oversight_pages(settings, database, teacher),
        deleting_pages(database),
    ):
        app.register_blueprint(blueprint)
    return app
