"""The pages of those who run and teach Readroom: queues, rules, the site's figures and the audit trail."""

import time
from collections.abc import Callable
from statistics import mean

from flask import Blueprint, render_template

from services.web.audit_api import AuditSearch
from services.web.dashboard.layout import page
from services.web.models_api import ExamQuery, Teacher
from services.web.openapi import read_query
from shared.accounts.audit import list_entries
from shared.cases import figures, learnt_models, queues
from shared.cases.database import Database
from shared.cases.marks import count_marks
from shared.cases.undelivered import list_undelivered
from shared.exams import EXAMS
from shared.settings import Settings

# What is plotted, and how a minute of it is summed up.
PLOTTED: dict[str, Callable[[list[float]], float]] = {
    "depth": max,
    "oldest_wait_s": max,
    "per_minute": mean,
    "failures": sum,
}


def oversight_pages(settings: Settings, database: Database, teacher: Teacher) -> Blueprint:
    """Returns the blueprint of the pages for queues, rules, figures and the audit trail."""
    pages = Blueprint("oversight", __name__)

    @pages.get("/queues")
    @page()
    def live_queues() -> str:
        """View the queues."""
        plots = {stage: _by_minute(samples) for stage, samples in queues.history(database).items()}
        with database.reading() as connection:
            undelivered = list_undelivered(connection, settings)
        return render_template("queues.html", queues=queues.queues(database), plots=plots, undelivered=undelivered)

    @pages.get("/rules")
    @page()
    def rules() -> str:
        """View the rules."""
        exam = read_query(ExamQuery).exam
        current = learnt_models.in_use(database, settings.models)
        file = teacher.file(exam)
        return render_template(
            "rules.html",
            exam=exam,
            version=current.version_of(file),
            is_promoted=file in current.promoted,
            rules=teacher.rules(exam, current),
            marks=count_marks(database, exam),
            learnt=teacher.learnt(exam)[::-1],
            contradictions=teacher.contradictions(exam),
        )

    @pages.get("/figures")
    @page()
    def site_figures() -> str:
        """View the site's figures."""
        by_exam = {exam: figures.site_figures(database, exam) for exam in EXAMS}
        return render_template("figures.html", by_exam=by_exam, fewest=figures.FEWEST_CASES, p=figures.DRIFT_P)

    @pages.get("/audit")
    @page(role="admin")
    def audit() -> str:
        """View the audit trail."""
        search = read_query(AuditSearch)
        return render_template("audit.html", search=search, entries=list_entries(database, **dict(search)))

    return pages


def _by_minute(samples: list[queues.Sample]) -> dict[str, list[float | None]]:
    """Returns each plotted figure by the minute, oldest first. A minute in which no worker ran has None."""
    this_minute = time.time() // 60
    minutes: list[list[queues.Sample]] = [[] for _ in range(queues.HISTORY_S // 60)]
    for sample in samples:
        ago = int(this_minute - sample.at // 60)
        if 0 <= ago < len(minutes):
            minutes[-1 - ago].append(sample)
    plots: dict[str, list[float | None]] = {name: [] for name in PLOTTED}
    for minute in minutes:
        for name, summarise in PLOTTED.items():
            values = [getattr(sample, name) for sample in minute]
            plots[name].append(summarise(values) if values else None)
    return plots
