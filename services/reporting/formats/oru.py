"""The alert as an HL7 v2.5.1 ORU^R01 message."""

from datetime import date, time

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from services.reporting.alert import FOLLOW_UPS, Alert
from services.reporting.coded_changes import PRIOR_STUDY, comparison_notes, overall_change, prior_study_uid
from services.reporting.coding import OUTCOME, Quantity, outcome_code, private_code
from services.reporting.finished import FinishedCase
from services.reporting.patient import Patient
from shared.destinations import Hl7Destination
from shared.records.report import Report

Field = str | tuple[str, ...] | list[tuple[str, ...]]  # text, components, or repeats

CRITICAL_FLAG, ABNORMAL_FLAG = "AA", "A"  # of HL7's table 0078
KEY_IMAGE = private_code("key_image", "Image that shows it best")
ESCAPES = str.maketrans(
    {"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\"} | {chr(code): " " for code in range(32)}
)


def oru(to: Hl7Destination, alert: Alert, finished: FinishedCase) -> bytes:
    """Returns the ORU^R01 message in UTF-8, without MLLP's framing."""
    assert finished.coding is not None
    patient = finished.patient
    made_at = f"{finished.made_at:%Y%m%d%H%M%S%z}"
    # A zone in MSH-7 holds for every time that has none (HL7 v2.5.1, chapter 2), and Readroom's need not be the
    # scanner's. So it is stated only if the study's is known; otherwise OBR-7 stays the hospital's local time.
    sent_at = made_at if patient.study_zone else f"{finished.made_at:%Y%m%d%H%M%S}"
    header: dict[int, Field] = {
        3: "READROOM",
        4: to.sending_facility,
        5: to.receiving_application,
        6: to.receiving_facility,
        7: sent_at,
        9: ("ORU", "R01", "ORU_R01"),
        10: alert.id,
        11: "P",
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }
    several_scripts = len(patient.names) > 1
    names: list[tuple[str, ...]] = [
        (name.family, name.given, name.middle, name.suffix, name.prefix, "", "", script if several_scripts else "")
        for script, name in patient.names.items()
    ]
    person: dict[int, Field] = {
        1: "1",
        3: (patient.id or '""', "", "", patient.issuer),  # required, so HL7's null stands for a missing one
        5: names or '""',
        7: _date(patient.birth_date),
        8: patient.sex,
    }
    order: dict[int, Field] = {
        1: "1",
        3: patient.accession,
        4: _coded(finished.coding.procedure),
        7: _studied_at(patient),
        18: patient.accession,
        22: made_at,
        24: "RAD",
        25: "P",
        27: ("", "", "", "", "", "S"),
    }
    observations = _observations(alert, finished)
    segments = [
        _segment("MSH|^~\\&", header, first=3),
        _segment("PID", person),
        _segment("OBR", order),
        *(_segment("OBX", {1: str(at), 11: "P"} | fields) for at, fields in enumerate(observations, 1)),
    ]
    return "".join(f"{segment}\r" for segment in segments).encode(errors="replace")


def _observations(alert: Alert, finished: FinishedCase) -> list[dict[int, Field]]:
    """Returns the fields of each OBX segment. A finding's observations share its number as their sub-ID."""
    report = finished.report
    flag = _abnormal_flag(report)
    observations: list[dict[int, Field]] = [
        {2: "CE", 3: _coded(OUTCOME), 5: _coded(outcome_code(report)), 8: flag},
        {2: "TX", 3: _coded(codes.DCM.Conclusion), 5: finished.conclusion, 8: flag},
        {2: "ST", 3: _coded(codes.DCM.StudyInstanceUID), 5: finished.patient.study_uid},
    ]
    for number, coded in enumerate(finished.findings, 1):
        group = str(number)
        own_flag = flag if number <= len(report.findings) else ABNORMAL_FLAG
        observations.append({2: "CE", 3: _coded(codes.DCM.Finding), 4: group, 5: _coded(coded.code), 8: own_flag})
        side = coded.finding.side
        observations.append({2: "ST", 3: _coded(codes.SCT.Laterality), 4: group, 5: side or coded.where})
        observations += [_number(quantity, group) for quantity in coded.quantities]
        observations += [{2: "CE", 3: _coded(name), 4: group, 5: _coded(value)} for name, value in coded.coded_values]
        if coded.key_slice:
            observations.append({2: "ST", 3: _coded(KEY_IMAGE), 4: group, 5: coded.key_slice})
    observations += [_number(quantity, "") for quantity in finished.overall]
    observations += [{2: "CE", 3: _coded(name), 5: _coded(value)} for name, value in overall_change(report)]
    if prior_uid := prior_study_uid(report):
        observations.append({2: "ST", 3: _coded(PRIOR_STUDY), 5: prior_uid})
    warnings = [f"Warning: {warning}" for warning in report.warnings]
    notes = (FOLLOW_UPS.get(alert.kind), report.not_assessed_in_words, *warnings, *report.measurement_notes)
    comments = enumerate(filter(None, (*notes, *comparison_notes(report), f"Images: {alert.link}", report.notice)), 1)
    return observations + [{2: "TX", 3: _coded(codes.DCM.Comment), 4: str(at), 5: text} for at, text in comments]


def _abnormal_flag(report: Report) -> str:
    if report.outcome == "suspected" and not report.is_non_urgent:
        return CRITICAL_FLAG
    return ABNORMAL_FLAG if report.findings or report.other_abnormalities else ""


def _number(quantity: Quantity, group: str) -> dict[int, Field]:
    fields: dict[int, Field] = {3: _coded(quantity.name), 4: group, 6: _coded(quantity.unit)}
    if quantity.is_lower_bound:
        return fields | {2: "SN", 5: (">=", f"{quantity.value:f}")}
    return fields | {2: "NM", 5: f"{quantity.value:f}"}


def _segment(start: str, fields: dict[int, Field], first: int = 1) -> str:
    return "|".join([start, *(_field(fields.get(number, "")) for number in range(first, max(fields) + 1))])


def _field(field: Field) -> str:
    if isinstance(field, list):
        return "~".join(map(_field, field))
    return "^".join(map(_field, field)).rstrip("^") if isinstance(field, tuple) else field.translate(ESCAPES)


def _coded(code: Code) -> tuple[str, ...]:
    return code.value, code.meaning, code.scheme_designator


def _studied_at(patient: Patient) -> str:
    if not (patient.study_date and patient.study_time):
        return _date(patient.study_date)
    return f"{_date(patient.study_date)}{patient.study_time}{time(tzinfo=patient.study_zone):%z}"


def _date(day: date | None) -> str:
    return day.isoformat().replace("-", "") if day else ""
