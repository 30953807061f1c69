"""What a section's `run(inputs)` returns: the text for the page, and the tables for its CSV files."""

import csv
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

NOT_TIMED = "not timed"

Cell = str | int | float | None  # None is a peer that is not installed


def format_cell(cell: Cell, thousands: str = ",") -> str:
    """Returns a cell as text. A float gets three significant digits, or all those before the point."""
    if cell is None:
        return NOT_TIMED
    if isinstance(cell, str):
        return cell
    decimals = 0
    if isinstance(cell, float) and cell:
        decimals = max(0, 2 - math.floor(math.log10(abs(cell))))
    return f"{cell:{thousands}.{decimals}f}"


def with_unit(value: float | None, unit: str) -> str:
    """Returns a figure as it stands in a sentence, such as "1.60 s"."""
    return NOT_TIMED if value is None else f"{format_cell(value)} {unit}"


def ratio(larger: float | None, smaller: float | None) -> float | None:
    """Returns the quotient of two figures, or None if either was not timed."""
    return None if larger is None or smaller is None else larger / smaller


@dataclass(frozen=True)
class Table:
    """Measured figures under their column headings."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def save(self, path: Path) -> None:
        """Writes the table as a CSV file, without the thousands separators that would make its numbers text."""
        path.parent.mkdir(exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(self.columns)
            writer.writerows([format_cell(cell, thousands="") for cell in row] for row in self.rows)


@dataclass(frozen=True)
class Figures:
    """The result of one section of the benchmarks."""

    text: str  # one paragraph of Markdown: the headline figures, then the method
    tables: Mapping[str, Table]  # by the name of their CSV file, without the suffix
