"""Reading cases from a CSV file as spreadsheets save it. Whatever could mean two things is refused, with its line."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from services.classification.toolbox.examples import Examples
from shared.errors import InputError

DecimalMark = Literal["point", "comma"]

_DELIMITERS = ",;\t|"
_LARGEST_NUMBER = 1e100  # its square still fits a float
_HEADER_WITHIN_LINES = 50
MISSING = re.compile(r"|NA|#?N/A|n/a|NaN|nan|NULL|null|\?|#[A-Z/0]+[!?]")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_MEANT_AS_NUMBER = re.compile(r"\W*\d[\d\W]*([eE][+-]?\d+|(?<=\s)[^\W\d]{1,3}\d?)?")  # also 5%, $5 and 5 mm
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Sheet:
    """The header and the non-empty rows of a CSV file, as text."""

    path: Path
    delimiter: str
    header: list[str]
    lines: list[int]  # each row's line number in the file
    rows: list[list[str]]
    decimal: DecimalMark | None

    def training_examples(
        self, label: str, identifier: str | None, ignored: Collection[str], categorical: Collection[str]
    ) -> Examples:
        """Returns the rows as labelled cases.

        Every other named column is an attribute: of numbers if any cell looks like one, else of categories.
        """
        left_out = {self._position(name) for name in [label, *ignored]}
        if identifier:
            left_out.add(self._position(identifier))
        forced = {self._position(name) for name in categorical}
        used = {at: name for at, name in enumerate(self.header) if name and at not in left_out}
        if not used:
            raise InputError(f"{self.path} has no column to learn from besides {label!r}")
        categories: dict[str, list[str]] = {
            name: []
            for at, name in used.items()
            if at in forced or not any(_MEANT_AS_NUMBER.fullmatch(row[at]) for row in self.rows)
        }
        columns = self._columns(list(used.values()), categories)
        for name in categories:
            if len(set(columns[name])) == len(self.rows) > 2:
                raise InputError(
                    f"{self.path}: column {name!r} has different text in every row, which teaches nothing; "
                    "name it with --id or --ignore"
                )
        return Examples(self._names(identifier), columns, self._words(label, []))

    def new_examples(
        self, attributes: Sequence[str], categories: Mapping[str, list[str]], identifier: str | None
    ) -> Examples:
        """Returns the rows as cases to label, with a trained classifier's attributes and categories."""
        return Examples(self._names(identifier), self._columns(attributes, categories), [])

    def _position(self, name: str) -> int:
        found = [at for at, heading in enumerate(self.header) if heading.casefold() == _tidy(name).casefold()]
        if len(found) != 1:
            raise InputError(f"{self.path} needs one column named {name!r}, and has {len(found)}")
        return found[0]

    def _cells(self, name: str) -> list[str]:
        at = self._position(name)
        return [row[at] for row in self.rows]

    def _names(self, identifier: str | None) -> list[str]:
        return self._cells(identifier) if identifier else [f"{self.path.name}:{line}" for line in self.lines]

    def _columns(self, names: Sequence[str], categories: Mapping[str, list[str]]) -> dict[str, NDArray[Any]]:
        numeric = {name: self._cells(name) for name in names if name not in categories}
        mark = self.decimal or self._decimal_mark(numeric)
        columns: dict[str, NDArray[Any]] = {}
        for name in names:
            if name in numeric:
                columns[name] = self._numbers(name, numeric[name], mark)
            else:
                columns[name] = np.array(self._words(name, categories[name]))
        return columns

    def _words(self, name: str, known: Iterable[str]) -> list[str]:
        """Returns a column of text. Spellings that differ only in case become the known or else the commonest one."""
        cells = self._cells(name)
        for line, cell in zip(self.lines, cells, strict=True):
            if MISSING.fullmatch(cell):
                raise self._refusal(line, name, cell, "is missing; fill it in (with 'unknown', say) or remove the row")
        commonest_last = [word for word, _ in reversed(Counter(cells).most_common())]
        spelling = {word.casefold(): word for word in [*commonest_last, *known]}
        return [spelling[cell.casefold()] for cell in cells]

    def _decimal_mark(self, numeric: Mapping[str, list[str]]) -> DecimalMark:
        """Returns the mark of the first number that cannot be read as thousands. Refuses a table that has none."""
        marked = [
            (line, name, cell)
            for name, cells in numeric.items()
            for line, cell in zip(self.lines, cells, strict=True)
            if "," in cell or "." in cell
        ]
        for _, _, cell in marked:
            if _NUMBER.fullmatch(cell.replace(",", ".")) and not _MAYBE_THOUSANDS.fullmatch(cell):
                return "comma" if "," in cell else "point"
        for line, name, cell in marked:
            if _MAYBE_THOUSANDS.fullmatch(cell) and ("," in cell or self.delimiter == ";"):
                raise self._refusal(line, name, cell, "may be a decimal or thousands; give --decimal point or comma")
        return "point"

    def _numbers(self, name: str, cells: list[str], mark: DecimalMark) -> NDArray[np.float64]:
        plain = str.maketrans(",.", ".,") if mark == "comma" else {}
        numbers = np.empty(len(cells))
        for at, cell in enumerate(cells):
            text = cell.translate(plain)
            if MISSING.fullmatch(cell):
                raise self._refusal(self.lines[at], name, cell, "is missing; fill it in or remove the row")
            if not _NUMBER.fullmatch(text) or abs(float(text)) > _LARGEST_NUMBER:
                advice = "save numbers without units or thousands separators; to train, --categorical or --ignore it"
                raise self._refusal(self.lines[at], name, cell, f"is no plain number with a decimal {mark}: {advice}")
            numbers[at] = float(text)
        return numbers

    def _refusal(self, line: int, name: str, cell: str, why: str) -> InputError:
        return InputError(f"{self.path}, line {line}, column {name!r}: the value {cell!r} {why}")


