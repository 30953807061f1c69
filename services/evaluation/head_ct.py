"""Measures how well head CTs are read, by scan, by slice and by voxel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.classification.bleeds.measurement_errors import MeasurementErrors
from services.evaluation.head_ct_labels import LabelledScan, reference_mask
from services.evaluation.head_ct_sizes import Comparison, compare_sizes, volume_ml
from services.evaluation.statistics import Figure, auc, calibration_error, mean, resampled, share
from services.pipeline.reading import read, readings_of
from services.preprocessing import head_ct as preprocessing
from shared.errors import InputError
from shared.imaging.nifti import open_nifti
from shared.models.folder import Models
from shared.printable import printable
from shared.records.head_ct import SUBTYPES
from shared.records.report import Report

VOLUME_BANDS_ML = ((0, 1), (1, 10), (10, np.inf))
MEASURE_UNITS = {"total_volume": "mL", "lesion_volume": "mL", "thickness": "mm"}
MOST_LISTED = 10


@dataclass(frozen=True)
class Trial:
    """One labelled scan with its report and, where it has a mask, their agreement."""

    scan: LabelledScan
    report: Report
    slice_truth: NDArray[np.bool_] | None = None
    dice: float | None = None
    true_ml: float | None = None
    sizes: list[Comparison] = field(default_factory=list)

    @property
    def score(self) -> float:
        """Returns the report's score, or 0 for a scan that was not read."""
        return self.report.score or 0


def try_scan(scan: LabelledScan, models: Models) -> Trial:
    """Reads a scan through the product and compares the result with its labels and mask."""
    readings = list(readings_of([str(scan.path)]))
    if len(readings) > 1:
        raise InputError(f"{scan.path} holds {len(readings)} cases; give each its own row")
    result = read(readings[0], models)
    slices = len(result.report.slice_scores or [])
    if not slices:
        return Trial(scan, result.report, dice=0.0 if scan.mask and scan.bleeds else None)
    if not scan.bleeds or not scan.mask:
        labels_every_slice = slices == 1 or not scan.bleeds
        return Trial(scan, result.report, np.full(slices, scan.bleeds) if labels_every_slice else None)
    image = open_nifti(result.files["mask.nii.gz"])
    volume = preprocessing.run(result.case.selection, readings[0].originals)
    found = volume.geometry.upright(np.asarray(image.dataobj).T)
    true = volume.geometry.upright(reference_mask(scan.mask, image).T)
    blood = true > 0
    if not blood.any():
        raise InputError(f"{scan.mask} is empty, though its scan is labelled as bleeding")
    dice = 2 * np.count_nonzero(found[blood]) / (np.count_nonzero(found) + np.count_nonzero(blood))
    errors = MeasurementErrors.of(result.report.models, models)
    sizes = compare_sizes(found, np.where(blood, np.ceil(true), 0), volume, errors)
    true_ml = volume_ml(np.nonzero(blood)[0], volume)
    return Trial(scan, result.report, np.asarray(blood.any((1, 2))), dice, true_ml, sizes)


