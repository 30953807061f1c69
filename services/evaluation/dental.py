"""Measures how well dental radiographs are read, by pixel, by tooth and by image."""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.optimize import linear_sum_assignment

from services.evaluation.dental_labels import LabelledImage, tooth_numbers
from services.evaluation.statistics import Figure, auc, resampled, share
from services.pipeline.reading import read, readings_of
from shared.charting.existing_work import existing_work
from shared.errors import InputError
from shared.models.folder import Models
from shared.records.dental import ARCHES, CONDITIONS, WORDING, Box, ToothFinding
from shared.records.report import Report

Ratio = tuple[float, float]  # one image's part of a numerator and of a denominator
# The kinds of work that each figure counts. A folder has the figure if it labels the first.
WORK_FIGURES = {
    "restoration": ("filling", "crown"),
    "crown": ("crown",),
    "root filling": ("root_filling",),
    "pontic": ("pontic",),
}


@dataclass(frozen=True)
class Trial:
    """One labelled image with its report, and its part of each pooled figure, by the figure's name."""

    image: LabelledImage
    report: Report
    ratios: dict[str, Ratio] = field(default_factory=dict)


def matches(found: Sequence[Box], labelled: Sequence[Box]) -> NDArray[np.bool_]:
    """Returns, as (found, labelled), whether either of two boxes holds the other's centre."""
    first = np.reshape(found, (-1, 1, 2, 2))
    second = np.reshape(labelled, (1, -1, 2, 2))
    apart = np.abs(first.mean(2) - second.mean(2))
    return np.asarray((apart <= np.ptp(first, axis=2) / 2).all(2) | (apart <= np.ptp(second, axis=2) / 2).all(2))


def try_image(image: LabelledImage, models: Models) -> Trial:
    """Reads an image through the product and compares the result with its labels.

    An image that was not analysed counts against the product: no teeth, no findings, a score of 0.
    """
    result = read(next(readings_of([str(image.path)])), models)
    trial = Trial(image, result.report)
    mask = result.files.get("teeth.png")
    found = np.asarray(Image.open(io.BytesIO(mask))) if mask else None
    if found is not None:  # it has the size of the image, as that is shown
        image.check_boxes_lie_within(*found.shape)
    findings = [ToothFinding.of(finding) for finding in result.report.findings]
    for condition, labelled in image.boxes.items():
        matched = matches([finding.box for finding in findings if finding.label == condition], labelled)
        hits = int(matched.any(1).sum())
        missed = int((~matched.any(0)).sum())
        trial.ratios.update(_detection(WORDING[condition], hits, len(matched) - hits, missed))
    trial.ratios.update(_work(image, result.report, findings))
    if image.teeth:
        true = tooth_numbers(image.teeth)
        found = np.zeros_like(true) if found is None else found
        if found.shape != true.shape:
            raise InputError(f"{image.teeth} is not of its image's size")
        trial.ratios.update(_overlaps(found, true, findings))
    return trial


def _detection(name: str, hits: int, false: int, missed: int) -> dict[str, Ratio]:
    return {
        f"F1 per tooth, {name}": (2 * hits, 2 * hits + false + missed),
        f"Precision, {name}": (hits, hits + false),
        f"Recall, {name}": (hits, hits + missed),
    }


def _work(image: LabelledImage, report: Report, findings: list[ToothFinding]) -> dict[str, Ratio]:
    """Scores each kind of work that the folder labels. Neighbours' boxes overlap, so a label is matched only once."""
    found: dict[str, list[Box]] = defaultdict(list)
    for work in existing_work(report):
        found[work.kind].append(work.box)
    for pontic in (np.array(finding.outline) for finding in findings if finding.replaced_by == "pontic"):
        found["pontic"].append((*pontic.min(0), *pontic.max(0)))
    ratios: dict[str, Ratio] = {}
    for name, kinds in WORK_FIGURES.items():
        if kinds[0] in image.work:
            matched = matches(*([box for kind in kinds for box in of.get(kind, [])] for of in (found, image.work)))
            hits = int(matched[linear_sum_assignment(matched, maximize=True)].sum())
            ratios |= _detection(name, hits, matched.shape[0] - hits, matched.shape[1] - hits)
    return ratios


