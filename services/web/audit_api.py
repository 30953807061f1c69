"""The route that lists the audit trail."""

from typing import Any

from flask import Blueprint
from pydantic import BaseModel, Field

from services.web.cases_api import Moment, Text
from services.web.openapi import documented, read_query
from shared.accounts.audit import Entry, list_entries
from shared.cases.database import Database


class AuditSearch(BaseModel):
    """The filters of the audit trail. All that are given must hold."""

    who: Text | None = Field(None, description="A user's or a token's name, in any case of letters.")
    subject: Text | None = Field(None, description="A case's id, say, or its first four or more characters.")
    action: Text | None = Field(None, description="Any part of it, such as `download`.")
    since: Moment | None = Field(None, description="Entries made at or after this time.")
    until: Moment | None = Field(None, description="Entries made before this time.")
    before: int | None = Field(None, ge=1, lt=2**63, description="Entries older than the one with this id.")
    limit: int = Field(100, ge=1, le=1000)


class Entries(BaseModel):
    """Entries of the audit trail, newest first."""

    entries: list[Entry]


def audit_api(database: Database) -> Blueprint:
    """Returns the blueprint of the audit trail's route."""
    api = Blueprint("audit", __name__)

    @api.get("/api/v1/audit")
    @documented(query=AuditSearch, replies={200: Entries}, role="admin")
    def index() -> dict[str, Any]:
        """List who viewed or changed what, newest first."""
        return Entries(entries=list_entries(database, **dict(read_query(AuditSearch)))).model_dump(mode="json")

    return api
