"""A patient's way through the dashboard, from a real PACS and back, on PostgreSQL and a bucket that keeps versions."""

import threading
from contextlib import ExitStack
from types import SimpleNamespace

import minio
import pytest
from minio.versioningconfig import VersioningConfig
from playwright.sync_api import expect
from werkzeug.serving import make_server

from services.pipeline.exams import coding_of
from services.reporting.delivery import senders
from services.reporting.on_demand import StoredResults
from shared.accounts import users
from shared.cases import listing, tables
from tests.support.browser import open_page
from tests.support.front_doors import FrontDoors
from tests.support.orthanc import PROGRAM, Orthanc
from tests.support.results import bleed
from tests.support.servers import Minio, Postgres
from tests.support.sessions import PASSWORD
from tests.support.waiting import until

pytestmark = [
    pytest.mark.chromium_only,
    pytest.mark.skipif(not PROGRAM, reason="needs Orthanc on PATH or in /usr/sbin: apt-get install orthanc"),
]


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "SORTING_WAIT_S", 0)
    with ExitStack() as stack:
        orthanc, postgres, store = (stack.enter_context(kind()).launch() for kind in (Orthanc, Postgres, Minio))
        client = minio.Minio(f"127.0.0.1:{store.wait().port}", "readroom", "p@ss/word", secure=False)
        client.make_bucket("readroom")
        client.set_bucket_versioning("readroom", VersioningConfig("Enabled"))
        settings = {"send_to": [orthanc.wait().address], "dicom_port": orthanc.readroom_port}
        doors = FrontDoors(tmp_path, database_url=postgres.wait().url, store_url=store.url, **settings)
        stack.enter_context(doors)
        assert doors.port == orthanc.readroom_port
        web = make_server("127.0.0.1", 0, doors.http.application, threaded=True)
        threading.Thread(target=web.serve_forever, args=(0.05,), daemon=True).start()
        stack.callback(web.shutdown)
        yield SimpleNamespace(doors=doors, orthanc=orthanc, bucket=client, url=f"http://127.0.0.1:{web.port}")


def forward(site, **tags):
    """Have Orthanc send a new study, and return its id there once the results are in it."""
    doors, study_id = site.doors, site.orthanc.hold(bleed(**tags)[1:2])
    site.orthanc.rest("POST", "/modalities/readroom/store", json=[study_id])

    def has_results():
        doors.work()
        for sender in senders(doors.settings, StoredResults(doors.database, doors.store, coding_of)):
            sender.send_due()
        return site.orthanc.results(study_id) == ["CT", "OT", "SEG", "SR"]

    until(has_results, "the results in Orthanc")
    return study_id


def stored_versions(site):
    entries = site.bucket.list_objects("readroom", recursive=True, include_version=True)
    return {(entry.object_name, entry.version_id) for entry in entries}


def database_text(site):
    with site.doors.database.reading() as connection:
        return str([connection.execute(table.select()).all() for table in tables.metadata.sorted_tables]).lower()


def test_a_patient_is_found_viewed_and_deleted_and_her_namesake_by_id_is_not(browser, site):
    forward(site, PatientID="4711", IssuerOfPatientID="SOUTH", PatientName="Other^Olga", AccessionNumber="KEPT")
    of_the_other = stored_versions(site)
    her = {"PatientID": "4711", "IssuerOfPatientID": "NORTH", "PatientName": "O'Brien^Maeve"}
    her_studies = [forward(site, **her, AccessionNumber=f"HERS-{number}") for number in (1, 2)]
    users.add_user(site.doors.database, "admin", "admin", PASSWORD)
    page, faults = open_page(browser, site.url)
    page.goto("/")
    page.get_by_label("Name").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr .delivery")).to_have_text(["Sent"] * 3)

    page.goto("/?text=obrien")
    expect(page.locator("a.row")).to_have_text(["O'Brien, Maeve"] * 2)
    with page.expect_response(lambda response: "/picture?" in response.url and response.ok):
        page.locator("a.row").first.click()
    page.get_by_role("link", name="Delete this patient").click()
    expect(page.locator("tbody tr")).to_contain_text(["HERS-", "HERS-"])
    expect(page.locator("tbody tr")).to_have_count(2)
    assert "maeve" in database_text(site)
    page.get_by_role("button", name="Delete all 2").click()
    page.locator("#confirm [value=yes]").click()

    expect(page.locator("a.row")).to_have_text(["Other, Olga"])
    site.doors.work()
    assert stored_versions(site) == of_the_other
    assert [text for text in ("maeve", "brien", "hers-") if text in database_text(site)] == []
    assert [site.orthanc.results(study_id) for study_id in her_studies] == [["CT", "OT", "SEG", "SR"]] * 2
    assert faults == []
    page.close()
