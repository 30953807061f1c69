"""Every form of a result says what was not assessed."""

import io
import json

import hl7
import pytest
from PIL import Image
from pypdf import PdfReader
from typer.testing import CliRunner

from services.cli.main import app
from services.reporting.alert import Alert
from services.reporting.formats.oru import oru
from services.reporting.overview import IMAGE_ROWS, draw_overview
from shared.destinations import Hl7Destination
from shared.records.report import Report
from tests.support.results import finish, read_bleed

SENTENCE = "Not assessed: infarct, fracture, mass or tumour, hydrocephalus, "
RIS = Hl7Destination(name="ris", host="ris", port=1)
TEXT_OF = {
    "pdf": lambda read: " ".join(PdfReader(io.BytesIO(read["report.pdf"])).pages[0].extract_text().split()),
    "sr": lambda read: " ".join(item.value for item in read.dicom("measurements").iterall() if item.VR == "UT"),
    "fhir": lambda read: json.loads(read["fhir.json"])["conclusion"],
    "hl7": lambda read: str(hl7.parse(oru(RIS, Alert("1", "link"), read.finished))),
}


@pytest.mark.parametrize("form", TEXT_OF)
def test_a_document_says_it(form):
    assert SENTENCE in TEXT_OF[form](read_bleed())


def test_the_console_says_it(tmp_path):
    assert SENTENCE in CliRunner().invoke(app, ["analyze", read_bleed().folder.name, "--out", str(tmp_path)]).stdout


def test_the_pictures_banner_has_a_line_for_it():
    def banner_px(report):
        return json.loads(Image.open(io.BytesIO(draw_overview(report, None)[1])).info[IMAGE_ROWS])[0]

    report = read_bleed().report
    assert banner_px(report) > banner_px(report.replace(not_assessed=[]))


def test_images_that_were_not_read_were_assessed_for_nothing(tmp_path):
    assert finish(tmp_path).report.not_assessed == ["everything"]


def test_a_report_of_an_earlier_version_lists_nothing():
    stored = read_bleed().report.model_dump(mode="json", exclude={"not_assessed"})
    assert Report.model_validate(stored).not_assessed_in_words == ""