def figures(trials: list[Trial]) -> list[Figure]:
    """Returns the figures of a set of scans.

    A scan that was not analysed counts against the product: as a miss, with a score and a Dice of 0.
    """
    bleeding = [trial for trial in trials if trial.scan.bleeds]
    normal = [trial for trial in trials if not trial.scan.bleeds]
    outlined = [trial for trial in bleeding if trial.true_ml is not None]
    missed = [trial for trial in bleeding if trial.report.outcome != "suspected"]
    alarms = [trial for trial in normal if trial.report.outcome == "suspected"]
    missed.sort(key=lambda trial: (-(trial.true_ml or 0), trial.score))
    alarms.sort(key=lambda trial: -trial.score)
    found = [
        *resampled("Scan AUC", trials, partial(_of_scores, auc)),
        *resampled("Slice AUC", [trial for trial in trials if trial.slice_truth is not None], _slice_auc),
        *_with_worst_cases(share("Sensitivity (suspected)", _has_outcome(bleeding, "suspected")), missed),
        *share("Specificity (not suspected)", [not hit for hit in _has_outcome(normal, "suspected")]),
        *_with_worst_cases(
            share("False alarms per 100 normal scans", _has_outcome(normal, "suspected"), per=100), alarms
        ),
        *share("Normal scans with nothing_detected", _has_outcome(normal, "nothing_detected")),
        *share("Inconclusive", _has_outcome(trials, "inconclusive")),
        *share("Not analysed", _has_outcome(trials, "not_analysed")),
        *mean("Brier score", [(trial.score - trial.scan.bleeds) ** 2 for trial in trials]),
        *resampled("Expected calibration error", trials, partial(_of_scores, calibration_error)),
        *mean("Dice per bleeding scan", [trial.dice for trial in bleeding if trial.dice is not None]),
        *mean("Volume error, mL", [abs(t.report.details["total_volume_ml"] - t.true_ml) for t in outlined]),
        *(figure for measure in MEASURE_UNITS for figure in _size_figures(measure, outlined)),
        *resampled("Mean subtype AUC", trials, partial(_subtype_auc, SUBTYPES)),
        *resampled("Mean subtype AUC, without epidural", trials, partial(_subtype_auc, SUBTYPES[1:])),
    ]
    for name in SUBTYPES:
        known = [trial for trial in trials if name in trial.scan.subtypes]
        present = [trial for trial in known if trial.scan.subtypes[name]]
        found += resampled(f"AUC, {name}", known, partial(_subtype_auc, [name]))
        found += share(f"Sensitivity, {name}", _has_outcome(present, "suspected"))
        found += share(f"Found and named, {name}", [name in _labels(trial) for trial in present])
    for low, high in VOLUME_BANDS_ML:
        band = [trial for trial in outlined if low <= (trial.true_ml or 0) < high]
        size = f"{low} to {high} mL" if high < np.inf else f"{low} mL or more"
        found += share(f"Sensitivity, {size}", _has_outcome(band, "suspected"))
    return found


def _size_figures(measure: str, trials: list[Trial]) -> list[Figure]:
    """Returns the errors of one measure over all lesions, with intervals from resampling patients."""
    by_trial = ([size for size in trial.sizes if size.measure == measure] for trial in trials)
    patients = [sizes for sizes in by_trial if sizes]

    def figure(name: str, value: Callable[[Comparison], float]) -> list[Figure]:
        title = f"Reported {measure.replace('_', ' ')}: {name}"

        def mean_value(drawn: Sequence[list[Comparison]]) -> float:
            return float(np.mean([value(size) for sizes in drawn for size in sizes]))

        return resampled(title, patients, mean_value)

    found = figure(f"mean error, {MEASURE_UNITS[measure]}", lambda size: abs(size.difference))
    found += figure(f"bias, {MEASURE_UNITS[measure]}", lambda size: size.difference)
    if patients and patients[0][0].stated_range is not None:
        found += figure("within its stated error", lambda size: size.is_in_range)
    return found


def _with_worst_cases(found: list[Figure], worst: list[Trial]) -> list[Figure]:
    return [replace(figure, worst=[_case(trial) for trial in worst[:MOST_LISTED]]) for figure in found]


def _case(trial: Trial) -> dict[str, Any]:
    return {
        "file": printable(str(trial.scan.path)),
        "outcome": trial.report.outcome,
        "score": trial.report.score,
        "labelled": ", ".join(name for name, present in trial.scan.subtypes.items() if present),
        "labelled_ml": trial.true_ml and round(trial.true_ml, 1),
        "reported": ", ".join(_labels(trial)),
        "reported_ml": trial.report.details.get("total_volume_ml"),
    }


def _labels(trial: Trial) -> list[str]:
    return list(dict.fromkeys(finding.label for finding in trial.report.findings))


def _has_outcome(trials: list[Trial], outcome: str) -> list[bool]:
    return [trial.report.outcome == outcome for trial in trials]


def _of_scores(measure: Callable[[list[bool], list[float]], float], trials: Sequence[Trial]) -> float:
    return measure([trial.scan.bleeds for trial in trials], [trial.score for trial in trials])


def _slice_auc(trials: Sequence[Trial]) -> float:
    truth = np.concatenate([trial.slice_truth for trial in trials if trial.slice_truth is not None])
    return auc(truth, [score for trial in trials for score in trial.report.slice_scores or []])


def _subtype_auc(names: Sequence[str], trials: Sequence[Trial]) -> float:
    """Returns the mean AUC of these subtypes, or NaN unless each is both present and absent."""
    aucs = []
    for name in names:
        known = [trial for trial in trials if name in trial.scan.subtypes]
        truth = [trial.scan.subtypes[name] for trial in known]
        aucs.append(auc(truth, [trial.report.condition_scores.get(name, 0) for trial in known]))
    return float(np.mean(aucs))
