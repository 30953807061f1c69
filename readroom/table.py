"""Writes a run's results as a CSV file with a row per case."""

import csv
import io
from pathlib import Path
from typing import Any

from readroom.result import Result
from shared.case_table import CASE_COLUMNS, CaseDetails, case_row, csv_lines
from shared.errors import InputError, naming


class TableFile:
    """A table that takes the place of an earlier run's in one step, once every case is read."""

    def __init__(self, path: Path) -> None:
        """Raises InputError at once if the table could not be written when the run ends."""
        self._path = path
        self._unfinished = path.with_name(f".{path.name}.part") if path.name else path
        self._rows: list[dict[str, Any]] = []
        with naming(path):
            if path.suffix.lower() != ".csv":
                raise InputError("the table is written as CSV, so its name must end in .csv")
            self._check_replaceable()
            path.parent.mkdir(parents=True, exist_ok=True)
            self._unfinished.touch()
            self._unfinished.unlink()

    def add(self, result: Result) -> None:
        """Keeps a result's row."""
        details = CaseDetails(
            name=result.name,
            id=result.id,
            input=result.input,
            output=str(result.folder) if result.folder else None,
            patient_id=result.patient_id,
            accession_number=result.accession_number,
            studied_at=result.studied_at,
            study_uid=result.report.source.study_uid,
        )
        self._rows.append(case_row(details, result.report))

    def write(self) -> None:
        """Writes the rows that have been added."""
        with naming(self._path):
            self._check_replaceable()
            self._unfinished.write_bytes(b"".join(csv_lines(self._rows)))
            self._unfinished.replace(self._path)

    def _check_replaceable(self) -> None:
        """Raises InputError unless the file is absent, empty, or a table to which nobody has added a column."""
        if not self._path.exists() or not self._path.stat().st_size:
            return
        text = self._path.read_text("utf-8-sig", errors="replace")
        try:
            header, *rows = csv.reader(io.StringIO(text))
        except (csv.Error, ValueError):
            header, rows = [], []
        is_ours = "outcome" in header and set(header) <= set(CASE_COLUMNS)
        if not is_ours or any(len(row) > len(header) for row in rows):
            raise InputError("it holds more than Readroom wrote, such as verdicts; give the table another name")
