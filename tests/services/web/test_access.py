import json
import re
import sqlite3

import pytest
from typer.testing import CliRunner

from services.cli.main import app as readroom
from services.web.openapi import PATH_PARAMETER
from shared.accounts import tokens, users
from shared.accounts.audit import list_entries
from shared.accounts.roles import ROLES
from shared.errors import InputError
from tests.support.front_doors import TOKEN, FrontDoors
from tests.support.scans import another_series, head
from tests.support.sessions import PASSWORD, Browser, signed_in
from tests.support.storage_forms import files_of

# Written out, so that opening a route takes a change here too.
PUBLIC = {
    *("GET /healthz", "GET /api/v1/openapi.json", "GET /api/docs/", "GET /api/docs/<path:path>"),
    *("GET /static/<name>", "GET /sign-in", "POST /sign-in", "POST /set-up"),
}
EXCEPTIONS = {
    "POST /sign-out": "viewer",
    "GET /upload": "operator",
    **dict.fromkeys(("GET /audit", "GET /api/v1/audit", "POST /api/v1/deletions"), "admin"),
    **dict.fromkeys(("POST /api/v1/deletions/preview", "GET /cases/<case_id>/delete"), "admin"),
    **dict.fromkeys(("POST /api/v1/rollback", "POST /api/v1/models/<version>/promote"), "admin"),
}


def command(doors, *arguments, input=None):
    arguments = [*arguments, "--data-dir", str(doors.settings.data_dir)]
    return CliRunner().invoke(readroom, arguments, input=input, catch_exceptions=False).stdout


def routes(doors):
    for rule in doors.http.application.url_map.iter_rules():
        for method in rule.methods - {"HEAD", "OPTIONS"}:
            yield f"{method} {rule.rule}", method, PATH_PARAMETER.sub("x", rule.rule)


def test_every_route_refuses_a_caller_without_credentials(doors):
    stranger, open_routes = Browser(doors).client, set()
    for name, method, path in routes(doors):
        for headers in ({}, {"Authorization": "Bearer rr_wrong"}, {"Authorization": "Bearer "}):
            answer = stranger.open(path, method=method, headers=headers)
            if answer.status_code != 401 and not (answer.location or "").startswith("/sign-in"):
                open_routes.add(name)
    assert open_routes == PUBLIC


@pytest.mark.parametrize("role", ROLES)
def test_every_route_refuses_too_low_a_role_and_no_other(doors, role):
    browser, token = signed_in(doors, "someone", role), tokens.add_token(doors.database, "a program", role)
    csrf = browser.csrf
    for name, method, path in sorted(routes(doors), key=lambda route: route[0] == "POST /sign-out"):
        if name not in PUBLIC:
            needed = EXCEPTIONS.get(name, "viewer" if method == "GET" else "operator")
            answers = [
                doors.http.open(path, method=method, headers={"Authorization": f"Bearer {token}"}),
                browser.client.open(path, method=method, headers={"X-CSRF-Token": csrf}, data={"csrf": csrf}),
            ]
            for answer in answers:
                assert (answer.status_code == 403) == (ROLES.index(role) < ROLES.index(needed)), name
                assert answer.status_code not in (401, 500), name


def test_no_change_is_made_on_a_cookie_alone_and_every_answer_has_the_policy(doors):
    browser, others = signed_in(doors, "someone", "admin"), Browser(doors).csrf
    for name, method, path in routes(doors):
        for csrf in ("", others):
            answer = browser.client.open(path, method=method, headers={"X-CSRF-Token": csrf}, data={"csrf": csrf})
            assert (answer.status_code == 403) == (method != "GET"), name
        policy = answer.headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy or name.startswith(("GET /api/docs", "GET /api/v1/openapi"))


