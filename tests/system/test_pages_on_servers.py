"""The dashboard's pages, search, marks and audit trail, with their data in PostgreSQL and on an S3 server."""

import re

import pytest

from shared.cases import listing
from tests.support.front_doors import FrontDoors
from tests.support.scans import another_series, head
from tests.support.servers import Minio, Postgres
from tests.support.sessions import signed_in
from tests.support.storage_forms import files_of

PATIENT = {"PatientName": "O'Brien^Siobhán", "PatientID": "123", "PatientBirthDate": "19510304", "PatientSex": "F"}
STUDY = {"StudyDate": "20190506", "StudyTime": "231500", "TimezoneOffsetFromUTC": "+0100"}


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    with Postgres() as postgres, Minio() as minio, pytest.MonkeyPatch.context() as patch:
        patch.setattr(listing, "SORTING_WAIT_S", 0)
        urls = {"database_url": postgres.start().url, "store_url": minio.start().url}
        with FrontDoors(tmp_path_factory.mktemp("site"), **urls) as doors:
            yield doors


@pytest.fixture(scope="module")
def admin(doors):
    return signed_in(doors, "Dr Zoë", "admin")


def upload(doors, **tags):
    [case] = doors.upload(files_of(another_series(head(heights_mm=(7.5,)), **tags))).json["cases"]
    return case["id"]


@pytest.fixture(scope="module")
def case_id(doors):
    case_id = upload(doors, **PATIENT, **STUDY)
    doors.work()
    return case_id


def test_search_finds_the_patient_and_the_pages_say_who_and_when(doors, admin, case_id):
    newer = upload(doors, PatientName="Other^Anne", PatientID="1234")
    doors.work()

    def listed(text):
        return re.findall(r'id="case-(\w+)"', admin.client.get("/", query_string={"text": text}).text)

    assert (listed("obrien siobhan"), listed("123"), listed("12")) == ([case_id], [case_id, newer], [newer, case_id])
    assert re.search(r"O&#39;Brien, Siobhán 123 born 1951-03-04 F .* 2019-05-06", admin.text_of("/?text=obrien"))
    assert "Born 1951-03-04 Female Study of 2019-05-06 23:15 +01:00" in admin.text_of(f"/cases/{case_id}")


def test_a_case_is_viewed_marked_and_counted(admin, case_id):
    api = f"/api/v1/cases/{case_id}"
    assert admin.client.get(f"{api}/view").json["frames"][0]["contours"]
    assert admin.client.get(f"{api}/picture").data.startswith(b"\x89PNG")
    added = {"action": "missed", "label": "subdural", "point": {"column": 100, "row": 170}}
    for mark in ({"action": "reject", "finding": 0}, {"action": "confirm", "finding": 0}, added):
        assert admin.call("POST", f"{api}/marks", json=mark).status_code == 201
    assert re.findall(r"(\w+) by Dr Zoë", admin.text_of(f"/cases/{case_id}")) == ["Confirmed", "Added"]
    assert re.search(r"Agreement [\w ]+ 50.0% 1 of 2", admin.text_of("/figures"))
    assert "2 marks to learn from" in admin.text_of("/rules")
    assert "Ingestion" in admin.text_of("/queues")


def test_the_audit_trail_names_each_download_and_tells_it_from_a_view(admin, case_id):
    api = f"/api/v1/cases/{case_id}"
    for _ in range(2):
        admin.client.get(f"{api}/files/overview.png", headers={"Sec-Fetch-Dest": "image"})
    for path in ("files/overview.png", "files/report.json", "files/report.json", "fhir", "files/PLANTED"):
        admin.client.get(f"{api}/{path}", headers={"Sec-Fetch-Dest": "document"})
    page = admin.text_of(f"/audit?who=DR+ZOË&subject={case_id[:8]}&action=.&since=2020-01-01T00:00:00Z")
    assert re.findall(r"Dashboard (\w+ \S+)", page)[::-1] == [
        *("View overview.png", "Download overview.png"),
        *("Download report.json", "Download report.json", "Download fhir.json"),
    ]
    assert "before=" in admin.client.get("/audit?since=2020-01-01T00:00:00Z&limit=1").text


def test_a_case_that_is_cancelled_while_receiving_counts_under_its_own_exam(doors, admin):
    def not_analysed():
        return int(re.search(r"Not analysed [\w ]+ \S+ (\d+) of", admin.text_of("/figures"))[1])

    case_id, before = upload(doors, PatientID="cancelled"), not_analysed()
    assert admin.call("POST", f"/api/v1/cases/{case_id}/cancel").status_code == 202
    doors.work()
    assert not_analysed() == before + 1
    assert "Head CT" in admin.text_of(f"/cases/{case_id}")
