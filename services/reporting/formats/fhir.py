"""The report as a FHIR R4 DiagnosticReport that contains its Patient and Observations."""

import json
import re
from html import escape
from typing import Any

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from services.reporting.coded_changes import CHANGE, CHANGE_CODES, comparison_notes, prior_study_uid
from services.reporting.coding import (
    NO_UNITS,
    OUTCOME,
    PRIVATE_SCHEME,
    SCORE,
    SIDE_CODES,
    CodedFinding,
    Quantity,
    outcome_code,
    private_code,
)
from services.reporting.dicom_identity import VERSION
from services.reporting.finished import FinishedCase
from services.reporting.overview import provenance
from services.reporting.patient import Patient
from shared.records.comparison import Comparison
from shared.records.report import Report

Json = dict[str, Any]

HL7 = "http://terminology.hl7.org/CodeSystem"
SYSTEMS = {
    "SCT": "http://snomed.info/sct",
    "LN": "http://loinc.org",
    "DCM": "http://dicom.nema.org/resources/ontology/DCM",
    "UCUM": "http://unitsofmeasure.org",
    PRIVATE_SCHEME: "urn:readroom:codes",
}
# Never `normal` or `negative`: the read is no all-clear.
INTERPRETATIONS = {"suspected": "DET", "nothing_detected": "ND", "inconclusive": "IND"}
ABNORMAL = "A"
GENDERS = {"M": "male", "F": "female", "O": "other"}


def diagnostic_report(finished: FinishedCase) -> bytes:
    """Returns the DiagnosticReport as UTF-8 JSON."""
    report = finished.report
    patient = finished.patient
    observations = [_outcome(finished), *(_finding(at, coded) for at, coded in enumerate(finished.findings, 1))]
    other_findings = finished.findings[len(report.findings) :]
    if report.comparison:
        observations.append(_change(report, report.comparison))
    subject = _patient(patient)
    common = {
        "status": "cancelled" if report.outcome == "not_analysed" else "preliminary",
        "subject": subject and {"reference": "#patient"},
        "effectiveDateTime": patient.study_date and patient.study_date.isoformat(),
        "issued": finished.made_at.isoformat(timespec="seconds"),
    }
    observed = common | {
        "category": [_term("observation-category", "imaging")],
        "device": {"display": f"Readroom {VERSION}"},
    }
    order = {"type": _term("v2-0203", "ACSN"), "value": patient.accession}
    resource = {
        "resourceType": "DiagnosticReport",
        "id": finished.case.id,
        "meta": {"versionId": str(report.revision)},
        "text": {"status": "generated", "div": _narrative(finished)},
        "contained": [subject, *({"resourceType": "Observation"} | entry | observed for entry in observations)],
        "identifier": [{"system": "urn:readroom:case", "value": finished.case.id}],
        "basedOn": [patient.accession and {"type": "ServiceRequest", "identifier": order}],
        **common,
        "category": [_term("v2-0074", "RAD")],
        "code": _concept(codes.LN.DiagnosticImagingReport) | {"text": finished.exam_title},
        "result": [{"reference": f"#{entry['id']}"} for entry in observations],
        "imagingStudy": [patient.study_uid and _imaging_study(patient.study_uid)],
        "conclusion": " ".join(filter(None, [finished.conclusion, report.not_assessed_in_words, report.notice])),
        "conclusionCode": [_concept(outcome_code(report)), *(_concept(coded.code) for coded in other_findings)],
    }
    if report.partial:
        resource["status"] = "partial"
    return json.dumps(_without_empties(resource), indent=2).encode()


def _patient(patient: Patient) -> Json | None:
    if not (patient.id or patient.names):
        return None
    return {
        "resourceType": "Patient",
        "id": "patient",
        "identifier": [{"value": patient.id, "assigner": {"display": patient.issuer}}],
        "name": [
            {
                "family": name.family,
                "given": [name.given, name.middle],
                "prefix": [name.prefix],
                "suffix": [name.suffix],
            }
            for name in patient.names.values()
        ],
        "gender": GENDERS.get(patient.sex),
        "birthDate": patient.birth_date and patient.birth_date.isoformat(),
    }


