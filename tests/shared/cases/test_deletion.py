"""A deletion takes what it shows and nothing else: over HTTP, by command, and from a bucket that keeps versions."""

import html
import io
import json
import re
import time
from urllib.parse import urlsplit

import pytest
from minio.versioningconfig import ENABLED, VersioningConfig
from PIL import Image
from pydicom.uid import ImplicitVRLittleEndian
from typer.testing import CliRunner

from services.cli.main import app
from shared.cases import deletion, listing
from shared.cases.listing import list_cases
from shared.errors import InputError
from shared.records.identity import Identity
from tests.support.front_doors import FrontDoors
from tests.support.servers import Minio
from tests.support.tiny import EVENT, TinySite, tiny_scan
from tests.support.waiting import until

ALICE = {"PatientID": "7", "IssuerOfPatientID": "NORTH", "PatientName": "Abara^Alice"}
BERTA = {"PatientID": "7", "IssuerOfPatientID": "SOUTH", "PatientName": "Brandt^Berta"}
DELETIONS = "/api/v1/deletions"


@pytest.fixture
def doors(tmp_path, new_database, monkeypatch):
    monkeypatch.setattr(listing, "SORTING_WAIT_S", 0)
    with FrontDoors(tmp_path, database_url=new_database()) as doors:
        yield doors


def folder(name, **options):
    return {f"{name}/{at}.dcm": data for at, data in enumerate(tiny_scan(**options))}


def jpeg(grey):
    Image.new("L", (40, 30), grey).save(stream := io.BytesIO(), "JPEG")
    return stream.getvalue()


def names(doors):
    return sorted(case.name for case in list_cases(doors.database))


def stored(doors):
    return b"".join(path.read_bytes() for path in doors.settings.data_dir.rglob("*") if path.is_file())


def test_a_patient_goes_with_her_previews_and_the_namesake_of_her_id_stays(doors):
    files = folder("Abara/ct", study=1, **ALICE) | folder("Abara/control", study=2, **ALICE)
    files |= folder("Brandt/ct", study=3, **BERTA) | {"Abara/web/1.jpg": jpeg(1), "Brandt/1.jpg": jpeg(2)}
    doors.upload(files | {"panoramic.jpg": jpeg(3)})
    doors.work(["ingestion"])
    assert doors.http.post(DELETIONS, json={"patient_id": "7"}).status_code == 409

    request = {"patient_id": "7", "issuer": "NORTH"}
    preview = doors.http.post(f"{DELETIONS}/preview", json=request).json
    assert sorted((study["images"], study["picture"]) for study in preview["studies"]) == [
        (1, "Abara/web/1.jpg"),
        *[(3, None)] * 2,
    ]
    deleted = doors.http.post(DELETIONS, json=request | {"previewed": preview["previewed"]}).json
    assert deleted["case_ids"] == [case_id for study in preview["studies"] for case_id in study["case_ids"]]
    assert names(doors) == ["Brandt/1.jpg", "Brandt/ct", "panoramic.jpg"]
    assert b"Abara" not in stored(doors)
    assert doors.http.post(DELETIONS, json=request).status_code == 404


def test_the_page_deletes_one_study_and_nothing_that_came_after_it_was_shown(doors):
    doors.upload(folder("first", study=1, **ALICE))
    [case] = list_cases(doors.database)

    def request_on(page):
        return json.loads(html.unescape(re.search(r"data-body='(.*?)'", doors.http.get(page).text)[1]))

    of_study, of_patient = (request_on(f"/cases/{case.id}/delete{query}") for query in ("", "?whole_patient=true"))
    doors.upload(folder("second", study=2, **ALICE))
    assert doors.http.post(DELETIONS, json=of_patient).status_code == 409
    assert doors.http.post(DELETIONS, json=of_study).json == {"studies": 1, "case_ids": [case.id]}
    assert len(names(doors)) == 1


