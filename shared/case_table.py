"""The table with a row per case, as `analyze --table` writes it and `?format=csv` serves it."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from shared.printable import printable
from shared.records.dental import CONDITIONS
from shared.records.head_ct import SUBTYPES
from shared.records.report import Finding, Report
from shared.spreadsheets import kept_as_text, spreadsheet_cell

SCORED_LABELS = (*SUBTYPES, *CONDITIONS, "missing_tooth", "bone_loss")
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not take the file for UTF-8


@dataclass(frozen=True, kw_only=True)
class CaseDetails:
    """What is known of a case beside its report. These are the table's first columns."""

    name: str | None
    id: str
    input: str | None = None  # these two only from `analyze`,
    output: str | None = None
    reference: str | None = None  # and these two only from a running system
    received_at: datetime | None = None
    patient_id: str | None
    accession_number: str | None
    studied_at: str | None
    study_uid: str | None
    state: str = "done"


_REPORT_COLUMNS = (
    *("series_uid", "exam", "outcome", "score", "reason", "summary"),
    *("findings", "sides", "sites", "densities", "teeth", "other_findings"),
    *("volume_ml", "thickness_mm", "midline_shift_mm", "partial", "change", "prior_study_uid"),
    *(f"{label}_score" for label in SCORED_LABELS),
    *("warnings", "revision", "models"),
)
CASE_COLUMNS = (*(field.name for field in fields(CaseDetails)), *_REPORT_COLUMNS)


def case_row(details: CaseDetails, report: Report | None) -> dict[str, Any]:
    """Returns a case's cells by column. Those of the report are left out while it has none."""
    row: dict[str, Any] = {name: _identifier(value) for name, value in vars(details).items() if isinstance(value, str)}
    row["studied_at"] = details.studied_at
    row["received_at"] = details.received_at.isoformat(timespec="seconds") if details.received_at else None
    return row | _report_cells(report) if report else row


def csv_lines(rows: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    """Yields the table in UTF-8, header first, one row at a time."""
    yield BYTE_ORDER_MARK.encode() + _csv_line(CASE_COLUMNS)
    for row in rows:
        yield _csv_line(spreadsheet_cell(row.get(column)) for column in CASE_COLUMNS)


def _csv_line(cells: Iterable[float | str]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()


def _report_cells(report: Report) -> dict[str, Any]:
    """Returns the report's cells. What was not measured is None, and never 0."""
    thicknesses = filter(None, (getattr(finding, "thickness_mm", None) for finding in report.findings))
    shifts = (measurement.value for measurement in report.measurements if measurement.name == "midline_shift")
    prior = report.comparison.prior if report.comparison else None
    return {
        "series_uid": _identifier(report.source.series_uid),
        "exam": report.exam,
        "outcome": report.outcome,
        "score": report.score,
        "reason": report.reason.code if report.reason else None,
        "summary": printable(report.summary),
        "findings": _listed(report.findings, "label"),
        "sides": _listed(report.findings, "side"),
        "sites": _listed(report.findings, "site"),
        "densities": _listed(report.findings, "density"),
        "teeth": _listed(report.findings, "tooth"),
        "other_findings": _listed(report.other_findings, "label"),
        "volume_ml": report.details.get("total_volume_ml"),
        "thickness_mm": max(thicknesses, default=None),
        "midline_shift_mm": next(shifts, None),
        "partial": "yes" if report.partial else None,
        "change": report.comparison.change if report.comparison else None,
        "prior_study_uid": _identifier(prior.study_uid) if prior else None,
        **{f"{label}_score": report.condition_scores.get(label) for label in SCORED_LABELS},
        "warnings": printable(" ".join(report.warnings)),
        "revision": report.revision,
        "models": ", ".join(f"{name} {version}" for name, version in report.models.items()),
    }


def _identifier(text: str | None) -> str | None:
    return kept_as_text(printable(text)) if text else None


def _listed(findings: Sequence[Finding], field: str) -> str:
    """Returns one field of every finding, in the findings' order, or nothing if no finding has it."""
    values = [getattr(finding, field, None) for finding in findings]
    return ", ".join(str(value or "unknown") for value in values) if any(values) else ""
