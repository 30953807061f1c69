"""An operator's commands, against a live `readroom serve`."""

import json
import re

from typer.testing import CliRunner

from benchmarks.faults.trial import small_study
from services.cli.main import app
from tests.support.scans import encoded
from tests.support.waiting import until


def command(readroom, *arguments):
    options = ["--data-dir", str(readroom.folder / "readroom-data")]
    return CliRunner().invoke(app, [*arguments, *options], catch_exceptions=False)


def test_an_urgent_case_overtakes_a_bulk_import_and_each_is_finished_in_turn(embedded):
    def upload(urgency):
        files = [("file", ("a.dcm", encoded(image))) for image in small_study(1)]
        return embedded.http("POST", f"/api/v1/cases?urgency={urgency}", files=files).json()["cases"][0]["id"]

    def state(case_id):
        return embedded.http("GET", f"/api/v1/cases/{case_id}").json()["state"]

    assert command(embedded, "pause", "preprocessing").exit_code == 0
    try:
        first, second, routine, urgent = map(upload, ["bulk", "bulk", "routine", "urgent"])
        until(lambda: state(urgent) == "preprocessing", "ingestion")
        shown = command(embedded, "status")
        assert shown.exit_code == 0
        assert re.search(r"preprocessing \(paused\) +1 +4 +0", shown.stdout)
    finally:
        command(embedded, "resume", "preprocessing")
    until(lambda: state(second) == "done", "the backlog")
    lines = [json.loads(line) for line in embedded.log.splitlines() if '"stage done"' in line]
    order = [line["case"] for line in lines if line["case"] in (first, second, routine, urgent)]
    assert order == [case_id for case_id in (urgent, routine, first, second) for _ in range(4)]


def test_a_case_is_read_again_and_its_patient_deleted(embedded):
    scan = small_study(1, PatientID="LEAVING")
    uid = scan[0].StudyInstanceUID
    assert embedded.push(scan) == 0
    assert command(embedded, "force", embedded.await_case(uid)["id"]).exit_code == 0
    embedded.await_case(uid, lambda case: case["report"]["revision"] == 2)

    assert command(embedded, "delete", "patient", "LEAVING").exit_code == 1  # nobody said yes
    assert embedded.cases(uid)
    assert "studies: 1" in command(embedded, "delete", "patient", "LEAVING", "--yes").stdout
    assert embedded.cases(uid) == []
    assert "studies: 0" in command(embedded, "delete", "expired", "--days", "1").stdout
