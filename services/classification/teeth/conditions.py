"""Weighs the evidence on each tooth: both networks' scores, its match with disease patterns, its place and tilt."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import expit, logit

from services.classification.learners.patterns import Patterns
from services.classification.learners.rules import Range
from services.classification.teeth.eruption import crown_depths
from services.classification.teeth.shapes import ToothShape
from shared.imaging.features import NAMES as FEATURES
from shared.records.base import Record
from shared.records.dental import ARCHES, CONDITIONS, Condition, Kind, Mouth, Outlines

RULES_FILE = "dental_rules.json"
PLACES_FROM_MIDLINE = np.array(ARCHES) % 10
COUNTS_FROM = 0.25  # in logits: what a piece of evidence must add to a score, for an explanation to cite it
# Two signs of impaction, each from where it begins to where it is plain. A plain one counts like a logit of FULL_SIGN.
BELOW_BITE_DEPTHS = (0.0, 0.2)  # in tooth lengths
LYING_DEGREES = (25, 45)
FULL_SIGN = 4.0
NETWORK_KEYS = ("whole_mouth", "close_look")  # the stored names of the tooth network and the lesion network
MISSED, FALSE_ALARM = "missed", "false_alarm"  # the patterns that a site teaches

Table = dict[str, NDArray[np.float64]]  # a value per tooth


class Weighing(Record):
    """A score is the logistic of the weighted evidence plus the bias; 0.5 and more is a finding."""

    weights: dict[str, float]
    bias: float


class SitePatterns(Patterns):
    """What a site has taught of one condition."""

    ranges: dict[str, dict[str, Range]] = Field(default_factory=dict)  # per pattern, of the teeth that were marked

    def pull(self, pattern: str, teeth: Table, condition: Condition) -> NDArray[np.float64]:
        """Returns from 0 to 1 for each tooth: 0 unless it is within the pattern's ranges and matches it best."""
        degree = self.degrees(taught_space(teeth, condition)).get(pattern, np.zeros_like(teeth["tilt"]))
        for name, (low, high) in self.ranges.get(pattern, {}).items():
            degree = np.where((low < teeth[name]) & (teeth[name] <= high), degree, 0)
        return np.maximum(2 * degree - 1, 0)


class DentalRules(Record):
    """What was fitted after the networks, and is replaced with them."""

    weighings: dict[Kind, dict[Condition, Weighing]]
    patterns: Patterns
    usual_boxes: dict[int, tuple[float, float, float, float]]  # per FDI number: centre x and y, width, height
    work_thresholds: dict[str, float] = Field(default_factory=dict)  # the logit from which each plane of work counts
    taught: dict[Condition, SitePatterns] = Field(default_factory=dict)


@cache
def load_rules(content: bytes) -> DentalRules:
    """Returns the dental rules that a file holds."""
    return DentalRules.model_validate_json(content)


@dataclass(frozen=True)
class Evidence:
    """Everything that speaks for or against each condition in each tooth."""

    values: dict[Condition, dict[str, NDArray[np.float64]]]  # per condition and kind of evidence, a value per tooth

    def scores(self, condition: Condition, weighing: Weighing) -> NDArray[np.float64]:
        """Returns each tooth's score for the condition, from 0 to 1."""
        weighed = sum(weight * self.values[condition][name] for name, weight in weighing.weights.items())
        return np.asarray(expit(weighed + weighing.bias))

    def in_words(self, condition: Condition, weighing: Weighing, tooth: int) -> str:
        """Returns the evidence that raised one tooth's score for the condition, as a clause of its explanation."""
        value = {name: float(values[tooth]) for name, values in self.values[condition].items()}
        phrases = {
            "close_look": f"the lesion network gives {expit(value['close_look']):.2f}",
            "whole_mouth": f"the tooth network gives {expit(value['whole_mouth']):.2f}",
            "pattern": f"its texture matches the disease pattern to degree {expit(value['pattern']):.2f}",
            "molar": "it is a molar",
            "wisdom": "it is a wisdom tooth",
            "below_bite": "its crown stays short of its neighbour's",
            "lying": f"it lies {90 * value['tilt']:.0f} degrees from upright",
            "site_pattern": "it resembles teeth that were marked as missed at this site",
        }
        added = {name: weight * value[name] for name, weight in weighing.weights.items() if name in phrases}
        strongest = max(added, key=lambda name: added[name])
        return ", ".join(phrases[name] for name in added if name == strongest or added[name] >= COUNTS_FROM)


def describe_teeth(mouth: Mouth, outlines: Outlines, shapes: list[ToothShape]) -> Table:
    """Returns all that is weighed, apart from the patterns. Findings and marks keep their tooth's row."""
    return {
        **dict(zip(FEATURES, outlines.features.T, strict=True)),
        **{
            f"{condition}_{network}": mouth.condition_logits[:, index, at]
            for index, condition in enumerate(CONDITIONS)
            for at, network in enumerate(NETWORK_KEYS)
        },
        "wisdom": mouth.number_probabilities[:, PLACES_FROM_MIDLINE == 8].sum(1),
        "molar": mouth.number_probabilities[:, PLACES_FROM_MIDLINE >= 6].sum(1),
        "tilt": np.array([shape.tilt_degrees / 90 for shape in shapes]),
        "crown_depth": crown_depths(shapes, mouth.number_probabilities),
    }


def descriptors_of(teeth: Table, tooth: int, kind: Kind) -> dict[str, float]:
    """Returns one tooth's row of the table, as findings and marks store it."""
    return {name: round(float(column[tooth]), 3) for name, column in teeth.items()} | {
        "intraoral": float(kind == "intraoral")
    }


def taught_space(teeth: Table, condition: Condition) -> NDArray[np.float64]:
    """Returns the (teeth, 7) values that a site's patterns are made of: five features and both networks' logits."""
    logit_names = [f"{condition}_{network}" for network in NETWORK_KEYS]
    return np.column_stack([teeth[name] for name in (*FEATURES, *logit_names)])


def evidence_on(teeth: Table, patterns: Patterns, taught: dict[Condition, SitePatterns]) -> Evidence:
    """Returns the evidence on each tooth, adding its match with the shipped and the taught patterns."""
    degrees = patterns.degrees(np.column_stack([teeth[name] for name in FEATURES]))

    def site_pattern(condition: Condition) -> NDArray[np.float64]:
        if condition not in taught:
            return np.zeros_like(teeth["tilt"])
        return taught[condition].pull(MISSED, teeth, condition) - taught[condition].pull(FALSE_ALARM, teeth, condition)

    return Evidence(
        {
            condition: {
                **{network: teeth[f"{condition}_{network}"] for network in NETWORK_KEYS},
                **{name: teeth[name] for name in ("wisdom", "molar", "tilt")},
                "below_bite": np.interp(teeth["crown_depth"], BELOW_BITE_DEPTHS, (0, FULL_SIGN)),
                "lying": np.interp(90 * teeth["tilt"], LYING_DEGREES, (0, FULL_SIGN)),
                "pattern": logit(degrees[condition].clip(0.02, 0.98)),
                "site_pattern": site_pattern(condition),
            }
            for condition in CONDITIONS
        }
    )