def _outcome(finished: FinishedCase) -> Json:
    report = finished.report
    score = [] if report.score is None else [Quantity(SCORE, report.score, NO_UNITS)]
    notes = (finished.conclusion, report.not_assessed_in_words, *report.warnings, *report.measurement_notes)
    observation = {
        "id": "outcome",
        "code": _concept(OUTCOME),
        "note": [{"text": text} for text in (*notes, *report.method_notes)],
        "component": [_component(quantity) for quantity in (*score, *finished.overall)],
    }
    if report.outcome == "not_analysed":
        return observation | {"dataAbsentReason": _term("data-absent-reason", "not-performed")}
    interpretation = ABNORMAL if report.has_only_other_findings else INTERPRETATIONS[report.outcome]
    return observation | {
        "valueCodeableConcept": _concept(outcome_code(report)),
        "interpretation": [_term("v3-ObservationInterpretation", interpretation)],
    }


def _finding(number: int, coded: CodedFinding) -> Json:
    side = coded.finding.side
    laterality = side and _coded_component(codes.SCT.Laterality, SIDE_CODES[side])
    coded_values = [_coded_component(name, value) for name, value in coded.coded_values]
    return {
        "id": f"finding-{number}",
        "code": _concept(private_code("suspicion", "Suspected finding")),
        "valueCodeableConcept": _concept(coded.code),
        "interpretation": [_term("v3-ObservationInterpretation", INTERPRETATIONS["suspected"])],
        "bodySite": _concept(coded.site) | {"text": coded.where},
        "note": [{"text": coded.finding.explanation}],
        "component": [laterality, *map(_component, coded.quantities), *coded_values],
    }


def _change(report: Report, comparison: Comparison) -> Json:
    prior_uid = prior_study_uid(report)
    return {
        "id": "comparison",
        "code": _concept(CHANGE),
        "valueCodeableConcept": _concept(CHANGE_CODES[comparison.change]),
        "note": [{"text": text} for text in (comparison.summary, *comparison_notes(report))],
        "derivedFrom": [prior_uid and _imaging_study(prior_uid)],
    }


def _imaging_study(study_uid: str) -> Json:
    return {"type": "ImagingStudy", "identifier": {"system": "urn:dicom:uid", "value": f"urn:oid:{study_uid}"}}


def _coded_component(name: Code, value: Code) -> Json:
    return {"code": _concept(name), "valueCodeableConcept": _concept(value)}


def _component(quantity: Quantity) -> Json:
    value = {"value": quantity.value, "comparator": ">=" if quantity.is_lower_bound else None}
    unit = {"unit": quantity.unit.meaning, "system": SYSTEMS["UCUM"], "code": quantity.unit.value}
    return {"code": _concept(quantity.name), "valueQuantity": value | unit}


def _concept(code: Code) -> Json:
    return {"coding": [{"system": SYSTEMS[code.scheme_designator], "code": code.value, "display": code.meaning}]}


def _term(system: str, code: str) -> Json:
    return {"coding": [{"system": f"{HL7}/{system}", "code": code}]}


def _narrative(finished: FinishedCase) -> str:
    report = finished.report
    paragraphs = [
        finished.patient.name,
        finished.conclusion,
        report.not_assessed_in_words,
        *(f"{coded.title}. {coded.finding.explanation}" for coded in finished.findings),
        *report.measurement_notes,
        *comparison_notes(report),
        *report.method_notes,
        *(f"Warning: {warning}" for warning in report.warnings),
        provenance(report),
        report.notice,
    ]
    body = "".join(f"<p>{escape(text)}</p>" for text in paragraphs if text)
    return f'<div xmlns="http://www.w3.org/1999/xhtml">{body}</div>'


def _without_empties(value: Any) -> Any:
    """Returns JSON without what FHIR forbids: nulls, empty strings, lists and objects, and control characters."""
    empty: tuple[Any, ...] = (None, "", [], {})
    if isinstance(value, dict):
        cleaned = {key: _without_empties(item) for key, item in value.items()}
        return {key: item for key, item in cleaned.items() if item not in empty}
    if isinstance(value, list):
        return [item for item in map(_without_empties, value) if item not in empty]
    return re.sub(r"[\x00-\x1f]", " ", value).strip() if isinstance(value, str) else value