def _overlaps(found: NDArray[np.uint8], true: NDArray[np.uint8], findings: list[ToothFinding]) -> dict[str, Ratio]:
    both = np.count_nonzero(found) + np.count_nonzero(true)
    overall = 2 * np.count_nonzero(found[true > 0]) / both if both else 1
    ratios: dict[str, Ratio] = {"Dice of all teeth": (overall, 1)}
    found_areas, true_areas, shared = (
        np.bincount(part.ravel(), minlength=256) for part in (found, true, true[true == found])
    )
    if numbers := [number for number in ARCHES if true_areas[number]]:
        dice = 2 * shared[numbers] / (found_areas[numbers] + true_areas[numbers])
        ratios["Dice per numbered tooth"] = dice.sum(), len(numbers)
        absent = {number for number in ARCHES if number % 10 < 8 and not true_areas[number]}
        reported = {finding.tooth for finding in findings if finding.label == "missing_tooth"}
        ratios |= _detection(
            WORDING["missing_tooth"], len(absent & reported), len(reported - absent), len(absent - reported)
        )
    return ratios


def figures(trials: list[Trial]) -> list[Figure]:
    """Returns each folder's figures, and pooled ones where several folders of panoramics label a condition."""
    folders = defaultdict(list)
    for trial in trials:
        folders[trial.image.path.parent].append(trial)
    found, panoramics = [], []
    for folder, members in folders.items():
        prefix = f"{folder.name}: " if len(folders) > 1 else ""
        # The teeth of intraoral images are scored by image: their labels box lesions and parts of teeth.
        intraoral = sum(trial.report.details.get("kind") == "intraoral" for trial in members)
        if 2 * intraoral <= len(members):
            panoramics += members
            names = {name for trial in members for name in trial.ratios}
            for name in sorted(names, key=lambda name: name.split(", ")[::-1]):  # by condition, then by measure
                found += _pooled(prefix, name, members)
        for condition in CONDITIONS:
            rows = [
                (trial, (bool(trial.image.boxes[condition]), trial.report.condition_scores.get(condition, 0)))
                for trial in members
                if condition in trial.image.boxes
            ]
            found += resampled(f"{prefix}AUC per image, {WORDING[condition]}", _by_patient(rows), _image_auc)
        rows = [
            (trial, (bool(boxes), trial.report.details.get("work_scores", {}).get("root_filling", 0)))
            for trial in members
            if (boxes := trial.image.work.get("root_filling")) is not None
        ]
        found += resampled(f"{prefix}AUC per image, root filling", _by_patient(rows), _image_auc)
        found += share(f"{prefix}Not analysed", [trial.report.outcome == "not_analysed" for trial in members])
    for subject in (*(WORDING[condition] for condition in CONDITIONS), *WORK_FIGURES):
        for name in _detection(subject, 0, 0, 0):
            if len({trial.image.path.parent for trial in panoramics if name in trial.ratios}) > 1:
                found += _pooled("All panoramics: ", name, panoramics)
    return found


def _by_patient(rows: Sequence[tuple[Trial, Ratio]]) -> list[list[Ratio]]:
    patients = defaultdict(list)
    for trial, pair in rows:
        patients[trial.image.path.parent, trial.image.group].append(pair)
    return list(patients.values())


def _pooled(prefix: str, name: str, trials: list[Trial]) -> list[Figure]:
    def quotient(patients: Sequence[list[Ratio]]) -> float:
        numerator, denominator = np.sum([pair for pairs in patients for pair in pairs], axis=0)
        return float(numerator / denominator if denominator else np.nan)

    rows = [(trial, trial.ratios[name]) for trial in trials if name in trial.ratios]
    return resampled(prefix + name, _by_patient(rows), quotient)


def _image_auc(patients: Sequence[list[Ratio]]) -> float:
    return auc(*np.transpose([pair for pairs in patients for pair in pairs]))
