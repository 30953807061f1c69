"""Fit the patterns, weights and thresholds: `python -m training.dental.rules DATA/dental FOLDER`.

FOLDER holds the exported networks and receives the rules. Patterns and usual places come from the training patients;
weights and thresholds from the tuning patients, whom the networks have not read.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize
from scipy.special import expit

from services.classification.dental import MIXED_DENTITION_FROM
from services.classification.learners.patterns import Patterns
from services.classification.teeth.conditions import RULES_FILE, DentalRules, Weighing, describe_teeth, evidence_on
from services.classification.teeth.shapes import ToothShape, tooth_shapes
from services.clustering import dental as clustering
from services.evaluation.dental import matches
from services.segmentation import dental as segmentation
from shared.imaging.contrast import standardised
from shared.models.folder import Models
from shared.records.dental import CONDITIONS, WORK_PLANES, Box, Condition, Mouth, Outlines, Radiograph
from training.dental.collection import CollectionPicture, pictures_of
from training.dental.pictures import ABSENT, Picture
from training.dental.work_labels import PLANES_OF, PONTIC

PANORAMICS = ("opg", "dentex", "dc1000")
USED = {
    "caries": ("close_look", "whole_mouth", "pattern", "molar"),
    "impacted_tooth": ("close_look", "whole_mouth", "pattern", "wisdom", "below_bite", "lying"),
    "root_fracture": ("close_look", "whole_mouth", "pattern"),
}
PATTERN_TEETH = 300  # of each class, at most


@dataclass
class ReadRadiograph:
    """One labelled radiograph's teeth, from the networks and the clustering."""

    picture: Picture
    mouth: Mouth
    outlines: Outlines
    shapes: list[ToothShape]

    def labels(self, condition: Condition) -> bool:
        """Returns whether the picture's set labels a condition, so that a tooth without a box is free of it."""
        return self.picture.unboxed[CONDITIONS.index(condition)] == ABSENT

    def boxes(self, condition: Condition) -> list[Box]:
        """Returns the labelled boxes of a condition."""
        return [box for index, box in self.picture.lesions if CONDITIONS[index] == condition]

    def matches(self, condition: Condition) -> np.ndarray:
        """Returns, as (teeth, boxes), which teeth match which labelled boxes of a condition."""
        boxes = [self.mouth.radiograph_box(shape.box) for shape in self.shapes]
        return matches(boxes, self.boxes(condition))


def read_radiograph(picture: Picture, models: Models) -> ReadRadiograph:
    """Returns a picture's teeth, as the product finds them."""
    kind = picture.kind
    grey = standardised(picture.grey(), kind)
    mouth = segmentation.run(Radiograph(grey=grey, kind=kind, source_shape=grey.shape), models)
    outlines = clustering.run(mouth)
    return ReadRadiograph(picture, mouth, outlines, tooth_shapes(outlines.teeth))


def learn_patterns(mouths: list[ReadRadiograph]) -> Patterns:
    """Returns the typical features of healthy teeth and of each condition."""
    examples = defaultdict(list)
    for read in mouths:
        affected = {condition: read.matches(condition).any(1) for condition in CONDITIONS}
        for name, teeth in (affected | {"healthy": ~np.any(list(affected.values()), axis=0)}).items():
            examples[name] += list(read.outlines.features[teeth])
    rng = np.random.default_rng(0)
    return Patterns.learn({name: rng.permutation(rows)[:PATTERN_TEETH] for name, rows in examples.items()})


def usual_boxes(pictures: list[CollectionPicture]) -> dict[int, tuple[float, ...]]:
    """Returns each tooth's median centre and size in complete dentitions, on the mouth's grid, about its middle."""
    boxes = []
    for picture in pictures:
        numbers, labels = np.unique(picture.mask("teeth"), return_inverse=True)
        if len(numbers) == 33:
            zoom = (
                segmentation.LESION_NETWORK_ZOOM
                * (32 * segmentation.STANDARD_TOOTH_AREA_PX / (labels > 0).sum()) ** 0.5
            )
            corners = zoom * np.array([shape.box for shape in tooth_shapes(labels)]).reshape(32, 2, 2)
            boxes.append(np.hstack([corners.mean(1) - corners.mean((0, 1)), corners[:, 1] - corners[:, 0]]))
            present = numbers[1:].tolist()
    return dict(zip(present, np.median(boxes, axis=0).round(1).tolist(), strict=True))


