"""Another service asks `readroom serve` for a diagnosis."""

import shutil
import socket
import subprocess

import pytest

from tests.support.readroom import COMMAND
from tests.support.scans import head, save


@pytest.mark.parametrize("authorization", [None, "Bearer wrong", "Bearer ", "Basic test-token", "Bearer tëst"])
@pytest.mark.parametrize(
    ("method", "path"), [("GET", ""), ("POST", ""), ("GET", "/1"), ("GET", "/1/files/report.json")]
)
def test_the_api_needs_the_token(embedded, authorization, method, path):
    assert embedded.http(method, f"/api/v1/cases{path}", headers={"Authorization": authorization}).status_code == 401


def test_health_needs_none(embedded):
    assert embedded.http("GET", "/healthz", headers={}).status_code == 200


def test_a_zip_and_loose_files_give_one_case_and_junk_is_named(embedded, tmp_path):
    scan = head()
    save(scan[:25], tmp_path / "most")
    loose = save(scan[25:], tmp_path / "rest")
    shutil.make_archive(tmp_path / "most", "zip", tmp_path / "most")
    (tmp_path / "notes.txt").write_text("not an image")

    answer = embedded.upload(tmp_path / "most.zip", *loose, tmp_path / "notes.txt").json()
    [case] = answer["cases"]
    assert (case["state"], case["report"]["outcome"], case["report"]["partial"]) == ("done", "suspected", False)
    assert [entry["files"] for entry in answer["skipped"]] == [["notes.txt"]]
    assert embedded.http("GET", f"/api/v1/cases/{case['id']}").json()["report"] == case["report"]
    assert embedded.http("GET", f"/api/v1/cases/{case['id']}/files/report.json").json() == case["report"]


def test_without_waiting_the_report_follows(embedded, tmp_path):
    scan = head(None)
    [case] = embedded.upload(*save(scan, tmp_path), wait=0).json()["cases"]
    finished = embedded.await_case(scan[0].StudyInstanceUID)
    assert (finished["id"], finished["report"]["outcome"]) == (case["id"], "nothing_detected")


@pytest.mark.parametrize("keep_bytes", [0, 100, 300, 5000])
def test_an_upload_without_a_readable_image_is_refused_by_name(embedded, tmp_path, keep_bytes):
    [path] = save(head()[:1], tmp_path)
    path.write_bytes(path.read_bytes()[:keep_bytes])
    answer = embedded.upload(path)
    assert answer.status_code == 422
    assert path.name in answer.json()["detail"]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("POST", "", 400),
        ("POST", "?wait=soon", 400),
        ("GET", "?limit=-1", 400),
        ("GET", "/0", 404),
        ("GET", "/%00", 404),
    ],
)
def test_bad_requests(embedded, method, path, status):
    answer = embedded.http(method, f"/api/v1/cases{path}")
    assert (answer.status_code, answer.json()["status"]) == (status, status)


def test_a_malformed_request_is_not_quoted_in_the_log(embedded):
    with socket.create_connection(("127.0.0.1", embedded.port), timeout=60) as connection:
        connection.sendall(b"GET /api/v1/cases?patient_id=Jane Doe HTTP/1.1\r\n\r\n")
        assert b" 400 " in connection.recv(100)
    assert "Doe" not in embedded.log


def test_a_port_in_use_is_explained(embedded, tmp_path):
    command = [COMMAND, "serve", "--data-dir", tmp_path, "--dicom-port", str(embedded.dicom_port)]
    second = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert second.returncode == 2
    assert f"Cannot listen for DICOM on 127.0.0.1:{embedded.dicom_port}" in second.stderr
    assert "Traceback" not in second.stderr
