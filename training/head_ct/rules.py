"""Learn the region rules and the operating point for trained networks.

python -m training.head_ct.rules LABELLED_FOLDER MODEL_FOLDER

LABELLED_FOLDER holds `train`, `tune` and `test`, each with folders as for `readroom evaluate`. MODEL_FOLDER holds the
exported networks, and receives the rules, the forest and their examples. `test` only supplies the examples on which
`readroom learn` compares models. Last, it prints how well the lesions are named, cross-validated by patient.
"""

import argparse
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from services.classification.bleeds import rules as bleed_rules
from services.classification.bleeds import votes
from services.classification.bleeds.regions import Region, find_regions
from services.classification.bleeds.rules import OWN_SCORE, BleedRules, scan_evidence, scan_length_weight
from services.classification.learners.id3 import ID3
from services.clustering import head_ct as clustering
from services.evaluation.head_ct_labels import LABELS_CSV, LabelledScan, read_labels
from services.segmentation import head_ct as segmentation
from shared.errors import DeclinedError, InputError
from shared.models.folder import Models
from shared.records.head_ct import SUBTYPES
from shared.records.marks import Example, ShippedExamples
from shared.redaction import silence_image_libraries
from training.head_ct.labelled_scans import read_scan, true_mask
from training.head_ct.naming import LargestLesion, cross_validate, fit_naming, with_leads

FALSE_ALARM_SHARE = 0.05  # of the tuning patients' normal scans, but at least one: it may be mislabelled

Answer = tuple[Region, str | None]  # a region and its subtype, or None if it is no blood


@dataclass(frozen=True)
class DescribedScan:
    """One labelled scan's slab scores and regions, from the networks and the clustering."""

    scan: LabelledScan
    slab_scores: NDArray[np.float32]
    regions: list[Region]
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
    return [scan for labels in sorted(folder.glob(f"*/{LABELS_CSV}")) for scan in read_labels(labels.parent)]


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
            DescribedScan(scan, maps.slab_scores[:, 0], regions, answers_for(scan, regions, true_mask(scan, volume)))
        )
    return described


def operating_point(tune: list[DescribedScan]) -> tuple[float, float]:
    """Returns the least evidence for a finding on a single slice, and the allowance for a whole head."""
    least = []
    for is_whole in (False, True):
        normal = [scan.evidence for scan in tune if not scan.bleeds and (scan.length_weight > 0.5) == is_whole]
        if normal:
            least.append(float(np.quantile(normal, 1 - max(FALSE_ALARM_SHARE, 1 / len(normal)))))
    if not least:
        raise InputError("No scan without blood was found in the tuning folder, so no threshold can be set.")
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
    threshold = round(float(expit(slope * least + intercept)), 4)
    scoring = BleedRules(ID3(), slope, intercept, threshold, allowance)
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
    tree, forest = fit_naming(threshold, learning)
    rules = replace(scoring, tree=tree)
    (folder / bleed_rules.FILE).write_bytes(rules.to_bytes())
    (folder / votes.FOREST_FILE).write_bytes(forest.to_bytes())
    examples = ShippedExamples(learning=with_leads(learning, forest), held_out=with_leads(held_out, forest))
    (folder / bleed_rules.EXAMPLES_FILE).write_text(examples.model_dump_json(exclude_defaults=True) + "\n")
    print(*rules.tree.rules(), f"threshold {rules.threshold}", sep="\n")


def largest_lesions(scans: list[DescribedScan], rules: BleedRules, patients: str) -> list[LargestLesion]:
    """Returns each bleeding scan's largest kept region. Unless a mask names it, any of the scan's subtypes is right."""
    lesions = []
    for described in scans:
        scored = [(region, rules.scored(region, described.slab_scores)) for region in described.regions]
        kept = [pair for pair in scored if pair[1].descriptors[OWN_SCORE] > rules.threshold]
        if not described.bleeds or not kept:
            continue
        largest, with_score = max(kept, key=lambda pair: pair[0].volume_ml)
        right = [label for region, label in described.answers if region is largest and label]
        right = right or [name for name, present in described.scan.subtypes.items() if present]
        [example] = examples_of(described.scan, [(with_score, None)])
        extent = "whole scans" if len(described.slab_scores) > 1 else "single slices"
        lesions.append(LargestLesion(example, frozenset(right), f"{patients}, {extent}"))
    return lesions


def score_naming(folder: Path, train: list[DescribedScan], unseen: list[DescribedScan]) -> None:
    """Prints the naming's accuracy, apart for the patients whom the networks trained on and for the others."""
    rules = BleedRules.from_bytes((folder / bleed_rules.FILE).read_bytes())
    examples = ShippedExamples.model_validate_json((folder / bleed_rules.EXAMPLES_FILE).read_bytes())
    lesions = largest_lesions(unseen, rules, "New to the networks") + largest_lesions(train, rules, "Trained on")
    print(*cross_validate(rules.threshold, examples.learning + examples.held_out, lesions), sep="\n")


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
    score_naming(arguments.models, splits[0], splits[1] + splits[2])
