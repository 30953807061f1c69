"""Follows docs/adding-an-exam.md in a copy of the code, and uses the exam that results."""

import io
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, UltrasoundImageStorage, generate_uid
from pypdf import PdfReader

from tests.support.readroom import COMMAND, Readroom
from tests.support.results import validator_errors
from tests.support.scans import save, set_pixels

ROOT = Path(__file__).parents[2]
ROWS = dict(re.findall(r"```python\n# (\S+\.py).*?\n(.*?)```", (ROOT / "docs/adding-an-exam.md").read_text(), re.S))
IMPORTS = {"services/pipeline/exams.py": "from services.pipeline.spot import SpotPipeline\n"}
BOX = [50, 20, 62, 30]


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    for package in ("readroom", "services", "shared"):
        shutil.copytree(ROOT / package, folder / package)  # with its compiled kernels, which keep their dates
    shutil.copytree(ROOT / "examples/bright-spot", folder, dirs_exist_ok=True)
    for name, row in ROWS.items():
        file = folder / name
        file.write_text(IMPORTS.get(name, "") + file.read_text().replace("\n}\n", f"\n{row}}}\n", 1))
    return folder


@pytest.fixture(scope="module")
def readroom(code, pacs):
    with Readroom("serve", "--send-to", pacs.address, quiet_s=0.3) as server:
        server.environment["PYTHONPATH"] = str(code)
        yield server.start()


def ultrasound(spot=250):
    image, pixels = Dataset(), np.full((80, 100), 60, np.uint8)
    pixels[BOX[1] : BOX[3], BOX[0] : BOX[2]] = spot
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    image.update({f"{level}InstanceUID": generate_uid() for level in ("Study", "Series", "SOP")})
    image.SOPClassUID, image.Modality, image.PatientID = UltrasoundImageStorage, "US", "TOY"
    set_pixels(image, pixels, 8)
    return image


def test_analyze_reads_it_and_writes_every_format(code, tmp_path):
    save([ultrasound(), ultrasound(spot=90)], tmp_path / "in")
    command = [COMMAND, "analyze", "in", "--out", "out", "--all-formats", "--json"]
    ran = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(code)}, capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
    spotted, clear = map(json.loads, ran.stdout.splitlines())
    assert (clear["report"]["exam"], clear["report"]["outcome"]) == ("bright_spot", "nothing_detected")
    assert [finding["box"] for finding in spotted["report"]["findings"]] == [BOX]
    folder = tmp_path / spotted["output"]
    assert json.loads((folder / "fhir.json").read_text())["code"]["text"] == "Toy ultrasound"
    assert "Bright spot" in PdfReader(folder / "report.pdf").pages[0].extract_text()
    for output in ("overview", "segmentation", "measurements", "pdf"):
        assert validator_errors((folder / f"{output}.dcm").read_bytes()) == []


def test_a_pushed_image_comes_back_to_the_pacs(readroom, pacs):
    image = ultrasound()
    assert readroom.push([image]) == 0
    results = {result.Modality: result for result in pacs.await_results(image.StudyInstanceUID, 3)}
    assert "suspected" in results["OT"].SeriesDescription
    assert np.array_equal(results["SEG"].pixel_array, image.pixel_array > 200)
    assert "Bright spot" in str(results["SR"])


def test_an_upload_is_listed_shown_and_can_be_marked(readroom, tmp_path):
    [case] = readroom.upload(*save([ultrasound()], tmp_path)).json()["cases"]
    assert (case["report"]["exam"], case["report"]["outcome"]) == ("bright_spot", "suspected")
    api = f"/api/v1/cases/{case['id']}"
    assert case["id"] in [one["id"] for one in readroom.http("GET", "/api/v1/cases?exam=bright_spot").json()["cases"]]
    assert pydicom.dcmread(io.BytesIO(readroom.http("GET", f"{api}/files/segmentation.dcm").content)).PatientID == "TOY"
    assert "bright_spot" in readroom.http("GET", "/api/v1/openapi.json").text

    mark = {"by": "Dr Example", "finding": 0}
    assert readroom.http("POST", f"{api}/marks", json=mark | {"action": "confirm"}).status_code == 201
    assert readroom.http("POST", f"{api}/marks", json=mark | {"action": "relabel", "label": "x"}).status_code == 422
    assert readroom.http("GET", f"{api}/view").status_code == 409

    def page(path):
        reply = readroom.http("GET", path)
        assert reply.status_code == 200
        return reply.text

    assert case["id"] in page("/?exam=bright_spot")
    assert f'src="{api}/files/overview.png"' in page(f"/cases/{case['id']}")
    assert "Toy ultrasound" in page("/figures")
    assert "Toy ultrasound" not in page("/rules")
