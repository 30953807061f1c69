"""A comparison with the prior scan, in codes for the SR, FHIR and HL7."""

from dataclasses import replace

from pydicom.sr.coding import Code

from services.reporting.coding import MILLILITRE, CodedFinding, Quantity, private_code
from shared.records.comparison import Change
from shared.records.report import Report

CHANGE = private_code("change", "Change since the prior scan")
PRIOR_STUDY = private_code("prior_study", "Study Instance UID of the prior scan")
PRIOR_VOLUME = private_code("prior_volume", "Volume on the prior scan, measured alike")
CHANGE_CODES: dict[Change, Code] = {
    "larger": private_code("larger", "Larger"),
    "new": private_code("new", "New"),
    "not_compared": private_code("not_compared", "Not compared"),
    "smaller": private_code("smaller", "Smaller"),
    "gone": private_code("gone", "No longer seen"),
    "unchanged": private_code("unchanged", "Unchanged"),
}


def with_change(coded: CodedFinding, report: Report, index: int) -> CodedFinding:
    """Returns a finding with the gravest change among its lesions, and its prior volume if all were compared."""
    lesions = [each for each in report.comparison.lesions if each.finding == index] if report.comparison else []
    if not lesions:
        return coded
    change = lesions[0].change
    if change == "new" and any(each.prior_volume_ml for each in lesions):  # a new part of a finding that was there
        change = "larger"
    volumes_ml = [each.prior_volume_ml for each in lesions if each.prior_volume_ml is not None]
    prior_ml = round(sum(volumes_ml), 2) if len(volumes_ml) == len(lesions) else None
    measured = [] if prior_ml is None else [Quantity(PRIOR_VOLUME, prior_ml, MILLILITRE)]
    return replace(
        coded,
        qualities=[*coded.qualities, (CHANGE, CHANGE_CODES[change])],
        measured=[*coded.measured, *measured],
        alert_fields=coded.alert_fields | {"change": change, "prior_volume_ml": prior_ml},
    )


def overall_change(report: Report) -> list[tuple[Code, Code]]:
    """Returns the name and the value of the whole scan's change, or nothing if it has no prior."""
    return [(CHANGE, CHANGE_CODES[report.comparison.change])] if report.comparison else []


def comparison_notes(report: Report) -> list[str]:
    """Returns a sentence that dates the prior scan, and then each lesion's change."""
    if not (report.comparison and report.comparison.prior):
        return []
    date = report.comparison.prior.date_in_words
    dated = [f"The prior CT is of {date}."] if date else []
    return dated + [lesion.explanation for lesion in report.comparison.lesions]


def prior_study_uid(report: Report) -> str | None:
    """Returns the Study Instance UID of the scan that was compared with, if there is one."""
    return report.comparison.prior.study_uid if report.comparison and report.comparison.prior else None