def fit_weights(evidence: np.ndarray, truth: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    """Returns the weights of a logistic regression in which no evidence counts against. The last is the bias."""

    def loss(weights: np.ndarray) -> float:
        logits = evidence @ weights[:-1] + weights[-1]
        return (np.logaddexp(0, logits) - truth * logits).sum() + 0.5 * np.square(weights[:-1]).sum()

    bounds = [(0, None) for _ in names]
    return minimize(loss, np.zeros(len(names) + 1), bounds=[*bounds, (None, None)]).x


def best_threshold(logits: np.ndarray, truth: np.ndarray, positives: int) -> tuple[float, float]:
    """Returns the logit that maximises F1, smoothed so that no single tooth decides, and the F1 there."""
    thresholds = np.arange(-4, 3, 0.05)
    taken = expit((logits - thresholds[:, None]) / 0.3)
    best = thresholds[(2 * (taken @ truth) / (taken.sum(1) + positives)).argmax()]
    return best, 2 * truth[logits >= best].sum() / ((logits >= best).sum() + positives)


def weigh(mouths: list[ReadRadiograph], condition: Condition, patterns: Patterns) -> Weighing:
    """Returns a condition's weights of evidence on panoramics, with the threshold in the bias."""
    rows, truth, missed = [], [], 0
    for read in mouths:
        if condition == "impacted_tooth" and read.mouth.mixed_dentition >= MIXED_DENTITION_FROM:
            continue  # the product does not assess it, though the sets label unerupted teeth as impacted
        if read.labels(condition):
            values = evidence_on(describe_teeth(read.mouth, read.outlines, read.shapes), patterns, {}).values[condition]
            rows.append(np.column_stack([values[name] for name in USED[condition]]))
            matched = read.matches(condition)
            truth.append(matched.any(1))
            missed += (~matched.any(0)).sum()
    evidence, truth = np.concatenate(rows), np.concatenate(truth)
    *weights, bias = fit_weights(evidence, truth, USED[condition])
    threshold, f1 = best_threshold(evidence @ weights + bias, truth, truth.sum() + missed)
    chosen = {
        name: round(float(weight), 3) for name, weight in zip(USED[condition], weights, strict=True) if weight > 0.001
    }
    print(f"{condition}: F1 {f1:.2f} on {truth.sum()} tuning teeth, with {chosen}")
    return Weighing(weights=chosen, bias=round(bias - threshold, 3))


def weigh_intraoral(mouths: list[ReadRadiograph]) -> Weighing:
    """Returns the threshold for intraoral caries, set by image since their teeth are not all boxed."""
    logits = np.array([read.mouth.condition_logits[:, 0, 1].max(initial=-9) for read in mouths])
    truth = np.array([bool(read.boxes("caries")) for read in mouths])
    threshold, f1 = best_threshold(logits, truth, truth.sum())
    print(f"intraoral caries: F1 {f1:.2f} on {truth.sum()} tuning images")
    return Weighing(weights={"close_look": 1}, bias=round(-threshold, 3))


def work_thresholds(mouths: list[ReadRadiograph]) -> dict[str, float]:
    """Returns the logit from which each plane of work counts, from panoramics whose work is all labelled."""
    rows, labelled = defaultdict(list), Counter()
    for read in mouths:
        boxes = [read.mouth.radiograph_box(shape.box) for shape in read.shapes]
        for index, plane in enumerate(WORK_PLANES[:PONTIC]):
            places = [box for label, box in read.picture.work if index in PLANES_OF.get(label, ())]
            logits = np.array([sign.logit for sign in read.mouth.work_signs if sign.plane == plane])
            matched = matches(boxes, places)
            # Neighbours' boxes overlap, so a label goes to the likeliest tooth that holds it.
            teeth, labels = linear_sum_assignment(matched * (1 + expit(logits))[:, None], maximize=True)
            rows[plane] += zip(logits, np.isin(range(len(boxes)), teeth[matched[teeth, labels]]), strict=True)
            labelled[plane] += len(places)
    thresholds = {}
    for plane, teeth in rows.items():
        threshold, f1 = best_threshold(*np.transpose(teeth), labelled[plane])
        print(f"{plane}: F1 {f1:.2f} on {labelled[plane]} tuning teeth")
        thresholds[plane] = round(threshold, 2)
    return thresholds


def fit_rules(data: Path, folder: Path) -> None:
    """Fits the rules for the networks in `folder`, and writes them there."""

    def mouths(sources: tuple[str, ...], split: str) -> list[ReadRadiograph]:
        return [
            read_radiograph(picture, Models(folder))
            for source in sources
            for picture in pictures_of(data, source, split)
        ]

    patterns, tuning = learn_patterns(mouths(("opg", "dentex"), "train")), mouths(PANORAMICS, "tune")
    weighings = {
        "panoramic": {condition: weigh(tuning, condition, patterns) for condition in CONDITIONS},
        "intraoral": {"caries": weigh_intraoral(mouths(("periapical",), "tune"))},
    }
    with_work = [read for read in tuning + mouths(("ufba", "abdi"), "tune") if read.picture.work is not None]
    rules = DentalRules(
        weighings=weighings,
        patterns=patterns,
        usual_boxes=usual_boxes(pictures_of(data, "ufba", "train")),
        work_thresholds=work_thresholds(with_work),
    )
    (folder / RULES_FILE).write_text(rules.model_dump_json() + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    fit_rules(**vars(parser.parse_args()))
