"""Who is calling, whether they may, and the record of it. A route is closed unless it says that it is public."""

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

SITE = Actor("site token", "admin", "token")
REPEATED_VIEW_S = 300  # live pages and callers that poll would bury everything else


def actor() -> Actor:
    caller: Actor = g.actor
    return caller


def acted_on(*subjects: str) -> None:
    """For the audit trail, where the path does not name what a request acts on. Never patient data."""
    g.subjects = subjects


def served_file(name: str) -> None:
    """For the audit trail: a picture that a page shows is viewed, and any other file of a case is downloaded."""
    g.is_download = not (name.endswith(".png") and request.headers.get("Sec-Fetch-Dest") == "image")
    g.action = f"{'Download' if g.is_download else 'View'} {name}"


def current_audit_event() -> audit.AuditEvent:
    action = g.get("action") or summary_of(current_app.view_functions[str(request.endpoint)])
    return audit.AuditEvent(who=actor().name, via=actor().via, action=action, address=client_address())


def already_recorded() -> None:
    """For a route that has put `current_audit_event` in the audit trail itself."""
    g.is_recorded = True


def current_operation(app: Flask) -> Operation | None:
    return operation_of(app.view_functions.get(request.endpoint or ""))


@dataclass
class Guard:
    app: Flask
    settings: Settings
    database: Database
    _viewed: dict[audit.AuditEvent, float] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self._site_digest = site_token_digest(self.settings)
        self.is_secure = self.settings.speaks_https or self.settings.behind_proxy
        # Browsers share cookies between the ports of a host.
        self._cookie = f"{'__Host-' * self.is_secure}readroom-{self.settings.http_port}"
        self.app.before_request(self._admit)
        self.app.after_request(self._record)

    def is_site_token(self, offered: str) -> bool:
        return hmac.compare_digest(tokens.digest_of(offered.strip()), self._site_digest)

    @property
    def secret(self) -> str:
        """The browser's cookie. Before a sign-in it names no session, and only anchors the form's CSRF token."""
        secret: str = g.setdefault("secret", request.cookies.get(self._cookie) or tokens.new_secret())
        return secret

    @property
    def csrf_token(self) -> str:
        """What a page's script sends with a change. It ends with the session."""
        return tokens.digest_of(f"csrf {self.secret}")

    @property
    def form_token(self) -> str:
        """What the forms for signing in and out send. It outlasts a session, since another tab may begin or end one."""
        return tokens.digest_of(f"form {self._browser_id}")

    def new_secret(self) -> str:
        """The cookie for a new session in this browser."""
        return f"{self._browser_id}.{tokens.new_secret()}"

    @property
    def _browser_id(self) -> str:
        return self.secret.partition(".")[0]

    def set_cookie(self, response: Response, secret: str) -> Response:
        response.set_cookie(self._cookie, secret, secure=self.is_secure, httponly=True, samesite="Lax")
        return response

    def _admit(self) -> None:
        operation = current_operation(self.app)
        is_form = bool(operation and operation.is_page)
        if "docs" in request.blueprints or (operation and operation.public):
            return self._check_csrf(is_form) if is_form else None
        g.actor = self._identify()
        if g.actor is None:
            raise _needs_token()
        if request.routing_exception:
            return None
        needed = operation.role_for(request.method) if operation else "admin"
        if not actor().may(needed):
            abort(403, f"This needs the {needed} role, and yours is {actor().role}.")
        return self._check_csrf(is_form) if actor().via == "dashboard" else None

    def _identify(self) -> Actor | None:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return SITE if self.is_site_token(offered) else tokens.holder_of_token(self.database, offered.strip())
        return tokens.holder_of_session(self.database, self.secret) if self._cookie in request.cookies else None

    def _check_csrf(self, is_form: bool) -> None:
        if request.method in SAFE_METHODS:
            return
        if is_form:
            offered, accepted = request.form.get("csrf", ""), [self.form_token, self.csrf_token]
        elif "X-CSRF-Token" in request.headers:
            offered, accepted = request.headers["X-CSRF-Token"], [self.csrf_token]
        else:  # no page of the dashboard sent it, though the browser has added its cookie
            raise _needs_token()
        if not any(hmac.compare_digest(offered.encode(errors="replace"), token.encode()) for token in accepted):
            abort(403, "The page is out of date, or the browser keeps no cookies. Load the page again.")

    def _record(self, response: Response) -> Response:
        operation, status, arguments = current_operation(self.app), response.status_code, request.view_args or {}
        if not (operation and g.get("actor")) or request.method == "OPTIONS" or g.get("is_recorded"):
            return response
        is_view = request.method in SAFE_METHODS
        shows_patients = status < 400 and (operation.lists_patients or "case_id" in arguments)
        if is_view and not shows_patients and status != 403:
            return response
        # A path that names nothing, or a study's UID, is the caller's own text and may be patient data.
        named = [value for name, value in arguments.items() if name != "study_uid" and status != 404]
        if status >= 400:  # refused before anything was looked up
            named = [value for value in named if re.fullmatch(r"[0-9a-f]{32}", str(value))]
        event = current_audit_event().replace(
            result="done" if status < 400 else "denied" if status == 403 else "failed"
        )
        subjects = g.get("subjects") or [text[:64] for text in named[:1] if text.isalnum()] or [""]
        events = [event.replace(subject=subject) for subject in subjects]
        if is_view and not g.get("is_download"):
            events = [event for event in events if not self._is_repeated(event)]
        self.write(*events)
        return response

    def write(self, *events: audit.AuditEvent) -> None:
        """With the database down or full the event is done all the same, so the log gets it instead."""
        try:
            if events:
                audit.record(self.database, *events)
        except UnavailableError:
            for event in events:
                log.error("audit entry not stored", **event.model_dump())

    def _is_repeated(self, event: audit.AuditEvent) -> bool:
        now = time.monotonic()
        with self._lock:
            while self._viewed and self._viewed[oldest := next(iter(self._viewed))] < now - REPEATED_VIEW_S:
                del self._viewed[oldest]
            return self._viewed.setdefault(event, now) is not now


def _needs_token() -> Unauthorized:
    how = "Send the API token as `Authorization: Bearer TOKEN`. On the API's page, give it under Authorize."
    return Unauthorized(how, www_authenticate=WWWAuthenticate("Bearer"))


def client_address() -> str:
    return (request.remote_addr or "")[:64]
