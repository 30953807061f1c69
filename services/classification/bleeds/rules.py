"""The learnt part of a head CT's verdict: how slices add up to a score, and the tree that judges regions."""

import json
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from scipy.special import expit, logit

from services.classification.learners.id3 import ID3
from services.classification.learners.rules import Rule

FILE = "head_ct_rules.json"
EXAMPLES_FILE = "head_ct_examples.json"
NOT_BLOOD = "not_blood"
WHOLE_HEAD_SLABS = 30
_RULES = TypeAdapter(tuple[Rule, ...])


def scan_evidence(slab_scores: NDArray[np.float32]) -> float:
    """The logit of the most suspicious slab and its stronger neighbour: blood runs on, and artefacts seldom do."""
    logits = logit(np.clip(slab_scores, 1e-6, 1 - 1e-6))
    if len(logits) == 1:
        return float(logits[0])
    higher, lower = np.maximum(logits[1:], logits[:-1]), np.minimum(logits[1:], logits[:-1])
    return float(np.max(0.8 * higher + 0.2 * lower))


def share_of_chances(slabs: int) -> float:
    """Each slab is another chance of a false alarm. From 0 for one slab to 1 for a whole head."""
    return min(1.0, math.log(slabs, WHOLE_HEAD_SLABS))


@dataclass(frozen=True)
class BleedRules:
    tree: ID3
    slope: float  # with `intercept`, turns a scan's evidence into its score
    intercept: float
    threshold: float  # below this score a scan has no findings
    strong: float  # from this score on, a scan without findings is inconclusive
    allowance: float = 0.0  # the further evidence that a whole head needs, beyond a single slice
    taught: tuple[Rule, ...] = ()  # a site's exceptions to the tree

    def score(self, slab_scores: NDArray[np.float32]) -> float:
        evidence = scan_evidence(slab_scores) - self.allowance * share_of_chances(len(slab_scores))
        return float(expit(self.slope * evidence + self.intercept))

    def rule_for(self, descriptors: dict[str, float]) -> Rule:
        """The rule that names or rejects a region: one that the site taught, or else the tree's."""
        for rule in self.taught:
            if rule.covers(descriptors):
                return rule
        return self.tree.rule_for([descriptors[name] for name in self.tree.attributes])

    def to_bytes(self) -> bytes:
        parts = {"tree": json.loads(self.tree.to_json()), "taught": _RULES.dump_python(self.taught, mode="json")}
        return json.dumps(vars(self) | parts).encode() + b"\n"

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stored = json.loads(data)
        tree, taught = ID3.from_json(json.dumps(stored["tree"])), _RULES.validate_python(stored.get("taught", ()))
        return cls(**stored | {"tree": tree, "taught": taught})