def test_a_damaged_files_path_reaches_no_other_patients_case_and_goes_with_her(doors):
    files = folder("Abara", study=1, **ALICE) | folder("Brandt", study=2, **BERTA)
    doors.upload(files | {"Abara/9.dcm": files["Abara/0.dcm"][:200], "Cruz/0.dcm": files["Abara/0.dcm"][:200]})
    doors.work(["ingestion"])
    notes = {case.name: [entry.files for entry in case.skipped] for case in list_cases(doors.database)}
    unnamed = ["a file from the same input"]
    assert notes == {"Abara": [["Abara/9.dcm"], unnamed], "Brandt": [unnamed]}
    doors.http.post(DELETIONS, json={"patient_id": "7", "patient_name": "Abara^Alice"})
    assert not re.search(b"Abara|Cruz", stored(doors) + str(list_cases(doors.database)).encode())


def test_the_command_shows_what_it_would_delete_and_asks(tmp_path):
    with TinySite(tmp_path) as tiny:
        tiny.upload(tiny_scan(study=1, **ALICE) + tiny_scan(study=2, **BERTA))

        def run(*options, answer):
            return CliRunner().invoke(app, ["delete", "patient", "7", *options, "--data-dir", str(tmp_path)], answer)

        assert isinstance(run("--yes", answer="").exception, InputError)
        shown = run("--issuer", "south", answer="n\n").stdout
        assert ("Brandt^Berta" in shown, "Abara" in shown, len(tiny.cases)) == (True, False, 2)
        assert "Deleted studies: 1" in run("--issuer", "south", answer="y\n").stdout
        assert [case.study_uid for case in tiny.cases] == ["1.2.1"]


def test_a_study_that_is_sent_again_during_its_deletion_is_read(tmp_path, monkeypatch):
    with TinySite(tmp_path) as tiny:
        delete_under, scan = tiny.upload(tiny_scan(30, **ALICE)).store.delete_under, tiny_scan(30, **ALICE)

        def send_once_the_rows_are_gone(*arguments, **options):
            if not tiny.cases:
                until(lambda: time.time() > arguments[1] + 0.02, "the file system's coarse clock")
                tiny.upload(scan)
            delete_under(*arguments, **options)

        monkeypatch.setattr(tiny.store, "delete_under", send_once_the_rows_are_gone)
        deletion.delete(tiny.database, tiny.store, Identity(patient_id="7"), EVENT)
        assert [case.report["outcome"] for case in tiny.finish().cases] == ["suspected"]


def test_a_copy_whose_bytes_are_gone_gives_way_to_another(tmp_path):
    with TinySite(tmp_path) as tiny:
        tiny.upload(tiny_scan(30)).store.delete_under("images")
        [case] = tiny.upload(tiny_scan(30, encoding=ImplicitVRLittleEndian)).finish().cases
        assert case.report["outcome"] == "suspected"


@pytest.fixture(scope="module")
def minio():
    with Minio() as server:
        yield server.start()


@pytest.mark.parametrize("new_database", ["postgresql"], indirect=True)
@pytest.mark.parametrize("bucket", ["plain", "versioned"])
def test_no_version_of_a_deleted_patients_objects_stays_in_the_bucket(tmp_path, new_database, minio, bucket):
    url = urlsplit(minio.url)._replace(path=bucket).geturl()
    with TinySite(tmp_path, database_url=new_database(), store_url=url) as tiny:
        tiny.store.folders_under("made")
        client = tiny.store._client
        if bucket == "versioned":
            client.set_bucket_versioning(bucket_name=bucket, config=VersioningConfig(ENABLED))

        def versions():
            listed = client.list_objects(bucket_name=bucket, recursive=True, include_version=True)
            return {(entry.object_name, entry.version_id) for entry in listed}

        [kept] = tiny.upload(tiny_scan(30, study=1, **BERTA)).finish().cases
        before = versions()
        for _ in range(2):  # which writes each image twice
            tiny.upload(tiny_scan(30, study=2, **ALICE) + tiny_scan(study=1, scan=2, **ALICE)).finish()
        assert len(versions() - before) > 6

        assert deletion.delete(tiny.database, tiny.store, Identity(patient_id="7", issuer="NORTH"), EVENT).studies == 2
        assert (versions(), tiny.finish().cases) == (before, [kept])
