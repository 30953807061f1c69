"""What one check found."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    """The result of one check: how serious it is, what was checked, what was found, and what to do about it."""

    level: Literal["ok", "note", "FAULT"]
    subject: str
    found: str
    remedy: str = ""
