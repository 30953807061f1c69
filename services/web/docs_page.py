"""The OpenAPI document, and a page for trying it that loads nothing from elsewhere."""

from functools import cache
from typing import Any

from flask import Blueprint, Flask, Response
from flask_swagger_ui import get_swaggerui_blueprint

from services.web.openapi import documented, openapi_document

DOCUMENT_URL = "/api/v1/openapi.json"
PAGE_URL = "/api/docs"
OFFLINE_POLICY = "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'"


def docs_blueprint(app: Flask) -> Blueprint:
    """Returns the blueprint of the document and its page. Neither needs a token: they hold nothing of the site's."""
    docs = Blueprint("docs", __name__)
    options = {"app_name": "Readroom API", "layout": "BaseLayout", "validatorUrl": None, "oauth2RedirectUrl": None}
    docs.register_blueprint(get_swaggerui_blueprint(PAGE_URL, DOCUMENT_URL, options))

    @docs.get(DOCUMENT_URL)
    @documented(replies={200: {"application/json": {"type": "object"}}}, public=True)
    @cache  # made on first use, when every route has been added
    def document() -> dict[str, Any]:
        """Get this document."""
        return openapi_document(app)

    @docs.after_request
    def stay_offline(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = OFFLINE_POLICY
        return response

    return docs
