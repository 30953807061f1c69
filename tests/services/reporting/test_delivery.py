"""What goes to which destination and when, through the real stages, database and senders."""

import json
import threading

import pytest
from pydicom import uid
from typer.testing import CliRunner

from services.cli.main import app
from services.reporting import delivery, on_demand
from services.runtime.roles import web_app
from shared.cases import actions, jobs, tables
from shared.errors import InputError
from shared.stages import STAGES
from tests.dental import diseased
from tests.support.receivers import hl7_receiver, http_receiver, scripted_pacs
from tests.support.results import Site, bleed, radiograph
from tests.support.scans import head, set_pixels
from tests.support.waiting import free_port, until

BY_DEFAULT = ["measurements", "overview", "segmentation", *["slices"] * 3]
DOSE_REPORT = {"Modality": "SR", "SOPClassUID": uid.XRayRadiationDoseSRStorage}


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(delivery, "_backoff_s", lambda *_: 0.01)


def hook(web):
    return {"name": "hook", "kind": "webhook", "url": web.url, "secret": "s" * 16}


def client_of(site):
    client = web_app(site.settings).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {(site.settings.data_dir / 'api-token').read_text().strip()}"
    return client


def made(site):
    return {path.name for path in site.settings.data_dir.glob("objects/results/*/*")} & set(on_demand.WRITERS)


def test_each_destination_gets_its_own_choice_and_a_refusal_costs_nothing_else(tmp_path):
    with scripted_pacs(accepts=["overview", "measurements"]) as pacs, http_receiver() as web:
        site = Site(tmp_path, pacs.settings, {"name": "web", "kind": "dicomweb", "url": web.url, "send": ["pdf"]})
        site.read(bleed())
        site.senders[1].send_due()  # the rest wait for the picture
        assert pacs.proposals == []
        site.senders[0].send_due()
        assert (pacs.outputs(), made(site)) == (["overview"], set())
        assert site.send_all() == {
            ("pacs", "overview"): "sent",
            ("pacs", "measurements"): "sent",
            ("pacs", "segmentation"): "refused",
            ("pacs", "slices"): "sent",
            ("web", "pdf"): "sent",
        }
    assert "does not accept Segmentation Storage" in site.case.deliveries[2].last_error
    assert b"%PDF" in web.received[0].body


def test_an_outage_and_then_a_pacs_that_is_full_and_aborts_lose_nothing(tmp_path, no_pauses):
    port = free_port()
    site = Site(tmp_path, send_to=[f"PACS@127.0.0.1:{port}"])
    site.read(bleed())
    for _ in range(8):  # more than a stage's attempts
        until(lambda: site.send() and site.case.deliveries[0].last_error, "an attempt")
    assert (set(site.states().values()), made(site)) == ({"waiting"}, set())
    with scripted_pacs(port=port, script={"overview": [0xA700] * 6, "segmentation": ["abort"]}) as pacs:
        assert set(site.send_all().values()) == {"sent"}
    assert sorted(pacs.outputs()) == BY_DEFAULT


def test_retries_start_within_seconds_and_never_stop():
    assert [delivery._backoff_s(count, delivery.LONGEST_PAUSE_S) for count in (0, 1, 2, 5, 10**6)] == [1, 2, 4, 20, 20]


def test_a_stalled_object_delays_no_picture_and_no_other_destination(tmp_path):
    with scripted_pacs(script={"segmentation": ["stall"]}) as slow, scripted_pacs() as other:
        site = Site(tmp_path, slow.settings, other.settings | {"name": "other"})
        site.read(bleed())
        site.senders[0].send_due()
        stuck = threading.Thread(target=site.senders.pop(1).send_due)
        stuck.start()
        assert slow.stalled.wait(60)
        site.read(bleed())
        until(lambda: site.send() and len(other.stored) == 2 * len(BY_DEFAULT), "the other destination's results")
        assert (slow.outputs().count("overview"), sorted(other.outputs())) == (2, sorted(BY_DEFAULT * 2))
        assert stuck.is_alive()
        slow.over.set()
        stuck.join()


