"""Learn the region rules and the operating point for trained networks.

python -m training.head_ct.rules LABELLED_FOLDER MODEL_FOLDER

LABELLED_FOLDER holds `train`, `tune` and `test`, each with folders as for `readroom evaluate`. MODEL_FOLDER holds the
exported networks, and receives the rules, the forest and their examples. `test` only supplies the examples on which
`readroom learn` compares models.
"""

import argparse
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from services.classification.bleeds import rules as bleed_rules
from services.classification.bleeds import second_opinion
from services.classification.bleeds.regions import Region, find_regions
from services.classification.bleeds.rules import NOT_BLOOD, OWN_SCORE, BleedRules, scan_evidence, scan_length_weight
from services.classification.learners.grafting import graft, leaf_of
from services.classification.learners.id3 import ID3
from services.clustering import head_ct as clustering
from services.evaluation.head_ct_labels import LABELS, LabelledScan, read_labels
from services.segmentation import head_ct as segmentation
from shared.errors import DeclinedError, InputError
from shared.logs import silence_image_libraries
from shared.models.folder import Models
from shared.records.head_ct import SUBTYPES
from shared.records.marks import Example, ShippedExamples
from training.head_ct.labelled_scans import read_scan, true_mask

NAMING = [*(f"{name}_score" for name in SUBTYPES), "mean_depth_mm", "axis_ratio"]
SUBTYPE_STEP = 0.8  # so that a rule asks whether a subtype's score is above 0.4
NOT_BLOOD_WEIGHT = 0.8  # a miss costs more than a false alarm
FALSE_ALARM_SHARE = 0.05  # of the tuning patients' normal scans, but at least one: it may be mislabelled
STRONG_MARGIN = 1.0  # in evidence above the threshold

Answer = tuple[Region, str | None]  # a region and its subtype, or None if it is no blood


@dataclass(frozen=True)
class DescribedScan:
    """One labelled scan's slab scores and regions, from the networks and the clustering."""

    scan: LabelledScan
    slab_scores: NDArray[np.float32]
    answers: list[Answer]

    @property
    def bleeds(self) -> bool:
        """Whether the scan is labelled as bleeding."""
        return self.scan.bleeds

    @property
    def evidence(self) -> float:
        """The scan's evidence, before the allowance for its length."""
        return scan_evidence(self.slab_scores)

    @property
    def length_weight(self) -> float:
        """The weight of the scan's length, from 0 for one slab to 1 for a whole head."""
        return scan_length_weight(len(self.slab_scores))

    def examples(self, rules: BleedRules) -> list[Example]:
        """Returns its regions as these rules will meet them."""
        return examples_of(
            self.scan, [(rules.scored(region, self.slab_scores), label) for region, label in self.answers]
        )

    def net_evidence(self, allowance: float) -> float:
        """Returns the scan's evidence less the allowance for its length."""
        return self.evidence - allowance * self.length_weight


def answers_for(scan: LabelledScan, regions: list[Region], mask: NDArray[np.uint8] | None) -> list[Answer]:
    """Returns the regions whose label is known. Without a mask, that is the largest of a scan with one subtype."""
    present = [name for name, there in scan.subtypes.items() if there]
    only = present[0] if len(present) == 1 else ""
    answers: list[Answer] = []
    if not scan.bleeds:
        answers = [(region, None) for region in regions]
    elif mask is None:
        answers = [(max(regions, key=lambda region: region.volume_ml), only)] if regions else []
    else:
        for region in regions:
            labels = mask[region.voxels]
            named = np.bincount(labels, minlength=1 + len(SUBTYPES))[1 : 1 + len(SUBTYPES)]
            if not labels.any():
                answers.append((region, None))
            elif np.mean(labels > 0) > 0.2:
                answers.append((region, SUBTYPES[named.argmax()] if named.any() else only))
    return [(region, label) for region, label in answers if label != ""]


def examples_of(scan: LabelledScan, answers: list[Answer]) -> list[Example]:
    """Returns the answers as examples, under a pseudonym of the scan."""
    patient = hashlib.sha256(scan.path.name.encode()).hexdigest()[:12]
    return [Example(patient=patient, label=label, descriptors=region.descriptors) for region, label in answers]


def scans_under(folder: Path) -> list[LabelledScan]:
    """Returns the scans of every labelled folder just below this one."""
    return [scan for labels in sorted(folder.glob(f"*/{LABELS}")) for scan in read_labels(labels.parent)]


def describe_scans(scans: list[LabelledScan], models: Models) -> list[DescribedScan]:
    """Returns each scan's slab scores and labelled regions, leaving out those that the product declines."""
    described = []
    for scan in scans:
        try:
            _, volume = read_scan(scan)
        except DeclinedError as error:
            print(f"{scan.path.name}: {error}")
            continue
        maps = segmentation.run(volume, models)
        regions = find_regions(clustering.run(volume, maps).blood, volume, maps)
        described.append(
            DescribedScan(scan, maps.slab_scores[:, 0], answers_for(scan, regions, true_mask(scan, volume)))
        )
    return described


def _coarse(name: str, value: float) -> float:
    """Returns a descriptor, rounded if it is a subtype's score: the networks are too sure for a fine threshold."""
    return round(value / SUBTYPE_STEP) * SUBTYPE_STEP if name.removesuffix("_score") in SUBTYPES else value


