"""Printing rows as an aligned table, as CSV or as JSON."""

import csv
import json
import sys
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import typer

from shared.printable import printable
from shared.spreadsheets import spreadsheet_cell

Format = Literal["table", "csv", "json"]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]

_WIDEST_ALIGNED = 80  # one very long cell must not pad every other row


def print_rows(columns: Sequence[str], rows: Sequence[dict[str, Any]], output: Format, floats: str = ".2f") -> None:
    """Prints the rows, whose values outside JSON are numbers, text or None. `floats` formats a table's numbers."""
    if output == "json":
        print("[" + ",\n ".join(map(json.dumps, rows)) + "]")
    elif output == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([spreadsheet_cell(row[name]) for name in columns] for row in rows)
    else:
        cells = [list(columns), *([_table_cell(row[name], floats) for name in columns] for row in rows)]
        widths = [min(max(map(len, column)), _WIDEST_ALIGNED) for column in zip(*cells, strict=True)]
        aligns = [str.ljust if rows and isinstance(rows[0][name], str) else str.rjust for name in columns]
        for line in cells:
            padded = [align(cell, width) for align, cell, width in zip(aligns, line, widths, strict=True)]
            print("  ".join(padded).rstrip())


def _table_cell(value: float | str | None, floats: str) -> str:
    if value is None:
        return "-"
    return format(value, floats) if isinstance(value, float) else printable(str(value))
