"""Everything in a data folder that a release wrote still opens. released/write.py says what the folder holds."""

import io
import json
import re
import tarfile
from pathlib import Path

import pydicom
import pytest
import requests
from pypdf import PdfReader
from typer.testing import CliRunner

from services.cli.main import app
from shared.models.folder import Models
from shared.stages import STAGES
from tests.support.readroom import Readroom
from tests.support.waiting import until

RELEASES = sorted(Path(__file__).with_name("released").glob("*.tar.xz"))


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def upgraded(request, pacs):
    with Readroom("serve", destinations=json.dumps([{"name": "pacs", "address": pacs.address}])) as readroom:
        with tarfile.open(request.param) as archive:
            archive.extractall(readroom.folder)
        readroom.known = json.loads((readroom.folder / "known.json").read_text())
        yield readroom.start()


def get(readroom, path):
    reply = readroom.http("GET", path)
    assert reply.status_code == 200, (path, reply.text)
    return reply


def test_finished_cases_keep_their_reports_and_give_every_file(upgraded):
    for old in upgraded.known["done"]:
        api = f"/api/v1/cases/{old['id']}"
        case = get(upgraded, api).json()
        assert (case["state"], case["report"], case["files"]) == ("done", old["report"], old["files"])
        files = {name: get(upgraded, f"{api}/files/{name}").content for name in case["files"]}
        assert "SUSPECTED" in PdfReader(io.BytesIO(files["report.pdf"])).pages[0].extract_text()
        assert old["report"]["summary"] in json.loads(files["fhir.json"])["conclusion"]
        for name in (name for name in files if name.endswith(".dcm")):
            assert pydicom.dcmread(io.BytesIO(files[name])).StudyInstanceUID == old["study_uid"]
        assert any(frame["contours"] for frame in get(upgraded, f"{api}/view").json()["frames"])
        assert old["report"]["summary"] in get(upgraded, f"/cases/{old['id']}").text


def test_they_are_found_by_every_search(upgraded):
    for old in upgraded.known["done"]:
        for query in (f"exam={old['report']['exam']}", "outcome=suspected"):
            assert old["id"] in [case["id"] for case in get(upgraded, f"/api/v1/cases?{query}").json()["cases"]]
            assert old["id"] in get(upgraded, f"/?{query}").text


@pytest.mark.parametrize("waited_for", ["done", *STAGES[1:]])
def test_work_that_waited_is_finished_and_delivered(upgraded, pacs, waited_for):
    def finished():
        [case] = get(upgraded, f"/api/v1/cases?accession_number={waited_for}").json()["cases"]
        return case["state"] in ("done", "failed") and case

    case = until(finished, "the case")
    assert (case["state"], case["report"]["outcome"]) == ("done", "suspected")
    assert {result.Modality for result in pacs.await_results(case["study_uid"], 3)} >= {"OT", "SEG", "SR"}


def test_marks_and_the_audit_trail_are_kept(upgraded):
    for mark in upgraded.known["marks"]:
        [kept] = get(upgraded, f"/api/v1/cases/{mark['case_id']}/marks").json()["marks"]
        assert {name: kept[name] for name in mark} == mark
        assert (
            kept["about"]["label"]
            == get(upgraded, f"/api/v1/cases/{mark['case_id']}").json()["report"]["findings"][0]["label"]
        )
    assert "Mark a case" in get(upgraded, "/api/v1/audit").text


def test_the_learnt_model_is_kept(upgraded):
    """It stays in use for as long as the rules that it grew from are shipped."""
    arguments = ["models", "list", "--format", "json", "--data-dir", str(upgraded.folder / "readroom-data")]
    [model] = json.loads(CliRunner().invoke(app, arguments).stdout)
    has_basis = Models().version_of("dental_rules.json") in json.dumps(upgraded.known["done"])
    assert (model["version"], model["state"]) == (upgraded.known["model"], "in use" if has_basis else "not in use")


def test_tokens_and_passwords_still_let_their_holders_in(upgraded):
    assert upgraded.http("GET", "/api/v1/cases", headers={"Authorization": f"Bearer {upgraded.known['token']}"}).ok
    browser, url = requests.Session(), f"http://127.0.0.1:{upgraded.port}/sign-in"
    [csrf] = re.findall(r'name="csrf" value="(\w+)"', browser.get(url).text)
    page = browser.post(url, {"csrf": csrf, "name": "Dr Example", "password": upgraded.known["password"]})
    assert "<h1>Worklist</h1>" in page.text
