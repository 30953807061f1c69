"""Reading a list of studies: accession numbers or Study Instance UIDs, one a line or in a column of a CSV file."""

import csv
import io
import re
from pathlib import Path

from services.runtime.admin.fetching import study_query
from shared.errors import InputError, naming
from shared.records.fetching import StudyQuery

UID_HEADINGS = {"studyuid", "studyinstanceuid"}
ACCESSION_HEADINGS = {"accession", "accessionnumber", "accessionno"}
LOOKS_LIKE_UID = re.compile(r"[012](\.[0-9]+){3,}")
ROUNDED_BY_SPREADSHEET = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")


def read_study_list(path: Path) -> dict[int, StudyQuery]:
    """Returns the query on each line of the file, by the line's number. Blank lines and repeats are left out."""
    with naming(path):
        rows = _rows(path)
        headings = [_heading(cell) for cell in next(iter(rows.values()), [])]
        columns = {heading: index for index, heading in enumerate(headings)}
        uid_column = next((columns[name] for name in UID_HEADINGS & columns.keys()), None)
        accession_column = next((columns[name] for name in ACCESSION_HEADINGS & columns.keys()), None)
        has_heading = uid_column is not None or accession_column is not None
        lines: dict[StudyQuery, int] = {}
        for line, cells in list(rows.items())[int(has_heading) :]:
            try:
                if has_heading:
                    query = _query(_cell(cells, accession_column), _cell(cells, uid_column))
                else:
                    query = _query_of_only_cell(cells)
            except InputError as error:
                raise InputError(f"line {line}: {error}") from None
            lines.setdefault(query, line)
        if not lines:
            raise InputError("it lists no study.")
    return {line: query for query, line in lines.items()}


def _rows(path: Path) -> dict[int, list[str]]:
    """Returns the cells of each line that has any, by its number. A title above the header is left out."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as CSV UTF-8.") from None
    lines = text.split("\n")
    title_lines = next((index for index, line in enumerate(lines) if _is_header(line)), 0)
    table = "\n".join(lines[title_lines:])
    first_line = table.lstrip().partition("\n")[0]
    reader = csv.reader(io.StringIO(table), delimiter=max(",;\t", key=first_line.count), skipinitialspace=True)
    rows = {}
    try:
        for cells in reader:
            # The table of cases keeps leading zeros behind an apostrophe.
            rows[title_lines + reader.line_num] = [cell.strip().removeprefix("'") for cell in cells]
    except csv.Error as error:
        raise InputError(f"line {title_lines + reader.line_num}: {error}") from None
    return {line: cells for line, cells in rows.items() if any(cells)}


def _heading(cell: str) -> str:
    return re.sub(r"[^a-z]", "", cell.lower())


def _is_header(line: str) -> bool:
    cells = [cell for cell in re.split(r"[,;\t]", line) if not re.search(r"[0-9]", cell)]
    return any(_heading(cell) in UID_HEADINGS | ACCESSION_HEADINGS for cell in cells)


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _query_of_only_cell(cells: list[str]) -> StudyQuery:
    filled = [cell for cell in cells if cell]
    if len(filled) > 1:
        raise InputError("it has several columns. Head the one to use `accession_number` or `study_uid`.")
    return _query("", filled[0]) if LOOKS_LIKE_UID.fullmatch(filled[0]) else _query(filled[0], "")


def _query(accession_number: str, study_uid: str) -> StudyQuery:
    if study_uid:
        return study_query(None, study_uid)
    if not accession_number:
        raise InputError("it has neither an accession number nor a UID.")
    if ROUNDED_BY_SPREADSHEET.fullmatch(accession_number):
        raise InputError("a spreadsheet has rounded the accession number. Format its column as text.")
    return study_query(accession_number, None)
