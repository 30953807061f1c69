"""The audit trail's search and the last admin, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from shared.accounts import users
from shared.accounts.audit import AuditEvent, list_entries, record
from shared.cases.database import Database
from shared.errors import InputError

CASE, OTHER_CASE = "ab12cd34" + "f" * 24, "ab12cd35" + "0" * 24


@pytest.fixture
def database(new_database):
    database = Database(new_database())
    database.migrate()
    yield database
    database.close()


def test_the_audit_trail_is_searched_by_name_short_id_action_and_time_in_any_case(database):
    events = [
        ("Zoë", "Download report.pdf", CASE),
        ("Zoë Adams", "View a case", OTHER_CASE),
        ("root", "Add a user", "Ann"),
    ]
    record(database, *(AuditEvent(who=who, via="dashboard", action=action, subject=on) for who, action, on in events))
    soon = datetime.now(UTC) + timedelta(hours=1)

    def found(**search):
        return [entry.who for entry in list_entries(database, limit=9, **search)]

    assert found(who="ZOË") == found(subject="AB12CD34") == found(subject=CASE) == found(action="DOWNLOAD") == ["Zoë"]
    assert found(subject="ab12") == ["Zoë Adams", "Zoë"]
    assert found(subject="ann", since=soon - timedelta(days=1), until=soon) == ["root"]
    assert found(since=soon) == found(until=soon - timedelta(days=1)) == found(action="%") == found(who="Zo") == []


def test_the_last_admin_stays_even_if_two_leave_at_once(database):
    for name in ("Ann", "Bob"):
        users.add_user(database, name, "admin", "a long enough password")

    def demote(name):
        with suppress(InputError):
            users.set_role(database, name, "viewer")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(demote, ("Ann", "Bob")))
    [last] = [user.name for user in users.list_users(database) if user.role == "admin"]
    with pytest.raises(InputError, match="last admin"):
        users.remove_user(database, last.upper())
