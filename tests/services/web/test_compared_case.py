"""Two scans of a drawn head through the front door: every form says the change, until the prior is deleted."""

import io
import json

import hl7
import pydicom
from fhirclient.models.diagnosticreport import DiagnosticReport
from hl7apy.parser import parse_message
from PIL import Image
from pypdf import PdfReader

from services.pipeline.exams import coding_of
from services.reporting.alert import Alert
from services.reporting.formats.oru import oru
from services.reporting.on_demand import StoredResults
from services.runtime.comparing import KEPT_FILE
from shared.cases import deletion
from shared.cases.deletion_plan import OfCase
from shared.destinations import Hl7Destination
from shared.phantoms.head_ct import Haematoma, Head
from tests.support.results import validator_errors
from tests.support.scans import BLEED, head
from tests.support.storage_forms import files_of
from tests.support.tiny import EVENT

GROWN = Haematoma(radii_mm=(16, 22, 16))
THROUGH_THE_BRAIN_MM = range(-22, 38, 5)
RIS = Hl7Destination(name="ris", kind="hl7", host="127.0.0.1", port=1)


def read(doors, time, bleed, **options):
    scan = head(bleed, THROUGH_THE_BRAIN_MM, **options)
    for image in scan:
        image.StudyDate, image.StudyTime = "20260301", time
    [case] = doors.upload(files_of(scan)).json["cases"]
    doors.work()
    return case["id"], scan[0].StudyInstanceUID


def texts_of(doors, case_id):
    files = {
        name: doors.http.get(f"/api/v1/cases/{case_id}/files/{name}").data
        for name in ("report.json", "fhir.json", "measurements.dcm", "report.pdf", "overview.png")
    }
    finished = StoredResults(doors.database, doors.store, coding_of).finished(f"{case_id}-1")
    texts = {
        "json": files["report.json"].decode(),
        "fhir": files["fhir.json"].decode(),
        "sr": files["measurements.dcm"].decode("latin-1"),
        "pdf": " ".join(
            " ".join(page.extract_text() for page in PdfReader(io.BytesIO(files["report.pdf"])).pages).split()
        ),
        "hl7": oru(RIS, Alert("1", "https://readroom/cases/1"), finished).decode(),
        "page": doors.http.get(f"/cases/{case_id}").text,
    }
    return texts, files


def test_growth_is_in_every_form_and_leaves_them_with_its_prior(doors):
    prior_id, prior_uid = read(doors, "0900", BLEED)
    doors.store.delete_under(f"results/{prior_id}-1", only={KEPT_FILE})  # as if version 0.1.0 had read it
    case_id, _ = read(doors, "1400", GROWN, head=Head(turn_degrees=12))

    texts, files = texts_of(doors, case_id)
    for form, text in texts.items():
        assert "Compared with the CT 5 h earlier" in text, form
        assert "larger, from" in text, form
    assert doors.http.get("/").text.count("Larger than before") == 1  # the worklist cuts a long summary short
    comparison = json.loads(texts["json"])["comparison"]
    assert (comparison["change"], comparison["prior"]["case_id"]) == ("larger", prior_id)
    assert all(prior_uid in texts[form] for form in ("json", "fhir", "sr", "hl7"))
    assert parse_message(texts["hl7"]).validate()
    observations = hl7.parse(texts["hl7"]).segments("OBX")
    assert [str(each[5]) for each in observations if str(each[3]).startswith("change^")] == [
        "larger^Larger^99READROOM"
    ] * 2
    fhir = DiagnosticReport(json.loads(texts["fhir"]))
    assert fhir.result[-1].reference == "#comparison"
    structured = pydicom.dcmread(io.BytesIO(files["measurements.dcm"]))
    assert [each.value for each in structured.iterall() if each.keyword == "CodeValue"].count("larger") == 2
    matched = f"/api/v1/cases/{case_id}/files/comparison.png?revision=1"
    assert matched in texts["page"]
    matched_height = Image.open(io.BytesIO(doors.http.get(matched).data)).height

    deletion.delete(doors.database, doors.store, OfCase(prior_id), EVENT)
    texts_after, files_after = texts_of(doors, case_id)
    for form, text in texts_after.items():
        assert not any(trace in text for trace in ("h earlier", "larger, from", prior_uid, prior_id)), form
    assert doors.http.get(matched).status_code == 404
    before, after = (Image.open(io.BytesIO(each["overview.png"])).height for each in (files, files_after))
    assert after <= before - matched_height
    assert not validator_errors(files["measurements.dcm"])