def test_the_first_admin_needs_the_sites_token_and_is_made_once(doors):
    browser, fields = Browser(doors), {"name": "Zoë", "password": PASSWORD}
    assert browser.sign_in("admin", "admin").status_code == 400
    assert "not this site" in browser.submit("/set-up", token="wrong", **fields).text
    assert "from 12" in browser.submit("/set-up", token=TOKEN, name="Zoë", password="short").text
    before = browser.csrf
    cookie = browser.submit("/set-up", token=TOKEN, **fields).headers["Set-Cookie"]
    assert ("HttpOnly" in cookie, "SameSite=Lax" in cookie, browser.csrf != before) == (True, True, True)
    assert browser.client.get("/audit").status_code == 200
    assert Browser(doors).submit("/set-up", token=TOKEN, name="second", password=PASSWORD).status_code == 409
    for onward, location in [("/queues", "/queues"), ("//elsewhere.example", "/"), ("/%5Celsewhere.example", "/")]:
        assert Browser(doors).sign_in("ZOE\u0308", path=f"/sign-in?next={onward}").location == location


def test_a_form_in_a_second_tab_still_works_after_signing_in_or_out_in_the_first(doors):
    def form_at(path):
        return {"csrf": re.search(r'name="csrf" value="(\w+)"', browser.client.get(path).text)[1]}

    users.add_user(doors.database, "someone", "operator", PASSWORD)
    browser = Browser(doors)
    sign_in = form_at("/sign-in") | {"name": "someone", "password": PASSWORD}
    browser.sign_in("someone")
    sign_out, of_script = form_at("/"), browser.csrf
    assert browser.client.post("/sign-in", data=sign_in).location == "/"
    for stale in (of_script, sign_out["csrf"]):
        assert browser.client.post("/api/v1/queues/ingestion/pause", headers={"X-CSRF-Token": stale}).status_code == 403
    assert Browser(doors).client.post("/sign-in", data=sign_in).status_code == 403
    for _ in range(2):
        assert browser.client.post("/sign-out", data=sign_out).location == "/sign-in"
        assert not browser.is_signed_in


def test_the_apis_page_asks_someone_who_is_signed_in_for_a_token(doors):
    browser = signed_in(doors, "someone", "admin")
    assert 'href="/api/docs/"' in browser.client.get("/").text
    answer = browser.client.post("/api/v1/cases")
    assert (answer.status_code, "Authorize" in answer.json["detail"]) == (401, True)


def test_failed_sign_ins_are_throttled_without_locking_out_other_addresses(doors, monkeypatch):
    users.add_user(doors.database, "someone", "viewer", PASSWORD)
    browser = Browser(doors, "192.0.2.1")
    assert [browser.sign_in("someone", "wrong").status_code for _ in range(6)] == [400] * 5 + [429]
    assert browser.sign_in("someone").status_code == 429
    assert Browser(doors, "192.0.2.2").sign_in("someone").status_code == 303
    monkeypatch.setattr(users, "THROTTLE_S", 0)
    assert browser.sign_in("someone").status_code == 303


def test_commands_manage_users_and_tokens_and_no_secret_is_stored(doors, monkeypatch):
    command(doors, "users", "add", "Dr Example", "--role", "operator", input=PASSWORD + "\r\n")
    with pytest.raises(InputError, match="already"):
        command(doors, "users", "add", "dr example", input=PASSWORD)
    token, browser = command(doors, "tokens", "add", "ris").strip(), Browser(doors)
    session = re.search("=([^;]+)", browser.sign_in("Dr Example").headers["Set-Cookie"])[1]
    stored = "".join(sqlite3.connect(doors.settings.data_dir / "readroom.db").iterdump())
    assert [secret for secret in (PASSWORD, token, session, TOKEN) if secret in stored] == []

    bearer = {"Authorization": f"Bearer {token}"}
    assert doors.http.get("/api/v1/cases", headers=bearer).status_code == 200
    command(doors, "tokens", "revoke", "ris")
    assert doors.http.get("/api/v1/cases", headers=bearer).status_code == 401

    command(doors, "users", "role", "Dr Example", "viewer")
    assert browser.client.get("/upload").status_code == 403
    command(doors, "users", "password", "Dr Example", input="another long password")
    assert not browser.is_signed_in
    browser.sign_in("Dr Example", "another long password")
    assert browser.is_signed_in
    monkeypatch.setattr(tokens, "SESSION_S", 0)
    browser.sign_in("Dr Example", "another long password")
    assert not browser.is_signed_in
    command(doors, "users", "remove", "Dr Example")
    assert json.loads(command(doors, "users", "list", "--format", "json")) == []
    by_command = [row for row in json.loads(command(doors, "audit", "--format", "json")) if row["via"] == "command"]
    assert [row["subject"] for row in by_command[::-1]] == ["Dr Example", "ris", "ris", *["Dr Example"] * 3]


