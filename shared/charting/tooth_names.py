"""Names teeth for people, in the site's numbering. Reports and masks always hold FDI numbers."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Self

PALMER_QUADRANTS = {1: "UR", 2: "UL", 3: "LL", 4: "LR"}  # as typed, in place of the bracket


class ToothNumbering(StrEnum):
    """A system of tooth numbers."""

    FDI = "fdi"
    UNIVERSAL = "universal"
    PALMER = "palmer"

    @classmethod
    def of(cls, details: Mapping[str, Any]) -> Self:
        """Returns the numbering that a report with these details was written in."""
        return cls(details.get("tooth_numbering", cls.FDI))

    @property
    def system(self) -> str:
        """Returns the system's name, as it is printed."""
        return "FDI" if self is ToothNumbering.FDI else self.capitalize()

    def short_name(self, fdi: int) -> str:
        """Returns the name of a permanent tooth in this system: 46 is "46", "30" or "LR6"."""
        quadrant, place = divmod(fdi, 10)
        if self is ToothNumbering.UNIVERSAL:
            # These run along the upper arch from the patient's right, and back along the lower.
            towards_midline = quadrant in (1, 3)
            return str(8 * (quadrant - 1) + (9 - place if towards_midline else place))
        if self is ToothNumbering.PALMER:
            return f"{PALMER_QUADRANTS[quadrant]}{place}"
        return str(fdi)

    def full_name(self, fdi: int) -> str:
        """Returns a name that can stand alone. It states its system, since 14 is a different tooth in two of them."""
        return f"tooth {self.short_name(fdi)} ({self.system})"
