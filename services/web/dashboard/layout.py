"""What all pages share: their static files, their templates' filters and the page for an error."""

import re
from contextlib import suppress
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
from services.web.dashboard.findings import scan_heading, slice_name
from services.web.openapi import documented
from shared import exams
from shared.cases.disk import disk_of
from shared.errors import UnavailableError
from shared.records.dental import WORDING
from shared.records.report import NOTICE

STATIC = Path(__file__).with_name("static")
EXAM_TITLES = {name: exam.title for name, exam in exams.EXAMS.items()}
OUTCOMES = {
    "suspected": "Suspected",
    "nothing_detected": "Nothing detected",
    "inconclusive": "Inconclusive",
    "not_analysed": "Not analysed",
}

page = partial(documented, replies={}, is_page=True)


def common_pages(app: Flask, guard: Guard) -> Blueprint:
    """Sets up the templates' filters and variables, and returns the blueprint of the static files."""
    pages = Blueprint("frame", __name__, template_folder="templates")
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(
        words=words, moment=moment, as_dated=as_dated, duration=duration, person=person, rounded=rounded
    )
    app.jinja_env.globals.update(EXAMS=EXAM_TITLES, OUTCOMES=OUTCOMES, NOTICE=NOTICE, silent=guard.settings.silent)
    app.jinja_env.globals.update(scan_heading=scan_heading, slice_name=slice_name)
    app.jinja_env.globals.update(EMERGENCIES=exams.EMERGENCIES, TAUGHT=exams.TAUGHT)

    @app.context_processor
    def caller() -> dict[str, Any]:
        return {"actor": g.get("actor"), "csrf": guard.csrf_token, "form_token": guard.form_token}

    @app.context_processor
    def disk_warning() -> dict[str, Any]:
        with suppress(UnavailableError):  # the page that says that the database is down must still be drawn
            if g.get("actor") and (disk := disk_of(guard.database, guard.settings)):
                return {"disk_warning": disk.warning}
        return {}

    @pages.get("/static/<name>")
    @page(public=True)
    def static(name: str) -> Response:
        """Get a style sheet or a script."""
        return send_from_directory(STATIC, name)

    return pages


def error_page(problem: Response) -> Response:
    """Returns a problem as a page, or a redirect to the sign-in form for someone who is not signed in."""
    if problem.status_code == 401:
        back = request.path if request.method == "GET" and request.path != "/" else None
        return make_response(redirect(url_for("sign_in.form", next=back), 303))
    return make_response(render_template("error.html", **problem.get_json()), problem.status_code)


def words(name: str) -> str:
    """Returns a label or a code as it is shown to people, such as "Impacted tooth"."""
    return WORDING.get(name, name).replace("_", " ").capitalize()


def person(name: str) -> str:
    """Returns a DICOM name as "Family, Given", in each script that it has."""
    scripts = (group.strip("^ ").replace("^", ", ", 1).replace("^", " ") for group in name.split("="))
    return " / ".join(filter(None, scripts))


def rounded(rule: str) -> str:
    """Returns a rule with its long decimals cut to four significant digits."""
    return re.sub(r"\d+\.\d{4,}", lambda number: f"{float(number[0]):.4g}", rule)


def moment(when: datetime | float | str) -> Markup:
    """Returns a `<time>` element in UTC, which the page's script puts in the reader's own time zone."""
    if isinstance(when, str):
        when = datetime.fromisoformat(when)
    elif not isinstance(when, datetime):
        when = datetime.fromtimestamp(when, UTC)
    return Markup('<time datetime="{}">{:%Y-%m-%d %H:%M} UTC</time>').format(when.isoformat(timespec="seconds"), when)


def as_dated(studied_at: str) -> str:
    """Returns a study's date and time as its images give them. Most name no zone, so they are not converted."""
    day, _, time = studied_at.partition("T")
    hours_and_minutes = time[: len("HH:MM")]
    zone = time[len("HH:MM:SS") :]
    return " ".join(filter(None, (day, hours_and_minutes, zone)))


def duration(seconds: float) -> str:
    """Returns a length of time in the unit that suits it, such as "3 min"."""
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    if seconds >= 10:
        return f"{seconds:.0f} s"
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.0f} ms"