def _fit(examples: list[Example], names: list[str], labels: list[str], weight: float, **options: int) -> ID3:
    rows = [[_coarse(name, example.descriptors[name]) for name in names] for example in examples]
    return ID3(names, class_weights={NOT_BLOOD: weight}, **options).fit(rows, labels)


def fit_tree(examples: list[Example], keeping: list[str], naming: list[str]) -> ID3:
    """Returns a tree that asks first whether a region is blood, and then of which kind.

    Asked both at once, ID3 names the kind first, and then throws out unmistakable blood on quirks of the few examples
    that are left.
    """
    is_blood = ["blood" if example.label else NOT_BLOOD for example in examples]
    return _with_subtypes(
        _fit(examples, keeping, is_blood, NOT_BLOOD_WEIGHT, max_depth=3, min_cases=15), examples, naming
    )


def fit_tree_at(threshold: float, examples: list[Example]) -> ID3:
    """Returns a tree that keeps a region if that alone would make its scan positive, and learns only the subtypes."""
    keeping = ID3([OWN_SCORE], class_weights={NOT_BLOOD: NOT_BLOOD_WEIGHT}, prune=False)
    keeping.fit([[0], [1]], [NOT_BLOOD, "blood"]).nodes_[0].threshold = threshold
    return _with_subtypes(keeping, examples, NAMING)


def _with_subtypes(tree: ID3, examples: list[Example], naming: list[str]) -> ID3:
    """Grafts a tree for the subtype onto each leaf of `tree` that keeps its regions."""
    leaves, kept = defaultdict(list), {}
    for example in examples:
        leaves[leaf := leaf_of(tree, example.descriptors)].append(example)
        kept[leaf] = tree.rule_for([example.descriptors[name] for name in tree.attributes]).label != NOT_BLOOD
    tree.classes_ = np.array(sorted([NOT_BLOOD, *SUBTYPES]))
    for node in tree.nodes_:
        node.counts = [sum(node.counts) * (label == NOT_BLOOD) for label in tree.classes_]  # leaves get theirs below
    for leaf, part in leaves.items():
        labels = [example.label or NOT_BLOOD for example in part]
        graft(tree, leaf, _fit(part, naming, labels, 0.01, max_depth=4 * kept[leaf], min_cases=8))
    return tree


def operating_point(tune: list[DescribedScan]) -> tuple[float, float]:
    """Returns the least evidence for a finding on a single slice, and the allowance for a whole head."""
    least = [
        float(np.quantile(normal, 1 - max(FALSE_ALARM_SHARE, 1 / len(normal))))
        for whole in (False, True)
        if (
            normal := [
                described.evidence
                for described in tune
                if not described.bleeds and (described.length_weight > 0.5) == whole
            ]
        )
    ]
    return min(least), max(0.0, round(least[-1] - least[0], 4))


def calibration(tune: list[DescribedScan], allowance: float) -> tuple[float, float]:
    """Returns Platt's slope and intercept, which make the score a chance at the tuning scans' share of bleeds."""
    regression = LogisticRegression()
    regression.fit(
        [[described.net_evidence(allowance)] for described in tune], [described.bleeds for described in tune]
    )
    if regression.coef_.item() <= 0:
        raise InputError("The bleeding scans score no higher than the normal ones. Check the labels.")
    return round(regression.coef_.item(), 4), round(regression.intercept_.item(), 4)


def save(
    folder: Path,
    train: list[DescribedScan],
    tune: list[DescribedScan],
    test: list[DescribedScan],
    earlier: Sequence[Example] = (),
) -> None:
    """Fits the rules and the forest, and writes them with their examples.

    The score and its threshold come from the tuning patients alone: the networks are too sure of the others. The tree
    learns from the regions of scans above the threshold, since it keeps none of any other.
    """
    least, allowance = operating_point(tune)
    slope, intercept = calibration(tune, allowance)
    threshold, strong = (round(float(expit(slope * at + intercept)), 4) for at in (least, least + STRONG_MARGIN))
    scoring = BleedRules(ID3(), slope, intercept, threshold, strong, allowance)
    learning, held_out = (
        [
            example
            for described in part
            if described.net_evidence(allowance) >= least
            for example in described.examples(scoring)
        ]
        for part in (train + tune, test)
    )
    learning += earlier
    rules = replace(scoring, tree=fit_tree_at(threshold, learning))
    (folder / bleed_rules.FILE).write_bytes(rules.to_bytes())
    (folder / second_opinion.FILE).write_bytes(second_opinion.fit_forest(learning).to_bytes())
    examples = ShippedExamples(learning=learning, held_out=held_out)
    (folder / bleed_rules.EXAMPLES_FILE).write_text(examples.model_dump_json(exclude_defaults=True) + "\n")
    print(*rules.tree.rules(), f"threshold {rules.threshold}, strong from {rules.strong}", sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("models", type=Path)
    arguments = parser.parse_args()
    silence_image_libraries()
    splits = [
        describe_scans(scans_under(arguments.labelled / split), Models(arguments.models))
        for split in ("train", "tune", "test")
    ]
    save(arguments.models, *splits)
