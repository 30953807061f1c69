"""PDF, FHIR and HL7, each read by a parser that had no part in writing it."""

import io
import json
from xml.etree import ElementTree

import hl7
import pytest
from fhirclient.models.diagnosticreport import DiagnosticReport
from fhirclient.models.observation import Observation
from fhirclient.models.patient import Patient
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfReader

from services.reporting.alert import Alert
from services.reporting.formats.oru import oru
from shared.destinations import Hl7Destination
from shared.records.report import NOTICE
from tests.support.results import bleed, finish, radiograph, read_bleed

RIS = Hl7Destination(name="ris", host="127.0.0.1", port=1, receiving_application="R|S")
FAMILY, GIVEN = "O'Neil|<b>&amp;</b>~", '#read("x") $1 *A*'
TAGS = {
    "SpecificCharacterSet": "ISO_IR 192",
    "PatientName": f"{FAMILY}^{GIVEN}^^Dr=Иванова^Ζωή",
    "PatientID": "12^34|5",
    "PatientBirthDate": "19500203",
    "PatientSex": "F",
    "AccessionNumber": "A&1",
    "StudyDate": "20260304",
    "StudyTime": "045959.25",
}


@pytest.fixture(scope="module")
def named():
    return read_bleed().but(bleed(**TAGS)[0])


@pytest.fixture(scope="module")
def unreadable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unreadable")
    (folder / "<notes>.txt").write_text("no image")
    return finish(folder)


def printed(outputs):
    return [
        " ".join(page.extract_text().split())
        for page in PdfReader(io.BytesIO(outputs["report.pdf"]), strict=True).pages
    ]


def fhir(outputs):
    resource = json.loads(outputs["fhir.json"])
    report = DiagnosticReport(resource, strict=True)
    kinds = {"Observation": Observation, "Patient": Patient}
    contained = {f"#{entry['id']}": kinds[entry["resourceType"]](entry, strict=True) for entry in resource["contained"]}
    patient = contained.pop(report.subject.reference) if report.subject else None
    assert [result.reference for result in report.result] == list(contained)
    assert NOTICE in report.conclusion
    return report, patient, list(contained.values())


def test_the_printed_report_has_patient_findings_pictures_and_notice(named):
    [page] = printed(named)
    volume = f"at least {named.report.findings[0].volume_ml:.0f} mL"
    expected = [
        f"{FAMILY}, Dr {GIVEN} / Иванова, Ζωή",
        "12^34|5",
        "1950-02-03",
        "2026-03-04 04:59",
        "SUSPECTED",
        volume,
    ]
    assert [text for text in (*expected, "Intraparenchymal haemorrhage", NOTICE) if text not in page] == []
    assert PdfReader(io.BytesIO(named["report.pdf"])).pages[0].images[0].image.width == 1200
    wrapped = named.dicom("pdf")
    assert wrapped.EncapsulatedDocument[: wrapped.EncapsulatedDocumentLength] == named["report.pdf"]


def test_every_page_of_a_long_report_names_the_patient_and_carries_the_notice():
    outputs = radiograph(PatientID="LONG-1")[0]
    pages = printed(outputs.but(findings=outputs.report.findings * 14))
    assert len(pages) > 1
    assert all("LONG-1" in page and NOTICE in page for page in pages)


def test_fhir_has_the_patient_the_outcome_and_each_finding(named):
    report, patient, (outcome, first, *_) = fhir(named)
    assert (report.status, report.basedOn[0].identifier.value) == ("partial", "A&1")
    assert (patient.identifier[0].value, patient.gender, patient.birthDate.isostring) == (
        "12^34|5",
        "female",
        "1950-02-03",
    )
    assert [(name.family, name.given) for name in patient.name] == [(FAMILY, [GIVEN]), ("Иванова", ["Ζωή"])]
    assert outcome.valueCodeableConcept.coding[0].code == "suspected"
    assert first.valueCodeableConcept.coding[0].code == "intraparenchymal"
    side, volume = first.component[0].valueCodeableConcept.coding[0], first.component[1].valueQuantity
    assert (side.code, volume.comparator, volume.value, volume.code) == (
        "7771000",
        ">=",
        named.report.findings[0].volume_ml,
        "ml",
    )
    narrative = ElementTree.fromstring(report.text.div)
    assert narrative[0].text.startswith(FAMILY)
    assert not narrative.findall("*/*")