def read_sheet(
    path: Path, heading: str, encoding: str = "utf-8", decimal: DecimalMark | None = None, *, lenient: bool = False
) -> Sheet:
    """Returns the table in a CSV file, whose header is the row with a column named `heading`.

    `lenient` is for a table whose cells of interest are ASCII and may be blank: other letters may then be garbled, and
    a row may end early.
    """
    not_text = f"{path} is not {encoding} text: save it as CSV UTF-8, or give its --encoding (cp1252, utf-16, ...)"
    try:
        text = path.read_bytes().decode(encoding, "replace" if lenient else "strict").removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (UnicodeError, LookupError) as error:
        raise InputError(not_text) from error
    if "\0" in text:  # as in a workbook, or in UTF-16
        raise InputError(not_text)
    delimiter, header_line, header = _find_header(path, text, heading)
    width = max(at for at, name in enumerate(header) if name) + 1
    lines, rows = [], []
    for line, row in _rows(path, text, delimiter, strict=True):
        if line <= header_line or not any(row) or row == header:
            continue
        if lenient:
            row += [""] * (width - len(row))
        if len(row) < width or any(row[width:]):
            raise InputError(f"{path}, line {line}: {len(row)} cells where the header has {width}")
        lines.append(line)
        rows.append(row)
    if not rows:
        raise InputError(f"{path} has no rows below its header")
    return Sheet(path, delimiter, header, lines, rows, decimal)


def _find_header(path: Path, text: str, heading: str) -> tuple[str, int, list[str]]:
    """Returns the delimiter, line number and cells of the fullest row that has a cell named `heading`.

    `csv.Sniffer` would be misled by decimal commas, by a title, and by a heading such as "dose (mg; oral)".
    """
    top = "".join(islice(io.StringIO(text, newline=""), _HEADER_WITHIN_LINES))
    candidates = [
        (delimiter, line, row)
        for delimiter in _DELIMITERS
        for line, row in _rows(path, top, delimiter, strict=False)
        if _tidy(heading).casefold() in map(str.casefold, row)
    ]
    if not candidates:
        raise InputError(f"{path} has no column named {heading!r} in its first {_HEADER_WITHIN_LINES} lines")
    return max(candidates, key=lambda candidate: sum(map(bool, candidate[2])))


def _rows(path: Path, text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            yield reader.line_num, [_tidy(cell) for cell in row]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: not valid CSV ({error})") from error


def _tidy(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).replace("\N{MINUS SIGN}", "-").split())
