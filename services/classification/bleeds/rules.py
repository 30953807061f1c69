"""The learnt part of a head CT's verdict: how slices add up to a score, and the tree that judges regions."""

import json
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from scipy.special import expit, logit

from services.classification.bleeds.morphology import DENSITY_STEP_HU, THICK_MM, TOUCHING_MM
from services.classification.bleeds.regions import BELOW_BRAIN, Region
from services.classification.bleeds.votes import EPIDURAL_LEAD, leads_of, networks_vote
from services.classification.learners.id3 import ID3
from services.classification.learners.rules import Condition, Rule

FILE = "head_ct_rules.json"
EXAMPLES_FILE = "head_ct_examples.json"
NOT_BLOOD = "not_blood"
OWN_SCORE = "own_score"
WHOLE_HEAD_SLABS = 30
BORDERLINE_SHARE = 0.8  # of the threshold
TYPICAL_LENS = {"inner_bulge": 0.1, "length_to_thickness": 4.0}
TYPICAL_CRESCENT = {"inner_bulge": -0.05, "length_to_thickness": 9.0}
# Not learnt, since the training scans show no neck. The foramen magnum lies up to 4 cm below the brain's wide part.
OUTSIDE_THE_CAVITY = (
    Rule((Condition(BELOW_BRAIN, ">", 45.0),), NOT_BLOOD, {}),
    # Small true bleeds lie outside the contour now and then, where that has missed a piece of the skull.
    Rule((Condition("mean_depth_mm", "<=", -2.0), Condition("volume_ml", ">", 3.0)), NOT_BLOOD, {}),
)
# The networks score blood, and fluid has none to score. No outline in a normal training scan comes near this size.
LARGE_FLUID_COLLECTION = Rule(
    (Condition("fluid_share", ">", 0.5), Condition("thick_collection_ml", ">", 10.0)), "subdural", {}
)
_RULES = TypeAdapter(tuple[Rule, ...])


def scan_evidence(slab_scores: NDArray[np.float32]) -> float:
    """Returns the logit of the most suspicious slab and its stronger neighbour: blood runs on, artefacts seldom."""
    logits = logit(np.clip(slab_scores, 1e-6, 1 - 1e-6))
    if len(logits) == 1:
        return float(logits[0])
    higher, lower = np.maximum(logits[1:], logits[:-1]), np.minimum(logits[1:], logits[:-1])
    return float(np.max(0.8 * higher + 0.2 * lower))


def scan_length_weight(slabs: int) -> float:
    """Returns from 0 for one slab to 1 for a whole head, since each slab is another chance of a false alarm."""
    return min(1.0, math.log(slabs, WHOLE_HEAD_SLABS))


@dataclass(frozen=True)
class BleedRules:
    """The calibration of a scan's score, its thresholds, and the rules that keep and name regions."""

    tree: ID3
    slope: float  # with `intercept`, turns a scan's evidence into its score
    intercept: float
    threshold: float  # the tree rejects a region whose own score is not above it
    allowance: float = 0.0  # the further evidence that a whole head needs, beyond a single slice
    taught: tuple[Rule, ...] = ()  # a site's exceptions to the tree

    @property
    def borderline(self) -> float:
        """Returns the score from which a scan without findings is inconclusive, and no negative."""
        return BORDERLINE_SHARE * self.threshold

    def score(self, slab_scores: NDArray[np.float32]) -> float:
        """Returns a scan's calibrated score, from 0 to 1, given each slab's probability of any blood."""
        evidence = scan_evidence(slab_scores) - self.allowance * scan_length_weight(len(slab_scores))
        return float(expit(self.slope * evidence + self.intercept))

    def scored(self, region: Region, slab_scores: NDArray[np.float32]) -> Region:
        """Returns the region with its own score: what the scan would score if nothing else were in it.

        Only its slabs and their neighbours count, and none for more than the region's own pixels bear out.
        """
        slabs = region.voxels[0]
        near = slice(max(slabs.min() - 1, 0), slabs.max() + 2)
        own = np.zeros_like(slab_scores)
        own[near] = np.minimum(slab_scores[near], region.descriptors["blood_score"])
        return replace(region, descriptors=region.descriptors | {OWN_SCORE: round(self.score(own), 4)})

    def completed(self, descriptors: dict[str, float]) -> dict[str, float]:
        """Returns the descriptors with an estimate of each that the tree tests and an older mark lacks.

        Such a mark counts as a single slice, and has the shape and the subtype that the networks' scores suggest.
        """
        if all(name in descriptors for name in self.tree.attributes):
            return descriptors
        leads = leads_of(descriptors, networks_vote(descriptors))
        is_thick_collection = descriptors["least_depth_mm"] <= TOUCHING_MM and descriptors["width_mm"] >= THICK_MM
        estimates = {
            OWN_SCORE: self.score(np.array([descriptors["blood_score"]], np.float32)),
            "fluid_share": float(descriptors["contrast_hu"] < -DENSITY_STEP_HU),
            "thick_collection_ml": descriptors["volume_ml"] if is_thick_collection else 0.0,
            **(TYPICAL_LENS if leads[EPIDURAL_LEAD] > 0 else TYPICAL_CRESCENT),
        }
        return estimates | leads | descriptors

    def rule_for(self, descriptors: dict[str, float]) -> Rule:
        """Returns the rule that names or rejects a region: by its place, else a site's, else the tree's.

        A large collection of fluid is kept even where the tree finds too little sign of blood in it.
        """
        descriptors = self.completed(descriptors)
        by_place = OUTSIDE_THE_CAVITY if BELOW_BRAIN in descriptors else ()  # else no cavity was found
        for rule in (*by_place, *self.taught):
            if rule.covers(descriptors):
                return rule
        rule = self.tree.rule_for([descriptors[name] for name in self.tree.attributes])
        has_morphology = "skull_contact" in descriptors  # the marks of version 0.1.0 have none
        if rule.label == NOT_BLOOD and has_morphology and LARGE_FLUID_COLLECTION.covers(descriptors):
            return LARGE_FLUID_COLLECTION
        return rule

    def to_bytes(self) -> bytes:
        """Returns the rules as the JSON of their file."""
        parts = {"tree": json.loads(self.tree.to_json()), "taught": _RULES.dump_python(self.taught, mode="json")}
        return json.dumps(vars(self) | parts).encode() + b"\n"

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Returns the rules that a file holds, also one of version 0.1.0."""
        stored = json.loads(data)
        tree = ID3.from_json(json.dumps(stored["tree"]))
        taught = _RULES.validate_python(stored.get("taught", ()))
        _test_own_score(tree, stored["threshold"])
        stored.pop("strong", None)  # a second threshold of version 0.1.0
        return cls(**stored | {"tree": tree, "taught": taught})


def _test_own_score(tree: ID3, threshold: float) -> None:
    """Makes a tree of version 0.1.0, which compared a region with the scan's best, test the region's own score."""
    if "relative_score" in tree.attributes:
        attribute = tree.attributes.index("relative_score")
        tree.attributes[attribute] = OWN_SCORE
        for node in tree.nodes_:
            if node.attribute == attribute:
                node.threshold = threshold
