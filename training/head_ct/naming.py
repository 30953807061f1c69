"""Fits the tree and the forest that name a region of blood, and scores them by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from services.classification.bleeds import votes
from services.classification.bleeds.morphology import LENS_BULGE
from services.classification.bleeds.rules import NOT_BLOOD, OWN_SCORE
from services.classification.learners.grafting import graft, leaf_of
from services.classification.learners.id3 import ID3
from services.classification.learners.kd_tree import KDTree
from shared.records.head_ct import EXTRA_AXIAL, SUBTYPES
from shared.records.marks import Example
from training.patients import FOLDS, fold_of

NOT_BLOOD_WEIGHT = 0.8  # a miss costs more than a false alarm
SHAPE_DECIDES_FROM_ML = 5.0  # a smaller collection has too little shape to go by
CRESCENT_BULGE = -0.04
COLLECTION_SHAPE = ("inner_bulge", "length_to_thickness")
FEWEST_IN_LEAF = 3


@dataclass(frozen=True)
class LargestLesion:
    """The largest kept region of a bleeding scan, with the subtypes that count as right for it."""

    example: Example
    right: frozenset[str]
    group: str  # the row of the table that it counts in


def fit_naming(threshold: float, examples: list[Example]) -> tuple[ID3, KDTree]:
    """Returns the tree that keeps a region whose own score is above `threshold` and names it, and the forest."""
    forest = votes.fit_forest(examples)
    return _fit_tree(threshold, with_leads(examples, forest)), forest


def with_leads(examples: Sequence[Example], forest: KDTree) -> list[Example]:
    """Returns the examples with the leads that this forest and the networks give them."""
    return [one.replace(descriptors=votes.with_leads(one.descriptors, forest)) for one in examples]


def _fit_tree(threshold: float, examples: list[Example]) -> ID3:
    """Returns the tree. The order of its questions is given, and ID3 learns the answer to each."""
    tree = _stump(OWN_SCORE, threshold)
    tree.classes_ = np.array(sorted([NOT_BLOOD, *SUBTYPES]))
    for node in tree.nodes_:
        node.counts = [0] * len(tree.classes_)  # every leaf gets its own below

    def split(leaf: int, attribute: str, at: float) -> list[int]:
        graft(tree, leaf, _stump(attribute, at))
        return tree.nodes_[leaf].children

    def learn(leaves: list[int], names: Sequence[str], depth: int, labels: Sequence[str]) -> None:
        """Grows the leaves alike, from their examples that have one of these labels; without any, to the first."""
        members = [one for one in examples if leaf_of(tree, one.descriptors) in leaves]
        members = [one for one in members if (one.label or NOT_BLOOD) in labels]
        rows = [[_coarse(name, one.descriptors[name]) for name in names] for one in members] or [[0.0] * len(names)]
        answers = [one.label or NOT_BLOOD for one in members] or [labels[0]]
        branch = ID3(names, max_depth=depth, min_cases=FEWEST_IN_LEAF).fit(rows, answers)
        for leaf in leaves:
            graft(tree, leaf, branch)

    rejected, kept = tree.nodes_[0].children
    blood, fluid = split(kept, "fluid_share", 0.5)
    within_arachnoid, extra_axial = split(blood, votes.COMPARTMENT_LEADS[0], 0.0)
    small, large = split(extra_axial, "thick_collection_ml", SHAPE_DECIDES_FROM_ML)
    not_lens, lens = split(large, "inner_bulge", LENS_BULGE)
    crescent, in_between = split(not_lens, "inner_bulge", CRESCENT_BULGE)
    learn([rejected], [OWN_SCORE], 0, [NOT_BLOOD, *SUBTYPES])
    learn([fluid], [OWN_SCORE], 0, ["subdural"])
    learn([within_arachnoid], votes.COMPARTMENT_LEADS[1:], 2, SUBTYPES[len(EXTRA_AXIAL) :])
    learn([small, in_between], [votes.EPIDURAL_LEAD], 1, ["subdural", "epidural"])
    learn([lens], COLLECTION_SHAPE, 1, ["epidural", "subdural"])
    learn([crescent], COLLECTION_SHAPE, 1, ["subdural", "epidural"])
    return tree


def _stump(attribute: str, threshold: float) -> ID3:
    stump = ID3([attribute], class_weights={NOT_BLOOD: NOT_BLOOD_WEIGHT}, prune=False)
    stump.fit([[0], [1]], [NOT_BLOOD, SUBTYPES[0]]).nodes_[0].threshold = threshold
    return stump


def _coarse(name: str, value: float) -> float:
    """Returns only the sign of a lead: the networks are too sure of their own training patients for more."""
    if name.endswith("_lead"):
        return 1.0 if value > 0 else -1.0
    return value


def cross_validate(threshold: float, examples: list[Example], lesions: list[LargestLesion]) -> list[str]:
    """Returns a table of how often the largest lesion is named rightly by models that never saw its patient."""
    answers: dict[int, tuple[str, str, str]] = {}
    for fold in range(FOLDS):
        tree, forest = fit_naming(threshold, [one for one in examples if fold_of(one.patient) != fold])
        for at, lesion in enumerate(lesions):
            if fold_of(lesion.example.patient) == fold:
                values = votes.with_leads(lesion.example.descriptors, forest)
                answers[at] = (
                    str(tree.rule_for([values[name] for name in tree.attributes]).label),
                    SUBTYPES[votes.networks_vote(values).argmax()],
                    votes.second_opinion(values, forest).label,
                )
    lines = [
        "| Largest lesion | Cases | Tree, forest and networks | Networks' argmax | Forest alone |",
        "|---" * 5 + "|",
    ]
    rows: dict[str, list[list[bool]]] = {}
    for at, lesion in enumerate(lesions):
        hits = [name in lesion.right for name in answers[at]]
        rows.setdefault(lesion.group, []).append(hits)
        if len(lesion.right) == 1 and lesion.right <= set(EXTRA_AXIAL):
            rows.setdefault(f"{lesion.group}: epidural or subdural", []).append(hits)
    for group, hits_by_case in sorted(rows.items()):
        counts = " | ".join(map(str, np.sum(hits_by_case, 0)))
        lines.append(f"| {group} | {len(hits_by_case)} | {counts} |")
    return lines
