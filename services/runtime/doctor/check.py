"""What one check found."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    level: Literal["ok", "note", "FAULT"]
    subject: str
    found: str
    remedy: str = ""
