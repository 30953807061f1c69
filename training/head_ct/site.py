"""Adapt the shipped head CT models to a site's own labelled scans, and compare the two on patients kept apart.

python -m training.head_ct.site LABELLED_FOLDER OUT_FOLDER

LABELLED_FOLDER is as for `readroom evaluate`. OUT_FOLDER/models receives a folder for READROOM_MODEL_DIR.
"""

import argparse
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import torch

from services.classification.bleeds import rules as bleed_rules
from services.evaluation.head_ct import figures, try_scan
from services.evaluation.head_ct_labels import LabelledScan, read_labels
from services.evaluation.statistics import Figure
from shared.errors import DeclinedError, InputError
from shared.logs import silence_image_libraries
from shared.models.folder import Models
from shared.records.marks import ShippedExamples
from training.head_ct import rules
from training.head_ct.export import export, shipped
from training.head_ct.fitting import Plan, fit
from training.head_ct.labelled_scans import read_scan, slices_of
from training.head_ct.measurement_errors import write_errors
from training.head_ct.network import NETWORKS
from training.head_ct.splits import deal

HELD_OUT = 0.2, 0.2  # of the patients, to test and to tune
FEWEST_PATIENTS = 10  # with blood, and without
RATE = 2e-4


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
    splits = defaultdict(list)
    for patient, split in (deal(bleeding, *HELD_OUT) | deal(normal, *HELD_OUT)).items():
        splits[split] += patients[patient]
    return splits


def train_networks(splits: dict[str, list[LabelledScan]], out: Path, steps: int) -> None:
    """Trains both networks on from the shipped weights, and exports them."""
    train = [item for scan in splits["train"] for item in slices_of(scan, Models())]
    tune = [item for scan in splits["tune"] for item in slices_of(scan)]
    for name, kind in NETWORKS.items():
        print(f"Training the {name} network on {len(train)} slices")
        export(fit(shipped(name), train, tune, out / name, Plan(steps, RATE)), train, out / name)
        shutil.copy(out / name / kind.file, out / "models")


def fit_rules(splits: dict[str, list[LabelledScan]], folder: Path) -> None:
    """The tree also learns from the shipped regions: a site's own are seldom of every subtype."""
    train, tune, test = (rules.describe_scans(splits[split], Models(folder)) for split in ("train", "tune", "test"))
    examples = ShippedExamples.model_validate_json(Models().read(bleed_rules.EXAMPLES_FILE))
    rules.save(folder, train, tune, test, examples.learning)


def _cell(figure: Figure | None) -> str:
    if figure is None:
        return ""
    return f"{figure.value:.3f}" + ("" if figure.low is None else f" ({figure.low:.3f} to {figure.high:.3f})")


def adapt(labelled: Path, out: Path, steps: int) -> None:
    """Adapts the models, and writes their comparison with the shipped ones."""
    splits, folder = split_patients(labelled), out / "models"
    folder.mkdir(parents=True, exist_ok=True)
    train_networks(splits, out, steps)
    fit_rules(splits, folder)
    write_errors([try_scan(scan, Models(folder)) for scan in splits["tune"] if scan.mask], folder)
    before, after = (
        {figure.name: figure for figure in figures([try_scan(scan, models) for scan in splits["test"]])}
        for models in (Models(), Models(folder))
    )
    rows = [f"| {name} | {_cell(before.get(name))} | {_cell(after.get(name))} |" for name in before | after]
    table = "\n".join([f"| On {len(splits['test'])} scans kept apart | Shipped | Adapted |", "|---|---|---|", *rows])
    (out / "comparison.md").write_text(table + "\n")
    print(f"{table}\nIf the adapted models do better, set READROOM_MODEL_DIR to {folder.resolve()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=1000, help="for each network")
    silence_image_libraries()
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    try:
        adapt(**vars(parser.parse_args()))
    except InputError as error:
        sys.exit(str(error))
