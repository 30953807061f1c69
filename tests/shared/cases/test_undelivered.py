"""Results that have not arrived: how they are shown, found, and got moving again."""

import pytest

from services.pipeline.exams import coding_of
from services.reporting.delivery import senders
from services.reporting.on_demand import StoredResults
from shared.cases import listing
from shared.cases.undelivered import follow_renamed_destinations
from tests.support.front_doors import FrontDoors
from tests.support.receivers import http_receiver, scripted_pacs
from tests.support.results import bleed
from tests.support.sessions import signed_in
from tests.support.storage_forms import files_of
from tests.support.waiting import free_port


@pytest.fixture
def start(new_database, tmp_path, monkeypatch):
    """Starts the same site again, with other destinations."""
    monkeypatch.setattr(listing, "SORTING_WAIT_S", 0)
    url, started = new_database(), []

    def start(*destinations, **settings):
        started.append(FrontDoors(tmp_path, database_url=url, destinations=list(destinations), **settings))
        return started[-1]

    yield start
    for doors in started:
        doors.close()


def dead(name):
    return {"name": name, "address": f"PACS@127.0.0.1:{free_port()}"}


def pager(name, url):
    return {"name": name, "kind": "webhook", "url": url, "secret": "s" * 16}


def read(doors, name):
    [case] = doors.upload(files_of(bleed(PatientName=name, PatientID=name)[1:2])).json["cases"]
    doors.work()
    return case["id"]


def send(doors):
    """As the reporting service does."""
    follow_renamed_destinations(doors.database, doors.settings)
    for sender in senders(doors.settings, StoredResults(doors.database, doors.store, coding_of)):
        sender.send_due()


def undelivered(doors):
    entries = doors.http.get("/api/v1/queues").json["undelivered"]
    return {(entry["destination"], entry["state"], *entry["outputs"]) for entry in entries}


def filtered(doors, state):
    return [case["id"] for case in doors.http.get(f"/api/v1/cases?delivery={state}").json["cases"]]


def test_a_refusal_and_an_outage_are_told_in_words_and_their_cases_found(start):
    with scripted_pacs(script={"segmentation": [0, 0x0122]}) as pacs:
        doors = start(pacs.settings)
        read(doors, "ARRIVED")
        send(doors)
        operator = signed_in(doors, "someone", "operator")
        assert "Not delivered" not in operator.text_of("/queues")
        refused = read(doors, "REFUSED")
        send(doors)
        doors = start(pacs.settings, dead("<b>spare"))
        waiting = read(doors, "WAITING")
        send(doors)

        queues = operator.text_of("/queues").replace(" :", ":")
        assert "pacs 1 case outlines Refused: it does not accept this class of object" in queues
        assert (
            "&lt;b&gt;spare 1 case structured report, picture, outlines, all slices Waiting: nothing listens" in queues
        )
        assert (filtered(doors, "refused"), filtered(doors, "undelivered")) == ([refused], [waiting, refused])
        for query, name in (("refused", "REFUSED"), ("undelivered&destination=<b>spare", "WAITING")):
            listed = operator.text_of(f"/?delivery={query}")
            assert [each for each in ("ARRIVED", "REFUSED", "WAITING") if each in listed] == [name]

        assert doors.http.post("/api/v1/undelivered/retry", json={"destination": "pacs"}).status_code == 204
        send(doors)
        assert (filtered(doors, "refused"), pacs.outputs().count("segmentation")) == ([], 3)


def test_what_waited_for_a_renamed_destination_reaches_it_once(start):
    with scripted_pacs() as pacs, scripted_pacs() as beside, http_receiver() as hook:
        other = beside.settings | {"name": "beside"}
        doors = start(other, pager("old", f"http://127.0.0.1:{free_port()}"), send_to=[dead("mistyped")["address"]])
        read(doors, "PATIENT")
        send(doors)
        assert len(undelivered(doors)) == 2

        renamed = {"send_to": [pacs.settings["address"]]}
        send(start(other, pager("new", hook.url), silent=True, **renamed))
        assert len(undelivered(doors)) == 2
        doors = start(other, pager("new", hook.url), **renamed)
        send(doors)
        send(doors)
    assert (len(pacs.stored), len(beside.stored), len(hook.received), undelivered(doors)) == (4, 4, 1, set())


def test_what_waits_for_a_removed_destination_is_kept_until_it_is_given_up(start):
    with scripted_pacs() as pacs, http_receiver() as hook:
        doors = start(pacs.settings, dead("gone"))
        read(doors, "PATIENT")
        assert doors.http.post("/api/v1/undelivered/withdraw", json={"destination": "gone"}).status_code == 409
        doors = start(pacs.settings, pager("of another sort", hook.url))
        send(doors)
    assert (undelivered(doors), hook.received) == (
        {("gone", "waiting", "measurements", "overview", "segmentation", "slices")},
        [],
    )
    assert "The settings no longer have this destination" in signed_in(doors, "someone", "viewer").text_of("/queues")
    assert doors.http.post("/api/v1/undelivered/withdraw", json={"destination": "gone"}).status_code == 204
    assert (undelivered(doors), doors.http.get("/api/v1/queues").json["queues"][-1]["depth"]) == (set(), 0)
