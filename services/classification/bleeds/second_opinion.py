"""A KD-Tree forest's view of a region's subtype, beside the rule's. It never removes a finding."""

from functools import cache

from services.classification.learners.kd_tree import KDTree
from shared.records.head_ct import SUBTYPES, SecondOpinion
from shared.records.marks import Example

FILE = "head_ct_forest.npz"
FEATURES = [*(f"{name}_score" for name in SUBTYPES), "mean_depth_mm", "midline_mm", "axis_ratio", "contrast_hu"]
TREES, SIMILAR_CASES = 20, 5

_load = cache(KDTree.from_bytes)


def _row(descriptors: dict[str, float]) -> list[float]:
    return [descriptors[name] for name in FEATURES]


def fit_forest(examples: list[Example]) -> KDTree:
    """Returns a forest that names the subtype, fitted on those of the examples that are blood."""
    blood = [example for example in examples if example.label]
    return KDTree(TREES).fit(
        [_row(example.descriptors) for example in blood], [str(example.label) for example in blood]
    )


def second_opinion(model: bytes, descriptors: dict[str, float]) -> SecondOpinion:
    """Returns the stored forest's subtype for a region, and the subtypes of the most similar training regions."""
    forest, row = _load(model), _row(descriptors)
    similar = [str(case.label) for case in forest.similar(row, SIMILAR_CASES)]
    return SecondOpinion(label=str(forest.predict([row])[0]), similar_cases=similar)
