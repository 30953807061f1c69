"""Scores an exported table of cases against a column of readers' verdicts. No image is read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from services.classification.toolbox.spreadsheet import MISSING, Sheet, read_sheet
from services.evaluation.head_ct_labels import ANSWERS
from services.evaluation.statistics import Figure, auc, resampled, share
from shared.case_table import CASE_COLUMNS, SCORED_LABELS
from shared.errors import InputError, naming
from shared.exams import EXAMS
from shared.printable import printable
from shared.records.report import Outcome

VERDICT_COLUMN = "verdict"
# A column such as "reviewed" holds yes and no too, so any other name must be given.
_VERDICT_HEADING = re.compile(r"verdict|truth|^(radiologists?|dentists?|label|any|bleed|ha?emorrhage)$")
NO_RESULT = "no result"  # the outcome of a case that was still being read when the table was made
_DECIDED = ("suspected", "nothing_detected")
_POSITIVE = ("positive", "pos", "present", "suspected", "bleed", "haemorrhage", "hemorrhage", "ich", *SCORED_LABELS)
_NEGATIVE = ("negative", "neg", "absent", "nothing_detected", "normal", "no_bleed", "no_haemorrhage", "no_hemorrhage")
_VERDICTS = ANSWERS | dict.fromkeys(_POSITIVE, True) | dict.fromkeys(_NEGATIVE, False)
_NAMING_COLUMNS = ("name", "accession_number", "patient_id", "reference", "id")


@dataclass(frozen=True)
class RatedCase:
    """One row of the table."""

    line: int
    names: dict[str, str]  # the cells by which people find the case
    exam: str
    outcome: str
    score: float | None
    is_positive: bool | None  # the readers' verdict, if they gave one


def evaluate_table(path: Path, column: str | None = None, encoding: str = "utf-8") -> list[Figure]:
    """Returns the figures of a table, exam by exam if it has several. Raises InputError with the line and the cause."""
    sheet = read_sheet(path, "outcome", encoding, lenient=True)
    with naming(path):
        cases = _rated_cases(sheet, column)
    exams = {case.exam for case in cases if case.is_positive is not None}
    if len(exams - {""}) < 2:  # a scan that could not be read may have no exam, and still counts
        return _figures(cases)
    figures = []
    for exam in sorted(exams, reverse=True):
        title = EXAMS[exam].title if exam in EXAMS else printable(exam) or "Unknown exam"
        of_exam = _figures([case for case in cases if case.exam == exam])
        figures += [replace(figure, name=f"{title}: {figure.name}") for figure in of_exam]
    return figures


def _rated_cases(sheet: Sheet, column: str | None) -> list[RatedCase]:
    header = [name.casefold() for name in sheet.header]
    column = _verdict_column(header, column)
    for name in (column, "outcome", "score", "exam"):
        if header.count(name) > 1:
            raise InputError(f"it has {header.count(name)} columns named {name!r}")
    cases = []
    line_of: dict[tuple[str, str], int] = {}
    for line, cells in zip(sheet.lines, sheet.rows, strict=True):
        row = {name: cell for name, cell in zip(header, cells, strict=False) if not MISSING.fullmatch(cell)}
        try:
            case = _rated_case(line, row, column)
        except InputError as error:
            raise InputError(f"line {line}: {error}") from error
        if "id" in row and case.is_positive is not None:
            earlier = line_of.setdefault((row["id"], row.get("name", "")), line)
            if earlier != line:
                raise InputError(f"line {line}: this case is on line {earlier} too, and would count twice")
        cases.append(case)
    if all(case.is_positive is None for case in cases):
        raise InputError(f"the column {column!r} holds no verdict")
    return cases


def _verdict_column(header: list[str], given: str | None) -> str:
    """Returns the column that was asked for, or else `verdict`, or else a sole added one that is named alike."""
    wanted = " ".join((given or VERDICT_COLUMN).casefold().split())
    if wanted in header:
        return wanted
    added = [name for name in header if name and name not in CASE_COLUMNS]
    if len(added) == 1 and not given and _VERDICT_HEADING.search(added[0]):
        return added[0]
    advice = f"give --column with one of {added}" if added else "add it, with 1 for a finding and 0 for none"
    raise InputError(f"it has no column named {wanted!r}; {advice}")


def _rated_case(line: int, row: dict[str, str], column: str) -> RatedCase:
    outcome = _word(row.get("outcome", ""))
    if outcome and outcome not in get_args(Outcome):
        raise InputError(f"{row['outcome']!r} is not one of Readroom's outcomes")
    verdict = re.sub(r"[.,]0+$", "", _word(row.get(column, "")))
    if verdict and verdict not in _VERDICTS:
        raise InputError(
            f"{row[column]!r} in the column {column!r} is not a verdict; write 1 or 0, or leave it empty if unknown"
        )
    return RatedCase(
        line=line,
        names={name: printable(row[name].removeprefix("'")) for name in _NAMING_COLUMNS if name in row},
        exam=_word(row.get("exam", "")),
        outcome=outcome or NO_RESULT,
        score=_score(row["score"]) if "score" in row else None,
        is_positive=_VERDICTS.get(verdict),
    )


def _word(cell: str) -> str:
    return cell.casefold().replace(" ", "_")


def _score(cell: str) -> float:
    """Returns a score. It lies between 0 and 1, so a comma in it can only be a decimal mark."""
    try:
        score = float(cell.replace(",", "."))
    except ValueError:
        score = -1
    if not 0 <= score <= 1:
        raise InputError(
            f"the score {cell!r} is not a number from 0 to 1; a spreadsheet may have changed it, "
            "so import that column as text, or remove it"
        )
    return score


def _figures(cases: list[RatedCase]) -> list[Figure]:
    """Returns one exam's figures. Only `suspected` counts as a positive, and only `nothing_detected` as a negative."""
    rated = [case for case in cases if case.is_positive is not None]
    positives = [case for case in rated if case.is_positive]
    negatives = [case for case in rated if not case.is_positive]
    flagged = [case for case in rated if case.outcome == "suspected"]
    cleared = [case for case in rated if case.outcome == "nothing_detected"]
    undecided = [case for case in rated if case.outcome not in _DECIDED]
    missed = [case for case in positives if case.outcome != "suspected"]
    missed.sort(key=lambda case: case.outcome != "nothing_detected")
    disagreements = missed + [case for case in flagged if not case.is_positive]
    is_disagreement = [(case.outcome == "suspected") != case.is_positive for case in rated]
    return [
        *share("Sensitivity (suspected)", _has_outcome(positives, "suspected")),
        *share("Specificity (nothing_detected)", _has_outcome(negatives, "nothing_detected")),
        *share("False alarms per 100 negative cases", _has_outcome(negatives, "suspected"), per=100),
        *share("Positive predictive value", [bool(case.is_positive) for case in flagged]),
        *share("Negative predictive value", [not case.is_positive for case in cleared]),
        *resampled("AUC, of cases with a score", [case for case in rated if case.score is not None], _auc),
        *share("Inconclusive", _has_outcome(rated, "inconclusive")),
        *share("Not analysed", [case.outcome in ("not_analysed", NO_RESULT) for case in rated]),
        *share("Rows without a verdict, left out", [case.is_positive is None for case in cases]),
        *_listing(share("Disagreements", is_disagreement), disagreements),
        *_listing(
            share("Negative cases left undecided", [case.outcome not in _DECIDED for case in negatives]),
            [case for case in undecided if not case.is_positive],
        ),
    ]


def _has_outcome(cases: list[RatedCase], outcome: str) -> list[bool]:
    return [case.outcome == outcome for case in cases]


def _auc(cases: Sequence[RatedCase]) -> float:
    return auc([bool(case.is_positive) for case in cases], [case.score or 0 for case in cases])


def _listing(figures: list[Figure], cases: list[RatedCase]) -> list[Figure]:
    return [replace(figure, worst=[_entry(case) for case in cases]) for figure in figures]


def _entry(case: RatedCase) -> dict[str, Any]:
    verdict = "positive" if case.is_positive else "negative"
    return {"line": case.line, "verdict": verdict, "outcome": case.outcome, "score": case.score, **case.names}
