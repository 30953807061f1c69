"""Signing in and out, and setting up the first admin."""

import re

from flask import Blueprint, Response, make_response, redirect, render_template, request, url_for

from services.web.access import Guard, client_address
from services.web.dashboard.layout import page
from services.web.openapi import refuse_unknown_fields
from shared.accounts import tokens, users
from shared.accounts.audit import AuditEvent
from shared.errors import InputError

OWN_PATH = re.compile(r"(/[a-z0-9]+)+")  # so that a link to the form cannot lead on to another site


def _expect_fields(*names: str) -> None:
    refuse_unknown_fields([*request.form, *request.files], {"csrf", *names})


def sign_in_pages(guard: Guard) -> Blueprint:
    """Returns the blueprint of the forms for signing in and out, and for making the first admin."""
    pages = Blueprint("sign_in", __name__)
    database = guard.database
    settings = guard.settings

    def show_form(complaint: str = "", status: int = 200) -> Response:
        is_first = not users.list_users(database)
        html = render_template("sign_in.html", complaint=complaint, is_first=is_first, given=bool(settings.given_token))
        return guard.set_cookie(make_response(html, status), guard.secret)

    def audit(who: str, action: str, result: str) -> None:
        guard.write(AuditEvent(who=who, via="dashboard", action=action, result=result, address=client_address()))

    def begin_session(name: str, action: str) -> Response:
        audit(name, action, "done")
        users.forgive_attempts(database, name, client_address())
        tokens.close_session(database, guard.secret)
        wanted = request.args.get("next", "")
        onward = make_response(redirect(wanted if OWN_PATH.fullmatch(wanted) else "/", 303))
        secret = guard.new_secret()
        tokens.open_session(database, name, secret)
        return guard.set_cookie(onward, secret)

    @pages.errorhandler(users.ThrottledError)
    def throttled(_: Exception) -> Response:
        response = show_form(f"Too many attempts have failed. Try again in {users.THROTTLE_S // 60} minutes.", 429)
        response.headers["Retry-After"] = str(users.THROTTLE_S)
        return response

    @pages.get("/sign-in")
    @page(public=True)
    def form() -> Response:
        """Show the form for signing in."""
        return show_form()

    @pages.post("/sign-in")
    @page(public=True)
    def sign_in() -> Response:
        """Sign in."""
        _expect_fields("name", "password")
        typed = request.form.get("name", "")
        users.count_attempt(database, typed, client_address())
        name, is_right = users.check_password(database, typed, request.form.get("password", ""))
        if name and is_right:
            return begin_session(name, "Sign in")
        audit(name or "(unknown name)", "Sign in", "denied")  # what was typed may be a password
        return show_form("The name or the password is wrong.", 400)

    @pages.post("/set-up")
    @page(public=True)
    def set_up() -> Response:
        """Make the first admin, for whoever holds the site's token."""
        _expect_fields("token", "name", "password")
        if users.list_users(database):
            return show_form("Readroom has been set up meanwhile. Sign in, or run `readroom users add`.", 409)
        name = request.form.get("name", "")
        users.count_attempt(database, name, client_address())
        if not guard.is_site_token(request.form.get("token", "")):
            audit("(unknown name)", "Set up the first admin", "denied")
            return show_form("That is not this site's API token.", 400)
        users.forgive_attempts(database, name, client_address())
        try:
            users.add_user(database, name, "admin", request.form.get("password", ""))
        except InputError as error:
            return show_form(str(error), 400)
        return begin_session(users.checked_name(name), "Set up the first admin")

    @pages.post("/sign-out")
    @page(role="viewer")
    def sign_out() -> Response:
        """Sign out."""
        _expect_fields()
        tokens.close_session(database, guard.secret)
        return make_response(redirect(url_for("sign_in.form"), 303))

    return pages
