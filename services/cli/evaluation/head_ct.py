"""How well head CTs are read, by scan, by slice and by voxel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from services.cli.analysis.reading import read, readings_of
from services.cli.evaluation.head_ct_labels import LabelledScan, reference_mask
from services.cli.evaluation.statistics import Figure, auc, mean, resampled, share
from shared.errors import InputError
from shared.imaging.nifti import open_nifti
from shared.models.folder import Models
from shared.records.head_ct import SUBTYPES
from shared.records.report import Report

VOLUME_BANDS_ML = ((0, 1), (1, 10), (10, np.inf))


@dataclass(frozen=True)
class Trial:
    scan: LabelledScan
    report: Report
    slice_truth: NDArray[np.bool_] | None = None
    dice: float | None = None
    true_ml: float | None = None


def try_scan(scan: LabelledScan, models: Models) -> Trial:
    readings = list(readings_of([str(scan.path)]))
    if len(readings) > 1:
        raise InputError(f"{scan.path} holds {len(readings)} cases; give each its own row")
    result = read(readings[0], models)
    slices = len(result.report.slice_scores or [])
    if not slices:
        return Trial(scan, result.report, dice=0.0 if scan.mask and scan.bleeds else None)
    if not scan.bleeds or not scan.mask:
        return Trial(scan, result.report, np.full(slices, scan.bleeds) if slices == 1 or not scan.bleeds else None)
    image = open_nifti(result.files["mask.nii.gz"])
    found, true = np.asarray(image.dataobj) > 0, reference_mask(scan.mask, image) > 0
    if not true.any():
        raise InputError(f"{scan.mask} is empty, though its scan is labelled as bleeding")
    dice = 2 * np.count_nonzero(found & true) / (np.count_nonzero(found) + np.count_nonzero(true))
    true_ml = np.count_nonzero(true) * abs(np.linalg.det(image.affine)) / 1000
    return Trial(scan, result.report, np.asarray(true.any((0, 1))), dice, float(true_ml))


def figures(trials: list[Trial]) -> list[Figure]:
    """A scan that was not analysed counts against the product: as a miss, with a score and a Dice of 0."""
    bleeding, normal = ([trial for trial in trials if trial.scan.bleeds == bleeds] for bleeds in (True, False))
    outlined = [trial for trial in bleeding if trial.true_ml is not None]
    found = [
        *resampled("Scan AUC", trials, _scan_auc),
        *resampled("Slice AUC", [trial for trial in trials if trial.slice_truth is not None], _slice_auc),
        *share("Sensitivity (suspected)", _have(bleeding, "suspected")),
        *share("Specificity (not suspected)", [not hit for hit in _have(normal, "suspected")]),
        *share("Normal scans with nothing_detected", _have(normal, "nothing_detected")),
        *share("Inconclusive", _have(trials, "inconclusive")),
        *share("Not analysed", _have(trials, "not_analysed")),
        *mean("Dice per bleeding scan", [trial.dice for trial in bleeding if trial.dice is not None]),
        *mean("Volume error, mL", [abs(t.report.details["total_volume_ml"] - t.true_ml) for t in outlined]),
    ]
    for name in SUBTYPES:
        known = [trial for trial in trials if name in trial.scan.subtypes]
        found += resampled(f"AUC, {name}", known, partial(_subtype_auc, name))
        found += share(f"Sensitivity, {name}", _have([t for t in known if t.scan.subtypes[name]], "suspected"))
    for low, high in VOLUME_BANDS_ML:
        band = [trial for trial in outlined if low <= (trial.true_ml or 0) < high]
        size = f"{low} to {high} mL" if high < np.inf else f"{low} mL or more"
        found += share(f"Sensitivity, {size}", _have(band, "suspected"))
    return found


def _have(trials: list[Trial], outcome: str) -> list[bool]:
    return [trial.report.outcome == outcome for trial in trials]


def _scan_auc(trials: Sequence[Trial]) -> float:
    return auc([trial.scan.bleeds for trial in trials], [trial.report.score or 0 for trial in trials])


def _slice_auc(trials: Sequence[Trial]) -> float:
    truth = np.concatenate([trial.slice_truth for trial in trials if trial.slice_truth is not None])
    return auc(truth, [score for trial in trials for score in trial.report.slice_scores or []])


def _subtype_auc(name: str, trials: Sequence[Trial]) -> float:
    return auc([t.scan.subtypes[name] for t in trials], [t.report.condition_scores.get(name, 0) for t in trials])
