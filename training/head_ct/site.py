"""Adapts the shipped head CT models to a site's own labelled scans, and compares the two on patients kept apart.

The scans are laid out as for `readroom evaluate`. The same command resumes an interrupted run.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path

from services.classification.bleeds import rules as bleed_rules
from services.evaluation.head_ct import figures, try_scan
from services.evaluation.head_ct_labels import LabelledScan, read_labels
from shared.errors import DeclinedError, InputError
from shared.models.folder import Models
from shared.records.marks import ShippedExamples
from training.command_line import Run
from training.from_onnx import load_onnx, restore_batch_norms
from training.head_ct import rules
from training.head_ct.blood import BloodTask, fit_and_export
from training.head_ct.labelled_scans import read_scan, slices_of
from training.head_ct.measurement_errors import write_errors
from training.head_ct.network import NETWORKS
from training.head_ct.stored_slices import entry_of
from training.loop import Plan
from training.site import SITE_RATE, SITE_STEPS, compare, models_folder, site_command, split_cases
from training.store import Entry, build_store, digest_of

FEWEST_PATIENTS = 10  # with blood, and without


def split_patients(folder: Path) -> dict[str, list[LabelledScan]]:
    """Returns the folder's scans by split, with all of a patient's in one."""
    patients = defaultdict(list)
    for scan in read_labels(folder):
        try:
            patients[read_scan(scan)[0]].append(scan)
        except DeclinedError as error:
            print(f"Left out {scan.path}: {error}")
    bleeding = {patient for patient, scans in patients.items() if any(scan.bleeds for scan in scans)}
    normal = patients.keys() - bleeding
    if min(len(bleeding), len(normal)) < FEWEST_PATIENTS:
        raise InputError(
            f"Training needs {FEWEST_PATIENTS} patients with blood and as many without. By their Patient IDs, "
            f"{folder} has {len(bleeding)} and {len(normal)}."
        )
    return split_cases(patients, bleeding)


def _entries(scan: LabelledScan, split: str) -> list[Entry]:
    teachers = Models(threads=1) if split == "train" else None
    return [entry_of(item, is_tuning=split == "tune") for item in slices_of(scan, teachers)]


def train_networks(splits: dict[str, list[LabelledScan]], run: Run) -> None:
    """Trains both networks on from the shipped files, and exports them."""
    plan = run.plan(Plan(SITE_STEPS, batch=16, rate=SITE_RATE))
    scans = [(scan, split) for split in ("train", "tune") for scan in splits[split]]
    masks = [digest_of(scan.mask) for scan, _ in scans if scan.mask]
    versions = [Models().version_of(kind.file) for kind in NETWORKS]
    jobs = (partial(_entries, scan, split) for scan, split in scans)
    task = BloodTask(build_store(run.work, (scans, masks, versions), jobs, plan.workers))
    for kind in NETWORKS:
        print(f"Training {kind.file}")
        network = load_onnx(kind(), Models().path(kind.file))
        restore_batch_norms(network, network, task, plan.batch)
        fit_and_export(network, task, plan, run, models_folder(run))


def fit_rules(splits: dict[str, list[LabelledScan]], folder: Path) -> None:
    """Fits the rules. The tree also learns from the shipped regions: a site's own are seldom of every subtype."""
    train, tune, test = (rules.describe_scans(splits[split], Models(folder)) for split in ("train", "tune", "test"))
    examples = ShippedExamples.model_validate_json(Models().read(bleed_rules.EXAMPLES_FILE))
    rules.save(folder, train, tune, test, examples.learning)


def adapt(labelled: Path, run: Run) -> None:
    """Adapts the models, and writes their comparison with the shipped ones."""
    splits = split_patients(labelled.resolve())
    folder = models_folder(run)
    train_networks(splits, run)
    fit_rules(splits, folder)
    write_errors([try_scan(scan, Models(folder)) for scan in splits["tune"] if scan.mask], folder)
    tested = splits["test"]
    compare(run, f"{len(tested)} scans", lambda models: figures([try_scan(scan, models) for scan in tested]))


if __name__ == "__main__":
    site_command(adapt, __doc__, "python -m training.head_ct.site")
