"""Measure how far the reported volumes and thicknesses are from those of reference masks.

python -m training.head_ct.measurement_errors LABELLED_FOLDER... MODEL_FOLDER

Each LABELLED_FOLDER is as for `readroom evaluate`, or holds such folders; only its scans with masks are read. They must
be of patients that the network did not train on. MODEL_FOLDER holds the network and its rules, and receives the errors.
"""

import argparse
import math
from pathlib import Path

from services.classification.bleeds.measurement_errors import (
    COVERAGE,
    FILE,
    LOG_VOLUME,
    THICKNESS,
    MeasurementErrors,
    Spread,
    volume_uncertainty,
)
from services.evaluation.head_ct import Trial, try_scan
from services.evaluation.head_ct_labels import LABELS_CSV, read_labels
from services.evaluation.head_ct_sizes import Comparison
from shared.errors import InputError
from shared.models.folder import Models
from shared.redaction import silence_image_libraries

FEWEST_PATIENTS = 4  # with fewer, even the largest error would not hold as often as stated


def fit_spread(patients: list[list[Comparison]]) -> Spread | None:
    """Returns the conformal quantile of the errors, or None for too few patients.

    A new error ranks below it with a chance of at least COVERAGE. That is exact for one measurement a patient, and
    rough for lesions, of which a patient may have several.
    """
    if len(patients) < FEWEST_PATIENTS:
        return None
    scaled = sorted(_scaled_error(one) for sizes in patients for one in sizes)
    factor = scaled[math.ceil(round(COVERAGE * (len(scaled) + 1), 6)) - 1]
    return Spread(factor=math.ceil(1000 * factor) / 1000, measurements=len(scaled), patients=len(patients))


def _scaled_error(size: Comparison) -> float:
    """Returns the factor at which the stated range would just hold the reference."""
    if size.measure == "thickness":
        return abs(size.difference)
    return abs(math.log(size.reference / size.reported)) / volume_uncertainty(size.reported, size.edge_step_hu)


def _by_patient(trials: list[Trial], measure: str) -> list[list[Comparison]]:
    """Returns each scan's sizes of one measure. A single slice has a thickness, but no volume like a scan's."""
    usable = [trial for trial in trials if measure == "thickness" or len(trial.report.slice_scores or []) > 1]
    return [sizes for trial in usable if (sizes := [size for size in trial.sizes if size.measure == measure])]


def fit_errors(labelled: list[Path], model_folder: Path) -> MeasurementErrors:
    """Measures the errors on the folders' scans that have masks, and writes them into the model folder."""
    tables = dict.fromkeys(labels.resolve() for folder in labelled for labels in sorted(folder.rglob(LABELS_CSV)))
    scans = [scan for labels in tables for scan in read_labels(labels.parent) if scan.bleeds and scan.mask]
    trials = [trial for scan in scans if (trial := try_scan(scan, Models(model_folder))).sizes]
    if not trials:
        raise InputError("No bleed with a mask was found in the labelled folders, so no error can be measured.")
    return write_errors(trials, model_folder)


def write_errors(trials: list[Trial], model_folder: Path) -> MeasurementErrors:
    """Writes the errors of these scans into the model folder, and returns them."""
    spreads = {
        LOG_VOLUME: fit_spread(_by_patient(trials, "lesion_volume")),
        THICKNESS: fit_spread(_by_patient(trials, "thickness")),
    }
    errors = MeasurementErrors(
        networks=Models(model_folder).networks({name for trial in trials for name in trial.report.models}),
        spreads={name: spread for name, spread in spreads.items() if spread},
    )
    (model_folder / FILE).write_text(errors.model_dump_json() + "\n")
    return errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path, nargs="+")
    parser.add_argument("models", type=Path)
    arguments = parser.parse_args()
    silence_image_libraries()
    print(fit_errors(arguments.labelled, arguments.models).model_dump_json(indent=1))
