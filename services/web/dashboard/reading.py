"""The pages of those who read: the worklist, a case, and uploading."""

from functools import partial
from typing import Literal

from flask import Blueprint, abort, render_template
from pydantic import BaseModel, Field

from services.web.access import actor
from services.web.cases_api import Count, Text
from services.web.dashboard.case_marks import marks_of
from services.web.dashboard.dental import DentalPage
from services.web.dashboard.layout import page
from services.web.marks_api import may_withdraw
from services.web.models_api import Teacher
from services.web.openapi import read_query
from shared.cases.database import Database
from shared.cases.undelivered import DeliveryFilter
from shared.cases.worklist import PAGE, PINNED_DAYS, rows_of, worklist
from shared.exams import EXAMS, ExamName
from shared.records.report import Outcome
from shared.settings import Settings
from shared.stages import STAGES


class WorklistQuery(BaseModel):
    """The worklist's search form, in which an empty field filters nothing."""

    text: Text = Field("", max_length=300)
    exam: Literal[""] | ExamName = ""
    outcome: Literal[""] | Outcome = ""
    delivery: Literal[""] | DeliveryFilter = ""
    destination: Text = Field("", max_length=300)
    offset: Count = 0


def reading_pages(settings: Settings, database: Database, teacher: Teacher) -> Blueprint:
    """Returns the blueprint of the worklist, a case's page and the page for uploading."""
    pages = Blueprint("reading", __name__)

    @pages.get("/")
    @page(lists_patients=True)
    def index() -> str:
        """View the worklist."""
        search = read_query(WorklistQuery)
        rows, has_more = worklist(database, **dict(search))
        return render_template(
            "worklist.html",
            rows=rows,
            has_more=has_more,
            search=search,
            filters=search.model_dump(exclude={"offset"}, exclude_defaults=True),
            page_length=PAGE,
            pinned_days=PINNED_DAYS,
            listener=settings.model_dump(include={"ae_title", "dicom_port"}),
        )

    @pages.get("/cases/<case_id>")
    @page()
    def case(case_id: str) -> str:
        """View a case."""
        rows = rows_of(database, [case_id]) if case_id.isalnum() else []
        if not rows:
            abort(404, "There is no such case.")
        [row] = rows
        report = row.case.report
        exam = EXAMS.get(report["exam"]) if report and report["outcome"] != "not_analysed" else None
        return render_template(
            "case.html",
            row=row,
            case=row.case,
            report=report,
            has_viewer=exam and exam.viewed,
            marks=marks_of(database, row.case),
            may_withdraw=partial(may_withdraw, actor()),
            labels=teacher.labels(report["exam"]) if report and exam and exam.taught else (),
            dental=DentalPage.of(report) if report and report["exam"] == "dental_xray" else None,
            stages=STAGES,
            can_send=bool(settings.all_destinations) and not settings.silent,
        )

    @pages.get("/upload")
    @page(role="operator")
    def upload() -> str:
        """View the page for uploading."""
        return render_template("upload.html")

    return pages
