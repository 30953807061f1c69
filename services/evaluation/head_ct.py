"""How well head CTs are read, by scan, by slice and by voxel."""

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
MEASURES = {"total_volume": "mL", "lesion_volume": "mL", "thickness": "mm"}
MOST_LISTED = 10


@dataclass(frozen=True)
class Trial:
    scan: LabelledScan
    report: Report
    slice_truth: NDArray[np.bool_] | None = None
    dice: float | None = None
    true_ml: float | None = None
    sizes: list[Comparison] = field(default_factory=list)

    @property
    def score(self) -> float:
        return self.report.score or 0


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
    volume = preprocessing.run(result.case.selection, readings[0].originals)
    found, true = (
        volume.geometry.upright(mask.T) for mask in (np.asarray(image.dataobj), reference_mask(scan.mask, image))
    )
    if not (blood := true > 0).any():
        raise InputError(f"{scan.mask} is empty, though its scan is labelled as bleeding")
    dice = 2 * np.count_nonzero(found[blood]) / (np.count_nonzero(found) + np.count_nonzero(blood))
    errors = MeasurementErrors.of(result.report.models, models)
    sizes = compare_sizes(found, np.where(blood, np.ceil(true), 0), volume, errors)
    return Trial(
        scan, result.report, np.asarray(blood.any((1, 2))), dice, volume_ml(np.nonzero(blood)[0], volume), sizes
    )


def figures(trials: list[Trial]) -> list[Figure]:
    """A scan that was not analysed counts against the product: as a miss, with a score and a Dice of 0."""
    bleeding, normal = ([trial for trial in trials if trial.scan.bleeds == bleeds] for bleeds in (True, False))
    outlined = [trial for trial in bleeding if trial.true_ml is not None]
    missed = [trial for trial in bleeding if trial.report.outcome != "suspected"]
    alarms = [trial for trial in normal if trial.report.outcome == "suspected"]
    missed.sort(key=lambda trial: (-(trial.true_ml or 0), trial.score))
    alarms.sort(key=lambda trial: -trial.score)
    found = [
        *resampled("Scan AUC", trials, partial(_of_scores, auc)),
        *resampled("Slice AUC", [trial for trial in trials if trial.slice_truth is not None], _slice_auc),
        *_listing(share("Sensitivity (suspected)", _have(bleeding, "suspected")), missed),
        *share("Specificity (not suspected)", [not hit for hit in _have(normal, "suspected")]),
        *_listing(share("False alarms per 100 normal scans", _have(normal, "suspected"), per=100), alarms),
        *share("Normal scans with nothing_detected", _have(normal, "nothing_detected")),
        *share("Inconclusive", _have(trials, "inconclusive")),
        *share("Not analysed", _have(trials, "not_analysed")),
        *mean("Brier score", [(trial.score - trial.scan.bleeds) ** 2 for trial in trials]),
        *resampled("Expected calibration error", trials, partial(_of_scores, calibration_error)),
        *mean("Dice per bleeding scan", [trial.dice for trial in bleeding if trial.dice is not None]),
        *mean("Volume error, mL", [abs(t.report.details["total_volume_ml"] - t.true_ml) for t in outlined]),
        *(figure for measure in MEASURES for figure in _size_figures(measure, outlined)),
        *resampled("Mean subtype AUC", trials, partial(_subtype_auc, SUBTYPES)),
        *resampled("Mean subtype AUC, without epidural", trials, partial(_subtype_auc, SUBTYPES[1:])),
    ]
    for name in SUBTYPES:
        known = [trial for trial in trials if name in trial.scan.subtypes]
        present = [trial for trial in known if trial.scan.subtypes[name]]
        found += resampled(f"AUC, {name}", known, partial(_subtype_auc, [name]))
        found += share(f"Sensitivity, {name}", _have(present, "suspected"))
        found += share(f"Found and named, {name}", [name in _labels(trial) for trial in present])
    for low, high in VOLUME_BANDS_ML:
        band = [trial for trial in outlined if low <= (trial.true_ml or 0) < high]
        size = f"{low} to {high} mL" if high < np.inf else f"{low} mL or more"
        found += share(f"Sensitivity, {size}", _have(band, "suspected"))
    return found


def _size_figures(measure: str, trials: list[Trial]) -> list[Figure]:
    """Over all lesions, but resampled by patient."""
    patients = [sizes for trial in trials if (sizes := [size for size in trial.sizes if size.measure == measure])]

    def figure(name: str, value: Callable[[Comparison], float]) -> list[Figure]:
        title = f"Reported {measure.replace('_', ' ')}: {name}"
        return resampled(title, patients, lambda drawn: float(np.mean([value(one) for all_ in drawn for one in all_])))

    found = figure(f"mean error, {MEASURES[measure]}", lambda size: abs(size.difference))
    found += figure(f"bias, {MEASURES[measure]}", lambda size: size.difference)
    if patients and patients[0][0].stated_error is not None:
        found += figure("within its stated error", lambda size: abs(size.difference) <= (size.stated_error or 0))
    return found


def _listing(found: list[Figure], worst: list[Trial]) -> list[Figure]:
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


def _have(trials: list[Trial], outcome: str) -> list[bool]:
    return [trial.report.outcome == outcome for trial in trials]


def _of_scores(measure: Callable[[list[bool], list[float]], float], trials: Sequence[Trial]) -> float:
    return measure([trial.scan.bleeds for trial in trials], [trial.score for trial in trials])


def _slice_auc(trials: Sequence[Trial]) -> float:
    truth = np.concatenate([trial.slice_truth for trial in trials if trial.slice_truth is not None])
    return auc(truth, [score for trial in trials for score in trial.report.slice_scores or []])


def _subtype_auc(names: Sequence[str], trials: Sequence[Trial]) -> float:
    """The mean over these subtypes; NaN unless each is both present and absent."""
    aucs = []
    for name in names:
        known = [trial for trial in trials if name in trial.scan.subtypes]
        aucs.append(
            auc([t.scan.subtypes[name] for t in known], [t.report.condition_scores.get(name, 0) for t in known])
        )
    return float(np.mean(aucs))
