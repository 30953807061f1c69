"""Lay the picture collection's splits out as folders for `readroom evaluate` and for learning the rules.

python -m training.head_ct.labelled_folders DATA/head-ct DICOM_FOLDER OUT

DICOM_FOLDER holds the same scans as DICOM series, as the collection's own converter writes them.
"""

import argparse
import csv
import os
from collections import defaultdict
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from shared.records.head_ct import SUBTYPES
from training.head_ct.splits import Scan, split_scans


def _write_mask(scan: Scan, path: Path) -> bool:
    files = [scan.file(index, ".mask.png") for index in range(len(scan.slices))]
    if not any(file.exists() for file in files):
        return False
    empty = np.zeros((512, 512), np.uint8)
    voxels = np.array([np.asarray(Image.open(file)) if file.exists() else empty for file in files]).T
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-scan.pixel_mm, -scan.pixel_mm, 5, 1])), path)
    return True


def _label(scan: Scan, name: str) -> str:
    answers = {row[name] for row in scan.slices}
    if "1" in answers:
        return "1"
    return "" if "" in answers else "0"


def write_folders(data: Path, dicom: Path, out: Path) -> None:
    """Writes a labelled folder for each split and source."""
    folders = defaultdict(list)
    for split, scans in split_scans(data).items():
        for scan in scans:
            folders[out / split / scan.source].append(scan)
    for folder, scans in folders.items():
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "labels.csv").open("w", newline="") as table:
            writer = csv.writer(table)
            writer.writerow(["file", "any", *SUBTYPES, "mask"])
            for scan in scans:
                mask = f"{scan.name}.nii.gz"
                labels = [_label(scan, name) for name in ("any", *SUBTYPES)]
                file = os.path.relpath(dicom / scan.name, folder)
                writer.writerow([file, *labels, mask if _write_mask(scan, folder / mask) else ""])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "dicom", "out"):
        parser.add_argument(name, type=Path)
    write_folders(**vars(parser.parse_args()))
