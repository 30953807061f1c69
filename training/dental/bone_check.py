"""Check bone loss on the test patients' sites: `python -m training.dental.bone_check DATA/dental`.

It prints `docs/figures/dental-bone-loss.csv`. Two readings agree if both put the loss on the same side of a third of
the root. A site that the product does not measure agrees with nothing.
"""

import argparse
import csv
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from services.classification.teeth.bone_loss import SEVERE_LOSS, measure_bone_loss
from shared.models.folder import Models
from training.dental.bone_labels import FINDINGS_SAMPLE, TEST_SAMPLES, Label, labels_of, read_panoramic

CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mirrored": np.fliplr,
    "gamma 0.6": lambda grey: np.rint(255 * (grey / 255) ** 0.6).astype(np.uint8),
    "gamma 1.6": lambda grey: np.rint(255 * (grey / 255) ** 1.6).astype(np.uint8),
}


def measured_at(labels: list[Label], path: Path, models: Models) -> list[float]:
    """Returns the product's loss at each labelled site of a picture, or NaN where it gives none."""
    read = read_panoramic(path, models)
    losses = measure_bone_loss(read.sites, read.mouth.grey, read.outlines.teeth, models)
    sites = [read.site_of(label) for label in labels]
    return [next((loss.share_of_root for loss in losses if loss.site is site), np.nan) for site in sites]


def compared(reference: Sequence[float], measured: Sequence[float]) -> dict[str, float]:
    """Returns how far the measured losses agree with those of the reference, at the sites where that has one."""
    expected, given = np.array([reference, measured])[:, ~np.isnan(reference)]
    severe, called, has_value = expected > SEVERE_LOSS, given > SEVERE_LOSS, ~np.isnan(given)
    return {
        "sites": len(expected),
        "measured": int(has_value.sum()),
        "agree": int((has_value & (severe == called)).sum()),
        "severe": int(severe.sum()),
        "severe_found": int((severe & called).sum()),
        "falsely_severe": int((~severe & called).sum()),
        "mean_difference": round(float(np.abs(given - expected)[has_value].mean()), 3),
    }


def check_findings(data: Path, models: Models) -> dict[str, float]:
    """Returns the product against the labels of the sample that was drawn from its own findings."""
    labelled, measured = [], []
    for name, labels in labels_of([FINDINGS_SAMPLE]).items():
        labelled += [label.share_of_root for label in labels]
        measured += measured_at(labels, data / f"{name}.webp", models)
    return compared(labelled, measured)


def check(data: Path, models: Models) -> dict[str, dict[str, float]]:
    """Returns the product against the labels, and against itself on each changed picture."""
    losses, samples = defaultdict(list), []
    with TemporaryDirectory() as folder:
        changed = Path(folder) / "changed.png"
        for name, labels in labels_of(TEST_SAMPLES).items():
            path = data / f"{name}.webp"
            samples += [label.sample for label in labels]
            losses["labelled"] += [label.share_of_root for label in labels]
            losses["measured"] += measured_at(labels, path, models)
            grey = np.asarray(Image.open(path).convert("L"))
            for change, apply in CHANGES.items():
                Image.fromarray(apply(grey)).save(changed, compress_level=0)
                moved = [label.mirrored(grey.shape[1]) if change == "mirrored" else label for label in labels]
                losses[change] += measured_at(moved, changed, models)
    rows = {"labels: all": compared(losses["labelled"], losses["measured"])}
    for sample in TEST_SAMPLES:
        labelled = np.where(np.array(samples) == sample, losses["labelled"], np.nan)
        rows[f"labels: {sample.replace('_', ' ')}"] = compared(labelled, losses["measured"])
    rows["labels: mostly findings"] = check_findings(data, models)
    return rows | {f"itself: {change}": compared(losses["measured"], losses[change]) for change in CHANGES}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path, help="a folder of replacement models")
    arguments = parser.parse_args()
    rows = [{"against": name, **row} for name, row in check(arguments.data, Models(arguments.models)).items()]
    table = csv.DictWriter(sys.stdout, list(rows[0]), lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
