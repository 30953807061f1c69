"""Weighing the evidence on each tooth: two networks' looks, its match with disease patterns, its place and its tilt."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from services.classification.patterns import Patterns
from services.classification.tooth_shapes import ToothShape
from shared.records.base import Record
from shared.records.dental import ARCHES, CONDITIONS, Condition, Kind, Mouth, Outlines

RULES_FILE = "dental_rules.json"
PLACES = np.array(ARCHES) % 10
TILTED_DEGREES = 35


class Weighing(Record):
    """A score is the logistic of the weighted evidence plus the bias; 0.5 and more is a finding."""

    weights: dict[str, float]
    bias: float


class DentalRules(Record):
    """What was fitted after the networks, and is replaced with them."""

    weighings: dict[Kind, dict[Condition, Weighing]]
    patterns: Patterns
    usual_boxes: dict[int, tuple[float, float, float, float]]  # per FDI number: centre x and y, width, height


@cache
def load_rules(path: Path) -> DentalRules:
    return DentalRules.model_validate_json(path.read_bytes())


@dataclass(frozen=True)
class Evidence:
    values: dict[Condition, dict[str, NDArray[np.float64]]]  # per condition and kind of evidence, a value per tooth

    def scores(self, condition: Condition, weighing: Weighing) -> NDArray[np.float64]:
        weighed = sum(weight * self.values[condition][name] for name, weight in weighing.weights.items())
        return np.asarray(expit(weighed + weighing.bias))

    def in_words(self, condition: Condition, weighing: Weighing, tooth: int) -> str:
        value = {name: float(values[tooth]) for name, values in self.values[condition].items()}
        parts = [f"the close look gives {expit(value['close_look']):.2f}"]
        if "whole_mouth" in weighing.weights:
            parts.append(f"the look at the whole mouth {expit(value['whole_mouth']):.2f}")
        if "pattern" in weighing.weights:
            parts.append(f"its texture matches the disease pattern to degree {expit(value['pattern']):.2f}")
        if "tilt" in weighing.weights and 90 * value["tilt"] >= TILTED_DEGREES:
            parts.append(f"it lies {90 * value['tilt']:.0f} degrees from upright")
        return ", ".join(parts)


def gather_evidence(mouth: Mouth, outlines: Outlines, shapes: list[ToothShape], patterns: Patterns) -> Evidence:
    degrees = patterns.degrees(outlines.features)
    common = {
        "wisdom": mouth.number_probabilities[:, PLACES == 8].sum(1),
        "molar": mouth.number_probabilities[:, PLACES >= 6].sum(1),
        "tilt": np.array([shape.tilt_degrees / 90 for shape in shapes]),
    }
    return Evidence(
        {
            condition: {
                "whole_mouth": mouth.condition_logits[:, index, 0],
                "close_look": mouth.condition_logits[:, index, 1],
                "pattern": logit(degrees[condition].clip(0.02, 0.98)),
                **common,
            }
            for index, condition in enumerate(CONDITIONS)
        }
    )
