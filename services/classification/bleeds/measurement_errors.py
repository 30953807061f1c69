"""How far volumes and thicknesses were from those of reference outlines, on patients whom the network never saw."""

import math
from typing import Self

from shared.models.folder import Models
from shared.records.base import Record
from shared.records.head_ct import Bleed

FILE = "head_ct_errors.json"
COVERAGE = 0.8
# A few dozen outlines can fix one number, and no curve. So the shape is geometry's: an outline that is off by some
# distance is off by that in thickness, and in volume by that times the surface.
POWERS = {"total_volume": 2 / 3, "lesion_volume": 2 / 3, "thickness": 0.0}


class Spread(Record):
    """The measured error of one kind of measurement, and how many comparisons it rests on."""

    factor: float  # the error is this times the value to its power
    measurements: int
    patients: int


class MeasurementErrors(Record):
    """The errors of volume and thickness that were measured for one pair of networks."""

    networks: dict[str, str]  # the versions that they were measured with
    spreads: dict[str, Spread]  # by the names in POWERS; one is absent if too few outlines had it

    @classmethod
    def of(cls, versions: dict[str, str], models: Models) -> Self:
        """Returns the errors for a read by these versions of the models; none if other networks were measured."""
        stored = cls.model_validate_json(models.read(FILE))
        return stored if stored.networks.items() <= versions.items() else cls(networks={}, spreads={})

    def error(self, name: str, value: float) -> float | None:
        """Returns the error of a value of this measure, in its unit, or None if that has not been measured."""
        spread = self.spreads.get(name)
        return math.ceil(100 * spread.factor * value ** POWERS[name]) / 100 if spread else None

    def in_words(self, findings: list[Bleed]) -> str:
        """Returns a note on what the errors of these findings mean."""
        shown = {"volume": self.spreads.get("total_volume")}
        if any(finding.thickness_mm is not None for finding in findings):
            shown["thickness"] = self.spreads.get("thickness")
        sentences = [
            f"The ± of a {name} held {COVERAGE:.0%} of the time against outlines of {spread.patients} other patients."
            if spread
            else f"The error of a {name} has not been measured for this network."
            for name, spread in shown.items()
        ]
        return " ".join(sentences)