def test_the_audit_trail_says_who_viewed_or_changed_a_case_and_holds_no_patient_data(doors):
    scan = another_series(head()[:1], PatientName="PLANTED^NAME", PatientID="PLANTED1", AccessionNumber="PLANTED2")
    [case] = doors.upload(files_of(scan)).json["cases"]
    browser = signed_in(doors, "someone", "viewer")
    for path in (f"/cases/{case['id']}", f"/cases/{case['id']}", "/?text=PLANTED", "/cases/PLANTED1"):
        browser.client.get(path)
    browser.client.post(f"/api/v1/cases/{case['id']}/cancel")
    Browser(doors).sign_in("PLANTED")
    assert doors.http.post("/api/v1/deletions", json={"patient_id": "PLANTED1"}).json["case_ids"] == [case["id"]]
    entries = doors.http.get(f"/api/v1/audit?subject={case['id']}").json["entries"]
    assert [(entry["who"], entry["action"], entry["result"]) for entry in entries[::-1]] == [
        ("site token", "Upload images, and read them", "done"),
        ("someone", "View a case", "done"),
        ("someone", "Cancel a case", "denied"),
        ("site token", "Delete a patient or a study", "done"),
    ]
    assert "PLANTED" not in repr(list_entries(doors.database, limit=100))


@pytest.mark.parametrize(("behind_proxy", "address"), [(True, "192.0.2.7"), (False, "127.0.0.1")])
def test_only_a_declared_proxy_is_believed(tmp_path, behind_proxy, address):
    with FrontDoors(tmp_path, behind_proxy=behind_proxy) as doors:
        doors.http.get("/api/v1/cases", headers={"X-Forwarded-For": "192.0.2.99, 192.0.2.7"})
        assert [entry.address for entry in list_entries(doors.database, limit=9)] == [address]
        assert ("Secure" in doors.http.get("/sign-in").headers["Set-Cookie"]) == behind_proxy


@pytest.mark.parametrize("given", [None, TOKEN])
def test_a_sealed_site_token_works_on_and_its_hash_opens_nothing(tmp_path, monkeypatch, given):
    def status(offered, setting):
        with FrontDoors(tmp_path, api_token=setting) as restarted:
            return restarted.http.get("/api/v1/cases", headers={"Authorization": f"Bearer {offered}"}).status_code

    assert status("", given) == 401
    token = given or (tmp_path / "api-token").read_text().strip()
    monkeypatch.setenv("READROOM_API_TOKEN", given or "")
    with FrontDoors(tmp_path) as doors:
        printed = command(doors, "tokens", "seal").split()[-1]
    sealed = printed if given else (tmp_path / "api-token").read_text().strip()
    assert printed == (sealed if given else token)
    assert not [path for path in tmp_path.iterdir() if token.encode() in path.read_bytes()]
    offers = (token, sealed, sealed.removeprefix("sha256:"))
    assert [status(offered, given and sealed) for offered in offers] == [200, 401, 401]
    if not given:
        with pytest.raises(InputError, match="already"):
            command(doors, "tokens", "seal")
        (tmp_path / "api-token").unlink()
        assert status(token, None) == 401


def test_a_sealed_token_is_shown_though_the_audit_trail_takes_no_entry(tmp_path, monkeypatch):
    monkeypatch.delenv("READROOM_API_TOKEN", raising=False)
    (tmp_path / "api-token").write_text(TOKEN)
    (tmp_path / "readroom.db").touch()  # with no tables
    result = CliRunner().invoke(readroom, ["tokens", "seal", "--data-dir", str(tmp_path)])
    assert (result.exit_code, result.stdout.strip()) == (1, TOKEN)
