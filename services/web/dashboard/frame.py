"""What all pages share: their files, their wording and the page for an error."""

import re
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from flask import (
    Blueprint,
    Flask,
    Response,
    g,
    make_response,
    redirect,
    render_template,
    request,
    send_from_directory,
    url_for,
)
from markupsafe import Markup

from services.web.access import Guard
from services.web.openapi import documented
from shared import exams
from shared.records.dental import WORDING
from shared.records.report import NOTICE

STATIC = Path(__file__).with_name("static")
EXAMS = {name: exam.title for name, exam in exams.EXAMS.items()}
OUTCOMES = {
    "suspected": "Suspected",
    "nothing_detected": "Nothing detected",
    "inconclusive": "Inconclusive",
    "not_analysed": "Not analysed",
}

page = partial(documented, replies={}, is_page=True)


def frame(app: Flask, guard: Guard) -> Blueprint:
    pages = Blueprint("frame", __name__, template_folder="templates")
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(
        words=words, moment=moment, as_dated=as_dated, duration=duration, person=person, rounded=rounded
    )
    app.jinja_env.globals.update(EXAMS=EXAMS, OUTCOMES=OUTCOMES, NOTICE=NOTICE, silent=guard.settings.silent)
    app.jinja_env.globals.update(EMERGENCIES=exams.EMERGENCIES, TAUGHT=exams.TAUGHT)

    @app.context_processor
    def caller() -> dict[str, Any]:
        return {"actor": g.get("actor"), "csrf": guard.csrf_token, "form_token": guard.form_token}

    @pages.get("/static/<name>")
    @page(public=True)
    def static(name: str) -> Response:
        """Get a style sheet or a script."""
        return send_from_directory(STATIC, name)

    return pages


def error_page(problem: Response) -> Response:
    if problem.status_code == 401:
        back = request.path if request.method == "GET" and request.path != "/" else None
        return make_response(redirect(url_for("sign_in.form", next=back), 303))
    return make_response(render_template("error.html", **problem.get_json()), problem.status_code)


def words(name: str) -> str:
    return WORDING.get(name, name).replace("_", " ").capitalize()


def person(name: str) -> str:
    """A DICOM name as "Family, Given", in each script that it has."""
    scripts = (group.strip("^ ").replace("^", ", ", 1).replace("^", " ") for group in name.split("="))
    return " / ".join(filter(None, scripts))


def rounded(rule: str) -> str:
    return re.sub(r"\d+\.\d{4,}", lambda number: f"{float(number[0]):.4g}", rule)


def moment(when: datetime | float | str) -> Markup:
    """In UTC, until the page's script puts it in the reader's own time."""
    if not isinstance(when, datetime):
        when = datetime.fromisoformat(when) if isinstance(when, str) else datetime.fromtimestamp(when, UTC)
    return Markup('<time datetime="{}">{:%Y-%m-%d %H:%M} UTC</time>').format(when.isoformat(timespec="seconds"), when)


def as_dated(studied_at: str) -> str:
    """A study's date and time as its images give them. Most name no zone, so none is put into the reader's."""
    day, _, time = studied_at.partition("T")
    return " ".join(filter(None, (day, time[:5], time[8:])))


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
