import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from werkzeug.serving import make_server

from services.web import cases_api
from services.web.openapi import operation_of
from shared.records.dental import BoneLevelMeasurement, BoneLossMeasurement, ToothFinding
from shared.records.head_ct import Bleed, MidlineShift
from tests.support.front_doors import TOKEN
from tests.support.scans import head
from tests.support.storage_forms import files_of

DOCUMENT = "/api/v1/openapi.json"
NO_TOKEN = {"Authorization": ""}


def test_every_route_is_described_in_the_document_and_listed_in_the_manual(doors):
    app = doors.http.application
    undescribed = {name for name, view in app.view_functions.items() if not operation_of(view)}
    assert undescribed == {"docs.swagger_ui.show"}
    paths = doors.http.get(DOCUMENT, headers=NO_TOKEN).json["paths"]
    assert all(operation["summary"] for path in paths.values() for operation in path.values())
    manual = re.sub(r"/(ID|NAME)\b|\[/UID\]", "", (Path(__file__).parents[3] / "docs/api.md").read_text())
    assert [path for path in paths if re.sub(r"/{\w+}", "", path) + "`" not in manual] == []


def test_the_docs_page_needs_no_token_and_nothing_from_elsewhere(doors):
    page = doors.http.get("/api/docs", headers=NO_TOKEN)
    assets = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert {doors.http.get(path, headers=NO_TOKEN, buffered=True).status_code for path in assets} == {200}
    assert "//" not in "".join(assets)
    assert page.headers["Content-Security-Policy"].startswith("default-src 'self'")


def test_every_json_body_has_an_example_that_its_route_can_read(doors):
    document = doors.http.get(DOCUMENT).json
    bodies = {
        path: body["schema"]["$ref"].rpartition("/")[2]
        for path, operations in document["paths"].items()
        if (body := operations.get("post", {}).get("requestBody", {}).get("content", {}).get("application/json"))
    }
    assert len(bodies) >= 4
    [case] = doors.upload(files_of(head()[:1])).json["cases"]
    for path, name in bodies.items():
        schema = document["components"]["schemas"][name]
        if "examples" in schema:
            example = schema["examples"][0]
        else:
            example = {field: about["examples"][0] for field, about in schema["properties"].items()}
        assert doors.http.post(path.format(case_id=case["id"]), json=example).status_code in (204, 404, 409, 422)


def test_each_exams_findings_and_measurements_are_typed_from_their_records(doors):
    schemas = doors.http.get(DOCUMENT).json["components"]["schemas"]
    for field, records in {
        "findings": (Bleed, ToothFinding),
        "measurements": (BoneLevelMeasurement, BoneLossMeasurement, MidlineShift),
    }.items():
        kinds = {kind["$ref"].rpartition("/")[2] for kind in schemas["Report"]["properties"][field]["items"]["anyOf"]}
        for record in records:
            assert record.__name__ in kinds
            assert list(schemas[record.__name__]["properties"]) == list(record.model_fields)
    assert schemas["Bleed"]["properties"]["volume_ml"] == {"type": "number"}


@pytest.fixture
def url(doors, monkeypatch):
    monkeypatch.setattr(cases_api, "LONGEST_WAIT_S", 0)  # no worker would end the wait
    server = make_server("127.0.0.1", 0, doors.http.application, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()


def test_every_file_of_a_case_is_served_and_schemathesis_finds_no_fault(doors, url, tmp_path):
    doors.upload(files_of(head()[15:17]))
    doors.work()
    [case] = doors.http.get("/api/v1/cases").json["cases"]
    files = {name: doors.http.get(f"/api/v1/cases/{case['id']}/files/{name}") for name in case["files"]}
    assert {answer.status_code for answer in files.values()} == {200}
    assert [files[name].mimetype for name in ("report.json", "overview.png", "overview.dcm", "mask.nii.gz")] == [
        *("application/json", "image/png", "application/dicom", "application/gzip")
    ]

    known = f'[parameters]\n"path.case_id" = "{case["id"]}"\n"path.name" = "report.json"\n'
    (tmp_path / "schemathesis.toml").write_text(known + Path(__file__).with_name("schemathesis.toml").read_text())
    command = [Path(sys.executable).with_name("schemathesis"), "run", url + DOCUMENT, "--no-color", "--seed", "1"]
    options = ["-H", f"Authorization: Bearer {TOKEN}", "--phases", "coverage,fuzzing", "--max-examples", "5"]
    run = subprocess.run([*command, *options, "--request-timeout", "120"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
