"""Authentication, authorisation and auditing of requests. A route is closed unless it says that it is public."""

import hmac
import re
import threading
import time
from dataclasses import dataclass, field

from flask import Flask, Response, abort, current_app, g, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from services.web.openapi import SAFE_METHODS, Operation, operation_of, summary_of
from shared.accounts import audit, tokens
from shared.accounts.roles import Actor
from shared.accounts.site_token import site_token_digest
from shared.cases.database import Database
from shared.errors import UnavailableError
from shared.logs import log
from shared.settings import Settings

SITE_ACTOR = Actor("site token", "admin", "token")
# The same view within this time is audited once, or live pages and callers that poll would bury everything else.
REPEATED_VIEW_S = 300
LONGEST_AUDITED_TEXT = 64  # characters of a subject or an address
ID_PATTERN = re.compile(r"[0-9a-f]{32}")


def actor() -> Actor:
    """Returns whoever makes the current request."""
    caller: Actor = g.actor
    return caller


def acted_on(*subjects: str) -> None:
    """Names what the request acts on for the audit trail, where its path does not. Pass ids, never patient data."""
    g.subjects = subjects


def served_file(name: str) -> None:
    """Names a case's file for the audit trail: a picture that a page shows is viewed, and any other is downloaded."""
    g.is_download = not (name.endswith(".png") and request.headers.get("Sec-Fetch-Dest") == "image")
    g.action = f"Download {name}" if g.is_download else f"View {name}"


def current_audit_event() -> audit.AuditEvent:
    """Returns the audit event of the current request, without its subject and result."""
    action = g.get("action") or summary_of(current_app.view_functions[str(request.endpoint)])
    return audit.AuditEvent(who=actor().name, via=actor().via, action=action, address=client_address())


def already_recorded() -> None:
    """Says that the route has put `current_audit_event` in the audit trail itself."""
    g.is_recorded = True


def current_operation(app: Flask) -> Operation | None:
    """Returns the description of the current request's route, or None if it has none."""
    return operation_of(app.view_functions.get(request.endpoint or ""))


