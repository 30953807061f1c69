"""How far volumes and thicknesses were from those of reference outlines, on patients whom the networks never saw."""

import math
from typing import Self

import numpy as np

from shared.models.folder import Models
from shared.records.base import Record
from shared.records.head_ct import Bleed, Range

FILE = "head_ct_errors.json"
COVERAGE = 0.8
LOG_VOLUME, THICKNESS = "lesion_log_volume", "thickness"
# A few dozen outlines can fix one number for each measure, and no curve. So how it scales is given here.
LEAST_SCALED_ML = 0.5
EDGE_STEP_RANGE_HU, USUAL_EDGE_STEP_HU = (12.0, 30.0), 25.0
LEAST_THICKNESS_SHARE = 0.25  # a range stays above zero


def volume_uncertainty(volume_ml: float, edge_step_hu: float) -> float:
    """Returns the scale of a volume's relative error: it falls as the lesion grows, and as its edge gets sharper."""
    sharpness = np.clip(edge_step_hu, *EDGE_STEP_RANGE_HU) / USUAL_EDGE_STEP_HU
    return float(1 / (sharpness * math.sqrt(max(volume_ml, LEAST_SCALED_ML))))


class Spread(Record):
    """The measured error of one kind of measurement, and how many comparisons it rests on."""

    factor: float  # in mm for a thickness; for a volume, the error of its logarithm at an uncertainty of 1
    measurements: int
    patients: int


class MeasurementErrors(Record):
    """The errors of volume and thickness that were measured for one pair of networks."""

    networks: dict[str, str]  # the versions that they were measured with
    spreads: dict[str, Spread]  # by LOG_VOLUME and THICKNESS; one is absent if too few outlines had it

    @classmethod
    def of(cls, versions: dict[str, str], models: Models) -> Self:
        """Returns the errors for a read by these versions of the models; none if other networks were measured."""
        stored = cls.model_validate_json(models.read(FILE))
        return stored if stored.networks.items() <= versions.items() else cls(networks={}, spreads={})

    def volume_range(self, volume_ml: float, edge_step_hu: float) -> Range | None:
        """Returns the range of a lesion's true volume in mL, or None if its error has not been measured."""
        if LOG_VOLUME not in self.spreads:
            return None
        ratio = math.exp(self.spreads[LOG_VOLUME].factor * volume_uncertainty(volume_ml, edge_step_hu))
        return _rounded(volume_ml / ratio, volume_ml * ratio)

    def thickness_range(self, thickness_mm: float) -> Range | None:
        """Returns the range of a true thickness in mm, or None if its error has not been measured."""
        if THICKNESS not in self.spreads:
            return None
        error_mm = self.spreads[THICKNESS].factor
        return _rounded(max(thickness_mm - error_mm, LEAST_THICKNESS_SHARE * thickness_mm), thickness_mm + error_mm)

    def in_words(self, findings: list[Bleed]) -> str:
        """Returns a note on what the ranges of these findings mean."""
        shown = {"volume": self.spreads.get(LOG_VOLUME)}
        if any(finding.thickness_mm is not None for finding in findings):
            shown["thickness"] = self.spreads.get(THICKNESS)
        sentences = [
            f"The range of a {name} held for {COVERAGE:.0%} of the lesions of {spread.patients} other patients."
            if spread
            else f"The error of a {name} has not been measured for this network."
            for name, spread in shown.items()
        ]
        return " ".join(sentences)


def sum_of_ranges(ranges: list[Range | None]) -> Range | None:
    """Returns the range of a sum. The ends are added, since a scan's lesions tend to err the same way."""
    if not ranges or None in ranges:
        return None
    return _rounded(*np.sum([bounds for bounds in ranges if bounds], 0))


def _rounded(low: float, high: float) -> Range:
    return max(round(float(low), 3), 0.001), round(float(high), 3)