def test_fhir_for_teeth_without_a_patient():
    _, patient, (_, caries, _, broken) = fhir(radiograph()[0])
    assert (patient, caries.bodySite.text, broken.bodySite.text) == (None, "tooth 16 (FDI)", "an unnumbered tooth")


@pytest.mark.parametrize(("outcome", "interpretation"), [("nothing_detected", "ND"), ("inconclusive", "IND")])
def test_fhir_tells_a_negative_from_a_doubt(outcome, interpretation):
    report, _, [observation] = fhir(read_bleed().but(outcome=outcome, findings=[], partial=False))
    assert (report.status, observation.interpretation[0].coding[0].code) == ("preliminary", interpretation)
    assert ("not a negative" in report.conclusion) == (outcome == "inconclusive")


def test_a_case_that_was_not_analysed_has_no_value_in_any_format(unreadable):
    report, _, [observation] = fhir(unreadable)
    assert (report.status, observation.valueCodeableConcept, observation.interpretation) == ("cancelled", None, None)
    assert observation.dataAbsentReason.coding[0].code == "not-performed"
    [page] = printed(unreadable)
    assert all(text in page for text in ("NOT ANALYSED", "<notes>.txt", "This is not a negative result."))
    assert not [name for name in unreadable.names if name.endswith(".dcm")]


def test_hl7_is_a_valid_oru_in_which_names_stay_text(named):
    text = oru(RIS, Alert("ID1", "https://readroom/cases/1"), named.finished).decode()
    assert parse_message(text, validation_level=VALIDATION_LEVEL.STRICT).validate()
    message = hl7.parse(text)
    fields = ["MSH.F5", "MSH.F10", "PID.F3.R1.C1", "PID.F5.R1.C1", "PID.F5.R1.C2", "PID.F5.R1.C5", "PID.F5.R2.C1"]
    assert [message[field] for field in fields] == ["R|S", "ID1", "12^34|5", FAMILY, GIVEN, "Dr", "Иванова"]
    fields = ["PID.F7", "OBR.F3", "OBR.F7", "OBR.F25", "OBX1.F5.R1.C1", "OBX1.F8", "OBX4.F5.R1.C1", "OBX6.F5.R1.C1"]
    assert [message[field] for field in fields] == [
        "19500203",
        "A&1",
        "202603040459",
        "P",
        "suspected",
        "AA",
        "intraparenchymal",
        ">=",
    ]
    assert float(message["OBX6.F5.R1.C2"]) == named.report.findings[0].volume_ml
    assert NOTICE in text


def test_hl7_without_a_patient_is_still_valid():
    text = oru(RIS, Alert("ID1", "https://readroom/cases/1"), radiograph()[0].finished).decode()
    assert parse_message(text, validation_level=VALIDATION_LEVEL.STRICT).validate()


@given(st.text("a|^~\\&\r\n\x0b\x1c<é", min_size=1))
def test_no_text_can_add_a_segment_or_a_field(warning):
    outputs = read_bleed().but(warnings=[warning], findings=[])
    message = hl7.parse(oru(RIS, Alert("ID1", "https://readroom/cases/1"), outputs.finished).decode())
    assert [len(segment) for segment in message[3:]] == [12] * (7 + len(outputs.report.measurement_notes))
    assert message["OBX5.F5"] == "Warning: " + "".join(letter if letter >= " " else " " for letter in warning)
    ElementTree.fromstring(json.loads(outputs["fhir.json"])["text"]["div"])