@dataclass
class Guard:
    """Checks the caller's role and CSRF token before each request, and writes the audit trail after it."""

    app: Flask
    settings: Settings
    database: Database
    _viewed: dict[audit.AuditEvent, float] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        """Attaches the guard to the application."""
        self._site_digest = site_token_digest(self.settings)
        self.is_secure = self.settings.speaks_https or self.settings.behind_proxy
        # Browsers share cookies between the ports of a host.
        prefix = "__Host-" if self.is_secure else ""
        self._cookie = f"{prefix}readroom-{self.settings.http_port}"
        self.app.before_request(self._admit)
        self.app.after_request(self._record)

    def is_site_token(self, offered: str) -> bool:
        """Returns whether this is the site's own API token, in a time that does not depend on the answer."""
        return hmac.compare_digest(tokens.digest_of(offered.strip()), self._site_digest)

    @property
    def secret(self) -> str:
        """Returns the browser's cookie. Before a sign-in it names no session, and only anchors the CSRF tokens."""
        secret: str = g.setdefault("secret", request.cookies.get(self._cookie) or tokens.new_secret())
        return secret

    @property
    def csrf_token(self) -> str:
        """Returns the CSRF token that a page's script sends with a change. It ends with the session."""
        return tokens.digest_of(f"csrf {self.secret}")

    @property
    def form_token(self) -> str:
        """Returns the CSRF token of the forms for signing in and out.

        It outlasts a session, since another tab may begin or end one.
        """
        return tokens.digest_of(f"form {self._browser_id}")

    def new_secret(self) -> str:
        """Returns the cookie for a new session in this browser."""
        return f"{self._browser_id}.{tokens.new_secret()}"

    @property
    def _browser_id(self) -> str:
        return self.secret.partition(".")[0]

    def set_cookie(self, response: Response, secret: str) -> Response:
        """Returns the response, with the session's cookie set to `secret`."""
        response.set_cookie(self._cookie, secret, secure=self.is_secure, httponly=True, samesite="Lax")
        return response

    def _admit(self) -> None:
        """Refuses the request unless its route is public or its caller has the role that it needs."""
        operation = current_operation(self.app)
        is_form = bool(operation and operation.is_page)
        if "docs" in request.blueprints or (operation and operation.public):
            if is_form:
                self._check_csrf(is_form)
            return
        g.actor = self._identify()
        if g.actor is None:
            raise _needs_token()
        if request.routing_exception:  # Flask answers 404 or 405 next
            return
        needed = operation.role_for(request.method) if operation else "admin"
        if not actor().may(needed):
            abort(403, f"This needs the {needed} role, and yours is {actor().role}.")
        if actor().via == "dashboard":
            self._check_csrf(is_form)

    def _identify(self) -> Actor | None:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return SITE_ACTOR if self.is_site_token(offered) else tokens.holder_of_token(self.database, offered.strip())
        return tokens.holder_of_session(self.database, self.secret) if self._cookie in request.cookies else None

    def _check_csrf(self, is_form: bool) -> None:
        if request.method in SAFE_METHODS:
            return
        if is_form:
            offered = request.form.get("csrf", "")
            accepted = [self.form_token, self.csrf_token]
        elif "X-CSRF-Token" in request.headers:
            offered = request.headers["X-CSRF-Token"]
            accepted = [self.csrf_token]
        else:  # no page of the dashboard sent it, though the browser has added its cookie
            raise _needs_token()
        if not any(hmac.compare_digest(offered.encode(errors="replace"), token.encode()) for token in accepted):
            abort(403, "The page is out of date, or the browser keeps no cookies. Load the page again.")

    def _record(self, response: Response) -> Response:
        """Audits every change, every refusal for want of a role, and every view of patient data."""
        operation = current_operation(self.app)
        status = response.status_code
        if not (operation and g.get("actor")) or request.method == "OPTIONS" or g.get("is_recorded"):
            return response
        is_view = request.method in SAFE_METHODS
        shows_patients = status < 400 and (operation.lists_patients or "case_id" in (request.view_args or {}))
        if is_view and not shows_patients and status != 403:
            return response
        event = current_audit_event().replace(result=_audited_result(status))
        subjects = g.get("subjects") or [_subject_in_path(status)]
        events = [event.replace(subject=subject) for subject in subjects]
        if is_view and not g.get("is_download"):
            events = [event for event in events if not self._is_repeated(event)]
        self.write(*events)
        return response

    def write(self, *events: audit.AuditEvent) -> None:
        """Adds events to the audit trail. If the database is down or full, they go to the log instead."""
        try:
            if events:
                audit.record(self.database, *events)
        except UnavailableError:
            for event in events:
                log.error("audit entry not stored", **event.model_dump())

    def _is_repeated(self, event: audit.AuditEvent) -> bool:
        """Returns whether the same view was audited within `REPEATED_VIEW_S`, and notes it if not."""
        now = time.monotonic()
        with self._lock:
            while self._viewed:
                oldest = next(iter(self._viewed))
                if self._viewed[oldest] >= now - REPEATED_VIEW_S:
                    break
                del self._viewed[oldest]
            is_repeated = event in self._viewed
            self._viewed.setdefault(event, now)
            return is_repeated


def _audited_result(status: int) -> str:
    if status < 400:
        return "done"
    return "denied" if status == 403 else "failed"


def _subject_in_path(status: int) -> str:
    """Returns the id or name in the request's path, or "" where that is the caller's text and may be patient data."""
    if status == 404:
        return ""
    named = [value for name, value in (request.view_args or {}).items() if name != "study_uid"]
    if status >= 400:  # refused before anything was looked up
        named = [value for value in named if ID_PATTERN.fullmatch(str(value))]
    return named[0][:LONGEST_AUDITED_TEXT] if named and named[0].isalnum() else ""


def _needs_token() -> Unauthorized:
    how = "Send the API token as `Authorization: Bearer TOKEN`. On the API's page, give it under Authorize."
    return Unauthorized(how, www_authenticate=WWWAuthenticate("Bearer"))


def client_address() -> str:
    """Returns the caller's IP address."""
    return (request.remote_addr or "")[:LONGEST_AUDITED_TEXT]
