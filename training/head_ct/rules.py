"""Learn the region rules and the operating point for a trained network.

python -m training.head_ct.rules LABELLED_FOLDER MODEL_FOLDER

LABELLED_FOLDER holds `train`, `tune` and `test`, each with folders as for `readroom evaluate`. MODEL_FOLDER holds the
exported network, and receives the rules, the forest and their examples. `test` only supplies the examples on which
`readroom learn` compares models.
"""

import argparse
import hashlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from services.classification import bleed_rules, second_opinion
from services.classification.bleed_regions import Region, find_regions
from services.classification.bleed_rules import NOT_BLOOD, BleedRules, scan_evidence
from services.classification.learners.grafting import graft, leaf_of
from services.classification.learners.id3 import ID3
from services.cli.analysis.reading import readings_of
from services.cli.evaluation.head_ct_labels import LabelledScan, read_labels, reference_mask
from services.clustering import head_ct as clustering
from services.preprocessing import head_ct as preprocessing
from services.segmentation import head_ct as segmentation
from shared.errors import DeclinedError
from shared.logs import silence_image_libraries
from shared.models.folder import Models
from shared.records.head_ct import SUBTYPES, Segmentation, Volume
from shared.records.marks import Example, ShippedExamples

KEEPING = ["blood_score", "area_mm2", "contrast_hu"]
NAMING = [*(f"{name}_score" for name in SUBTYPES), "mean_depth_mm", "axis_ratio"]
NOT_BLOOD_WEIGHT = 0.8  # a miss costs more than a false alarm
FALSE_ALARM_SHARE = 0.04  # of the tuning patients' normal scans and slices, at the threshold
STRONG_MARGIN = 0.5  # in logits above the threshold


@dataclass(frozen=True)
class Seen:
    bleeds: bool
    evidence: float
    examples: list[Example]


def segmented(scan: LabelledScan, models: Models) -> tuple[Volume, Segmentation]:
    reading = next(readings_of([str(scan.path)]))
    volume = preprocessing.run(reading.case.selection, reading.originals)
    return volume, segmentation.run(volume, models)


def true_mask(scan: LabelledScan, volume: Volume) -> NDArray[np.uint8] | None:
    """On the volume's grid: each slab's middle slice."""
    if scan.mask is None:
        return None
    stored = volume.geometry.as_stored(volume.hu)
    shape = (stored.shape[2], stored.shape[1], len(volume.slab_of_slice))
    like = nibabel.Nifti1Image(np.empty(shape, np.uint8), volume.geometry.nifti_affine(volume.thickness_mm[0]))
    middles = [volume.slice_of_slab(slab) for slab in range(len(stored))]
    return volume.geometry.upright(reference_mask(scan.mask, like).T[middles])


def examples_of(scan: LabelledScan, regions: list[Region], mask: NDArray[np.uint8] | None) -> list[Example]:
    """Without a mask, only the largest region of a scan with one subtype has a known answer."""
    present = [name for name, there in scan.subtypes.items() if there]
    only = present[0] if len(present) == 1 else ""
    answers: list[tuple[Region, str | None]] = []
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
    patient = hashlib.sha256(scan.path.name.encode()).hexdigest()[:12]
    return [
        Example(patient=patient, label=label, descriptors=region.descriptors)
        for region, label in answers
        if label != ""
    ]


def look_at(folder: Path, models: Models) -> list[Seen]:
    seen = []
    for scan in (scan for labels in sorted(folder.glob("*/labels.csv")) for scan in read_labels(labels.parent)):
        try:
            volume, maps = segmented(scan, models)
        except DeclinedError as error:
            print(f"{scan.path.name}: {error}")
            continue
        regions = find_regions(clustering.run(volume, maps).blood, volume, maps)
        examples = examples_of(scan, regions, true_mask(scan, volume))
        seen.append(Seen(scan.bleeds, scan_evidence(maps.slab_scores[:, 0]), examples))
    return seen


def fit_tree(examples: list[Example], keeping: list[str] = KEEPING, naming: list[str] = NAMING) -> ID3:
    """First whether a region is blood, and then of which kind. Asked both at once, ID3 names the kind first, and
    then throws out unmistakable blood on quirks of the few examples that are left."""

    def fit(part: list[Example], names: list[str], labels: list[str], weight: float, **options: int) -> ID3:
        rows = [[example.descriptors[name] for name in names] for example in part]
        return ID3(names, class_weights={NOT_BLOOD: weight}, **options).fit(rows, labels)

    is_blood = ["blood" if example.label else NOT_BLOOD for example in examples]
    tree = fit(examples, keeping, is_blood, NOT_BLOOD_WEIGHT, max_depth=3, min_cases=15)
    leaves, kept = defaultdict(list), {}
    for example in examples:
        leaves[leaf := leaf_of(tree, example.descriptors)].append(example)
        kept[leaf] = tree.rule_for([example.descriptors[name] for name in keeping]).label != NOT_BLOOD
    tree.classes_ = np.array(sorted([NOT_BLOOD, *SUBTYPES]))
    for node in tree.nodes_:
        node.counts = [sum(node.counts) * (label == NOT_BLOOD) for label in tree.classes_]  # leaves get theirs below
    for leaf, part in leaves.items():
        labels = [example.label or NOT_BLOOD for example in part]
        graft(tree, leaf, fit(part, naming, labels, 0.01, max_depth=4 * kept[leaf], min_cases=8))
    return tree


def fit_rules(train: list[Seen], tune: list[Seen]) -> BleedRules:
    """The score and its threshold come from the tuning patients alone: the network is too sure of the others."""
    calibration = LogisticRegression(class_weight="balanced")
    calibration.fit([[seen.evidence] for seen in tune], [seen.bleeds for seen in tune])
    slope, intercept = round(calibration.coef_.item(), 4), round(calibration.intercept_.item(), 4)
    normal = [seen.evidence for seen in tune if not seen.bleeds]
    least = slope * np.quantile(normal, 1 - FALSE_ALARM_SHARE) + intercept
    tree = fit_tree([example for seen in train + tune for example in seen.examples])
    return BleedRules(tree, slope, intercept, *(round(float(expit(at)), 4) for at in (least, least + STRONG_MARGIN)))


def save(folder: Path, train: list[Seen], tune: list[Seen], test: list[Seen]) -> None:
    rules = fit_rules(train, tune)
    learning, held_out = ([example for seen in part for example in seen.examples] for part in (train + tune, test))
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
    splits = [look_at(arguments.labelled / split, Models(arguments.models)) for split in ("train", "tune", "test")]
    save(arguments.models, *splits)
