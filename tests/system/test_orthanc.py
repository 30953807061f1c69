"""Readroom beside a real Orthanc, set up from a settings file."""

import json
import os
import re
import subprocess
from pathlib import Path

import pydicom
import pytest
from pydicom import uid
from pydicom.data import get_testdata_file

from tests.support.orthanc import PROGRAM, Orthanc
from tests.support.readroom import COMMAND, Readroom
from tests.support.scans import BLEED, another_series, head
from tests.support.storage_forms import in_syntax, with_korean_name
from tests.support.waiting import until

PAGE = Path(__file__).parents[2] / "docs/connecting-a-pacs.md"

pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs Orthanc on PATH or in /usr/sbin: apt-get install orthanc")


@pytest.fixture(scope="module")
def orthanc():
    with Orthanc() as server:
        yield server.start()


@pytest.fixture(scope="module")
def readroom(orthanc):
    with Readroom("serve", "--config", "site.toml", dicom_port=orthanc.readroom_port) as server:
        (server.folder / "site.toml").write_text(
            f'send_to = ["{orthanc.address}"]\nfetch_from = "{orthanc.address}"\n'
            'allowed_callers = ["ORTHANC@localhost"]\n[series]\nnever_read = ["*sinus*"]\n'
        )
        yield server.start()


def dose_report(like):
    report = pydicom.dcmread(get_testdata_file("test-SR.dcm"))
    copied = ("SpecificCharacterSet", "StudyInstanceUID", "PatientID", "PatientName", "AccessionNumber")
    report.decode()
    report.update({key: like[key].value for key in copied if key in like})
    return another_series([report], SOPClassUID=uid.XRayRadiationDoseSRStorage)


def test_a_forwarded_mixed_study_ends_with_its_results_in_it(orthanc, readroom):
    scan = [with_korean_name(image) for image in another_series(head(), AccessionNumber="ROUTED")]
    company = {
        "localizer": another_series(scan[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]),
        "not_axial": another_series(scan[:2], ImageOrientationPatient=[1, 0, 0, 0, 0, -1]),
        "bone_kernel": another_series(scan[10:14], ConvolutionKernel="BONE"),
        "contrast": another_series(scan[10:14], SeriesDescription="Head +C"),
        "screen_capture": another_series(scan[:1], SOPClassUID=uid.SecondaryCaptureImageStorage),
        "site_rule": another_series(scan[:2], SeriesDescription="Sinuses"),
        "not_an_image": dose_report(scan[0]),
    }
    compressed = [in_syntax(image, uid.JPEGLosslessSV1) for image in scan]
    study_id = orthanc.hold([*compressed, *(image for series in company.values() for image in series)])

    def is_whole(case):
        sent = case["deliveries"] and all(delivery["state"] == "sent" for delivery in case["deliveries"])
        return sent and case["report"]["source"]["images"] == len(scan) and len(case["skipped"]) == len(company)

    case = readroom.await_case(scan[0].StudyInstanceUID, is_whole)
    [finding] = case["report"]["findings"]
    assert (finding["side"], finding["volume_ml"]) == ("left", pytest.approx(BLEED.volume_ml, rel=0.1))
    assert case["report"]["source"]["series_uid"] == scan[0].SeriesInstanceUID
    assert {entry["reason"]["code"]: entry["series_uid"] for entry in case["skipped"]} == {
        code: series[0].SeriesInstanceUID for code, series in company.items()
    }
    assert set(orthanc.results(study_id)) == {"CT", "OT", "SEG", "SR"}

    until(lambda: orthanc.job_states() == {"Success"}, "Orthanc to have routed the results back")
    assert readroom.cases(scan[0].StudyInstanceUID) == [case]
    assert not any(text in readroom.log for text in ("Gildong", "PHANTOM", "ROUTED", scan[0].StudyInstanceUID))


def test_a_study_is_fetched_over_http_by_accession_number_with_c_get(orthanc, readroom):
    scan = another_series(head()[14:18], AccessionNumber="FETCH-1")
    in_syntax(scan[0], uid.JPEG2000Lossless)
    in_syntax(scan[1], uid.ImplicitVRLittleEndian)
    study_id = orthanc.hold([*scan, *dose_report(scan[0])])
    orthanc.hold(another_series(head()[:1], AccessionNumber="FETCH-10"))

    answer = readroom.http("POST", "/api/v1/fetch?wait=120", json={"accession_number": "FETCH-1"}).json()
    assert answer["studies"] == [{"study_uid": scan[0].StudyInstanceUID, "received": 5, "failed": 0}]
    assert [(case["report"]["outcome"], case["report"]["source"]["images"]) for case in answer["cases"]] == [
        ("suspected", 4)
    ]
    readroom.await_case(scan[0].StudyInstanceUID, lambda case: {one["state"] for one in case["deliveries"]} == {"sent"})
    assert orthanc.results(study_id) == ["CT", "OT", "SEG", "SR"]
    again = readroom.http("POST", "/api/v1/fetch?wait=120", json={"accession_number": "FETCH-1"}).json()
    assert (again["studies"][0]["received"], again["cases"][0]["report"]) == (12, answer["cases"][0]["report"])
    assert readroom.http("POST", "/api/v1/fetch", json={"accession_number": "FETCH"}).status_code == 404


def test_a_study_is_fetched_by_the_command_by_uid_with_c_move(orthanc, readroom):
    scan = head()[15:17]
    orthanc.hold(scan)
    command = [COMMAND, "fetch", "--study-uid", scan[0].StudyInstanceUID, "--config", "site.toml", "--json"]
    environment = os.environ | {"READROOM_FETCH_BY": "move"}
    printed = subprocess.run(
        command, cwd=readroom.folder, env=environment, capture_output=True, check=True, timeout=180
    )
    report = json.loads(printed.stdout)["report"]
    assert (report["outcome"], report["source"]["images"]) == ("suspected", 2)


def test_the_manuals_example_puts_results_in_the_study():
    """The page's own files and commands, with free ports in place of the usual ones."""
    with Orthanc() as orthanc:
        page = PAGE.read_text().replace("4242", str(orthanc.dicom_port)).replace("11112", str(orthanc.readroom_port))
        blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.S))
        orthanc.settings = json.loads(blocks["json"])
        (orthanc.folder / "readroom.lua").write_text(blocks["lua"])
        orthanc.start()
        doctor, serve = (line.split()[1:] for line in blocks["sh"].splitlines())
        with Readroom(*serve, dicom_port=orthanc.readroom_port) as readroom:
            (readroom.folder / "readroom.toml").write_text(blocks["toml"])
            subprocess.run([COMMAND, *doctor], cwd=readroom.folder, env=os.environ | readroom.environment, check=True)
            readroom.start()
            study_id = orthanc.hold(head()[15:17])
            until(lambda: orthanc.results(study_id) == ["CT", "OT", "SEG", "SR"], "the results in Orthanc")