def test_slices_give_way_to_another_case_and_go_on_where_they_stopped(tmp_path, monkeypatch, no_pauses):
    monkeypatch.setattr(delivery, "IMAGES_PER_BATCH", 1)
    with scripted_pacs(script={"slices": [0, "abort"]}) as pacs, http_receiver() as web:
        archive = {"name": "web", "kind": "dicomweb", "url": web.url, "send": ["slices"]}
        site = Site(tmp_path, pacs.settings | {"send": ["slices", "overview"]}, archive)
        site.read(bleed())
        urgent, rest = site.senders[:2]
        store = rest._store

        def store_as_a_case_arrives(*arguments):
            store(*arguments)
            monkeypatch.setattr(rest, "_store", store)
            site.read(bleed())

        monkeypatch.setattr(rest, "_store", store_as_a_case_arrives)
        urgent.send_due()
        rest.send_due()
        rest.send_due()
        assert pacs.outputs() == ["overview", "slices"]
        until(lambda: site.send() and len(pacs.stored) >= 8, "both cases")
    assert pacs.outputs() == ["overview", "slices", "overview", *["slices"] * 5]
    assert (len({dataset.SOPInstanceUID for dataset in pacs.stored}), len(web.received)) == (8, 6)


def test_an_object_that_cannot_be_made_costs_neither_the_others_nor_the_case(tmp_path, monkeypatch):
    monkeypatch.setitem(on_demand.WRITERS, "segmentation.dcm", lambda _: 1 / 0)
    with scripted_pacs() as pacs:
        site = Site(tmp_path, pacs.settings)
        site.read(bleed())
        while site.send()["pacs", "segmentation"] == "waiting":
            with site.database.writing() as connection:
                connection.execute(tables.jobs.update().values(due_at=0))
    assert (site.case.state, site.states()["pacs", "segmentation"]) == ("done", "failed")
    assert pacs.outputs()[:2] == ["overview", "measurements"]


def test_a_case_that_was_not_analysed_says_so_once(tmp_path):
    with scripted_pacs() as pacs, scripted_pacs() as machine, hl7_receiver() as ris:
        reports_only = machine.settings | {"name": "machine", "send": ["segmentation", "measurements"]}
        site = Site(tmp_path, pacs.settings, reports_only, ris.settings)
        assert (
            site.read(bleed(ContrastBolusAgent="Iohexol", SeriesDescription="Head")).report["outcome"] == "not_analysed"
        )
        assert site.send_all() == {("pacs", "overview"): "sent", ("machine", "measurements"): "sent"}


def test_a_bleed_is_pushed_before_any_picture_and_again_only_when_it_has_changed(tmp_path, no_pauses):
    scan = head(heights_mm=(2.5, 7.5, 12.5))
    with hl7_receiver("AR") as ris, http_receiver() as web:
        site = Site(tmp_path, ris.settings, hook(web))
        assert site.read(scan[:2], STAGES[:-1]).files == []
        assert site.send_all() == {("hook", "alert"): "sent", ("ris", "alert"): "sent"}
        site.work(STAGES)
        assert (len(web.received), len(ris.received), ris.received[0]) == (1, 2, ris.received[1])
        assert site.read(scan[2:]).report["revision"] == 2
        site.send_all()
        first, update = (json.loads(request.body) for request in web.received)
        assert (first["kind"], first["link"]) == ("suspicion", f"http://127.0.0.1:8080/cases/{site.case.id}")
        assert (update["kind"], update["replaces"]) == ("update", first["id"])
        assert update["summary"] == site.case.report["summary"] != first["summary"]
        assert "This replaces the earlier alert" in ris.received[2]

        actions.force(site.database, site.case.id)
        assert site.work(STAGES).report["revision"] == 3
        assert set(site.send().values()) == {"sent"}
        assert (len(web.received), len(ris.received)) == (2, 3)

        assert client_of(site).post(f"/api/v1/cases/{site.case.id}/deliveries").status_code == 409
        assert client_of(site).post(f"/api/v1/cases/{site.case.id}/deliveries?to=hook").status_code == 202
        site.send_all()
        assert (len(web.received), len(ris.received)) == (3, 3)

        assert site.read(head(None)[14:15]).report["outcome"] == "inconclusive"
        assert site.send() == {}


def test_a_dental_finding_goes_to_the_pacs_and_is_never_pushed(tmp_path):
    _, image, _ = radiograph()
    set_pixels(image, diseased().grey[::2, ::2], 8)
    with scripted_pacs() as pacs, http_receiver() as web:
        site = Site(tmp_path, pacs.settings, hook(web))
        assert site.read([image]).report["outcome"] == "suspected"
        site.send_all()
    assert (pacs.outputs(), web.received) == (["overview", "segmentation", "measurements"], [])


