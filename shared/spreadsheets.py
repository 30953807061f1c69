"""Values made safe for a CSV file that a spreadsheet will open."""

import re

_DECIMALS = 6
# A spreadsheet that is set to part cells at semicolons or tabs begins a new cell there, even inside quotes.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=[\t\r])")
_PLAIN_INTEGER = re.compile(r"0|[1-9]\d{0,10}")  # longer ones are shown, and saved, as 1.23457E+11
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_READ_AS_A_VALUE = re.compile(
    rf"""[$€£(]?[.,]?\d+(?:[-/.,: ]\d+){{0,2}}\.?(?:e[+-]?\d+|\ ?[ap]m?|[%)])?  # a number, date or time
    | (?:\d+[-/. ]?)?{_MONTH}[-/. ]?\d+ | \d+[-/. ]?{_MONTH}
    | true | false""",
    re.IGNORECASE | re.VERBOSE,
)


def spreadsheet_cell(value: float | str | None) -> float | str:
    """Returns the value as a cell: a number rounded, None empty, and text that no spreadsheet runs as a formula."""
    if value is None:
        return ""
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\g<0>'", value)
    return round(value, _DECIMALS)


def kept_as_text(text: str | None) -> str | None:
    """Returns an identifier, behind an apostrophe if a spreadsheet would turn it into another number or a date."""
    if text and _READ_AS_A_VALUE.fullmatch(text.strip()) and not _PLAIN_INTEGER.fullmatch(text):
        return f"'{text}"
    return text
