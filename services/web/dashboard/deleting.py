"""The page that shows what a deletion would remove, before it is confirmed."""

from flask import Blueprint, render_template
from pydantic import BaseModel

from services.web.dashboard.layout import page
from services.web.deletions_api import as_missing_or_conflict
from services.web.openapi import read_query
from shared.cases import deletion
from shared.cases.database import Database
from shared.cases.deletion_plan import OfCase


class Scope(BaseModel):
    """The query that says whether a case's study is deleted, or its whole patient."""

    whole_patient: bool = False


def deleting_pages(database: Database) -> Blueprint:
    """Returns the blueprint of the page that previews a deletion."""
    pages = Blueprint("deleting", __name__)

    @pages.get("/cases/<case_id>/delete")
    @page(role="admin")
    def preview(case_id: str) -> str:
        """Preview a deletion."""
        target = OfCase(case_id, read_query(Scope).whole_patient)
        with as_missing_or_conflict():
            return render_template("delete.html", target=target, preview=deletion.preview(database, target))

    return pages
