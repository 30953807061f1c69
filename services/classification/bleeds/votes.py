"""Two votes on a region's subtype: a KD-Tree forest's, from its shape and place alone, and the networks'."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from services.classification.learners.kd_tree import KDTree
from shared.records.head_ct import EXTRA_AXIAL, SUBTYPES, SecondOpinion
from shared.records.marks import Example

FOREST_FILE = "head_ct_shapes.npz"
FOREST_FEATURES = (
    "skull_contact",
    "along_skull_mm",
    "falx_contact",
    "fluid_contact",
    "inner_bulge",
    "mean_thickness_mm",
    "plumpness",
    "elongation",
    "runs_forward",
    "runs_outward",
    "contrast_hu",
    "sd_hu",
    "rim_contrast_hu",
    "mean_depth_mm",
    "midline_mm",
    "forward_mm",
)
COMPARTMENT_LEADS = ("extra_axial_lead", *(f"{name}_lead" for name in SUBTYPES[len(EXTRA_AXIAL) :]))
EPIDURAL_LEAD = "epidural_lead"
TREES, SIMILAR_CASES = 20, 5

load_forest = cache(KDTree.from_bytes)


def fit_forest(examples: list[Example]) -> KDTree:
    """Returns a forest that names the subtype, fitted on those of the examples that are blood."""
    blood = [example for example in examples if example.label]
    return KDTree(TREES).fit([_row(one.descriptors) for one in blood], [str(one.label) for one in blood])


def with_leads(descriptors: dict[str, float], forest: KDTree) -> dict[str, float]:
    """Returns the descriptors with the leads that the tree tests, from the mean of both votes."""
    shares = dict(zip(forest.classes_.tolist(), forest.predict_proba([_row(descriptors)])[0], strict=True))
    by_shape = np.array([shares.get(name, 0.0) for name in SUBTYPES])
    return descriptors | leads_of(descriptors, (by_shape + networks_vote(descriptors)) / 2)


def networks_vote(descriptors: Mapping[str, float]) -> NDArray[np.float64]:
    """Returns the networks' probability of each of SUBTYPES for a region."""
    return np.array([descriptors[f"{name}_score"] for name in SUBTYPES])


def leads_of(descriptors: Mapping[str, float], vote: NDArray[np.float64]) -> dict[str, float]:
    """Returns by how much each compartment leads the best of the others in `vote`, and epidural leads subdural.

    The last is the networks' alone: the forest has seen too few epidural haematomas, and seldom names one.
    """
    epidural, subdural, *others = vote.tolist()
    compartments = np.array([epidural + subdural, *others])
    leads = {name: compartments[at] - np.delete(compartments, at).max() for at, name in enumerate(COMPARTMENT_LEADS)}
    leads[EPIDURAL_LEAD] = descriptors["epidural_score"] - descriptors["subdural_score"]
    return {name: round(float(lead), 3) for name, lead in leads.items()}


def second_opinion(descriptors: Mapping[str, float], forest: KDTree) -> SecondOpinion:
    """Returns the forest's own subtype for a region, and the subtypes of the most similar training regions."""
    row = _row(descriptors)
    similar = [str(case.label) for case in forest.similar(row, SIMILAR_CASES)]
    return SecondOpinion(label=str(forest.predict([row])[0]), similar_cases=similar)


def _row(descriptors: Mapping[str, float]) -> list[float]:
    return [descriptors[name] for name in FOREST_FEATURES]
