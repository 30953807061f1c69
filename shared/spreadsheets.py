"""Values made safe for a CSV file that a spreadsheet will open."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_DECIMALS = 6


def spreadsheet_cell(value: float | str | None) -> float | str:
    """Returns the value as a cell: a number rounded, None empty, and text that no spreadsheet runs as a formula."""
    if value is None:
        return ""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    return round(value, _DECIMALS)
