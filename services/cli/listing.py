"""Printing rows as an aligned table, as CSV or as JSON."""

import csv
import json
import sys
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import typer

from shared.printable import printable

Format = Literal["table", "csv", "json"]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]

_WIDEST_ALIGNED = 80  # one very long cell must not pad every other row


def print_rows(columns: Sequence[str], rows: Sequence[dict[str, Any]], output: Format) -> None:
    """Outside JSON, a value is a number or text."""
    if output == "json":
        print("[" + ",\n ".join(map(json.dumps, rows)) + "]")
    elif output == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_for_spreadsheets(row[name]) for name in columns] for row in rows)
    else:
        cells = [list(columns), *([_for_reading(row[name]) for name in columns] for row in rows)]
        widths = [min(max(map(len, column)), _WIDEST_ALIGNED) for column in zip(*cells, strict=True)]
        aligns = [str.ljust if rows and isinstance(rows[0][name], str) else str.rjust for name in columns]
        for line in cells:
            print(
                "  ".join(align(cell, width) for align, cell, width in zip(aligns, line, widths, strict=True)).rstrip()
            )


def _for_reading(value: float | str) -> str:
    return f"{value:.2f}" if isinstance(value, float) else printable(str(value))


def _for_spreadsheets(value: float | str) -> float | str:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value  # not as a formula
    return round(value, 6)