def test_silent_mode_records_and_sends_nothing_then_or_later(tmp_path):
    with scripted_pacs() as pacs, http_receiver() as web:
        site = Site(tmp_path, pacs.settings, hook(web), silent=True)
        assert site.read(bleed()).report["outcome"] == "suspected"
        assert list(site.send().values()) == ["silent"] * 5
        answer = client_of(site).post(f"/api/v1/cases/{site.case.id}/deliveries")
        assert (answer.status_code, answer.json["detail"]) == (409, "Silent mode is on, so nothing is sent.")
        Site(tmp_path, pacs.settings, hook(web)).send()
        assert (pacs.proposals, web.received) == ([], [])


def test_downloads_and_repeats_by_hand_are_the_same_objects(tmp_path):
    with scripted_pacs() as pacs:
        site = Site(tmp_path, send_to=[pacs.settings["address"]])
        client, url = client_of(site), f"/api/v1/cases/{site.read(bleed(), STAGES[:2]).id}"
        assert [client.get(f"{url}/fhir").status_code, client.post(f"{url}/deliveries").status_code] == [409, 409]
        case = site.work(STAGES)
        downloads = {name: client.get(f"{url}/files/{name}") for name in case.files}
        assert set(on_demand.WRITERS) < {name for name, answer in downloads.items() if answer.status_code == 200}
        fhir = client.get(f"{url}/fhir")
        assert (fhir.mimetype, fhir.json["id"]) == ("application/fhir+json", case.id)
        site.send_all()

        assert client.post(f"{url}/deliveries?to=nowhere").status_code == 409
        assert client.post("/api/v1/cases/unknown/deliveries").status_code == 404
        assert {entry["state"] for entry in client.post(f"{url}/deliveries").json["deliveries"]} == {"waiting"}
        site.send_all()
        options = ["--data-dir", str(tmp_path), "--send-to", pacs.settings["address"]]
        assert CliRunner().invoke(app, ["resend", case.id, *options]).stdout.count("Queued") == 4
        site.send_all()
        assert isinstance(CliRunner().invoke(app, ["resend", "unknown", *options]).exception, InputError)
    assert sorted(pacs.outputs()) == sorted(BY_DEFAULT * 3)
    for output, dataset in zip(pacs.outputs(), pacs.stored, strict=True):
        if output != "slices":
            assert dataset.SOPInstanceUID.encode() in downloads[f"{output}.dcm"].data
    assert len({dataset.SOPInstanceUID for dataset in pacs.stored}) == len(BY_DEFAULT)
    assert downloads["slices.zip"].mimetype == "application/zip"
    assert site.case.report == case.report


@pytest.mark.parametrize(("accepts", "is_counted"), [(["overview"], False), (["measurements"], True), ([], True)])
def test_a_refused_picture_shows_in_the_metrics_and_another_refusal_does_not(tmp_path, accepts, is_counted):
    with scripted_pacs(accepts=accepts) as pacs:
        site = Site(tmp_path, pacs.settings)
        site.read(bleed())
        site.send_all()
    assert ('readroom_refused_cases{destination="pacs"} 1.0' in client_of(site).get("/metrics").text) == is_counted


@pytest.mark.parametrize("state", ["failed", "cancelled"])
@pytest.mark.parametrize(
    ("each_images_tags", "is_told"),
    [
        ([DOSE_REPORT, {}, DOSE_REPORT], True),
        ([{"Modality": "MR", "SOPClassUID": uid.MRImageStorage}], False),
        ([{"SeriesDescription": "Abdomen"}], False),
        ([{}, {"PatientID": "another"}], False),
    ],
)
def test_the_pacs_is_told_of_unsorted_images_only_if_they_may_be_a_head_ct(tmp_path, state, each_images_tags, is_told):
    with scripted_pacs() as pacs:
        site = Site(tmp_path, pacs.settings)
        case_id = site.read([bleed(StudyInstanceUID="1.2.3", **tags)[0] for tags in each_images_tags], []).id
        if state == "cancelled":
            actions.cancel(site.database, case_id)
        else:
            with site.database.writing() as connection:
                connection.execute(tables.jobs.update().values(attempts=jobs.MAX_ATTEMPTS))
        assert site.work(STAGES).report["reason"]["code"] in (state, "identity_conflict")
        assert site.send_all() == ({("pacs", "overview"): "sent"} if is_told else {})
        assert pacs.outputs() == ["overview"] * is_told
