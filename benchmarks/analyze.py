"""`readroom analyze` beside BLAST-CT."""

import tempfile
from pathlib import Path

import nibabel
import numpy as np
from pydicom import Dataset

from benchmarks.figures import Figures, Lead
from benchmarks.inputs import Inputs
from benchmarks.timing import READROOM, Run, command, typical
from tests.support.scans import save

RUNS = 7
UNTRAINED_WEIGHTS = """
import importlib.metadata, json, sys, torch
from blast_ct import assets, read_config
torch.save(read_config.get_model(json.load(open(assets.get_config_path()))).state_dict(), sys.argv[1])
print("BLAST-CT", importlib.metadata.version("blast-ct"))
"""


def save_nifti(scan: list[Dataset], path: Path) -> None:
    slices = sorted(scan, key=lambda each: each.ImagePositionPatient[2])
    hu = np.stack([each.pixel_array.T * each.RescaleSlope + each.RescaleIntercept for each in slices], axis=-1)
    step_mm = np.median(np.diff([each.ImagePositionPatient[2] for each in slices])) if len(slices) > 1 else 5
    row_mm, column_mm = map(float, slices[0].PixelSpacing)
    nibabel.save(nibabel.Nifti1Image(hu.astype(np.int16), np.diag([-column_mm, -row_mm, step_mm, 1])), path)


def blast_ct(python: Path, scan: list[Dataset], folder: Path) -> tuple[str, Run]:
    """Weights in its cache keep it from downloading any."""
    (folder / "saved_models").mkdir()
    name = command(python, "-c", UNTRAINED_WEIGHTS, folder / "saved_models/model_1.torch_model").output.strip()
    save_nifti(scan, folder / "scan.nii")
    files = ("--input", folder / "scan.nii", "--output", folder / "mask.nii.gz")
    return name, command(python.with_name("blast-ct"), *files, BLAST_CT_CACHE_DIR=folder)


def run(inputs: Inputs) -> Figures:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        save(inputs.scan, folder / "scan")
        analyze = (READROOM, "analyze", folder / "scan", "--out", folder / "out")
        command(*analyze)
        ours = typical(RUNS, *analyze)
        peer, theirs = blast_ct(inputs.blast_ct, inputs.scan, folder) if inputs.blast_ct else ("BLAST-CT", None)
    method = f"""
        Whole commands on {inputs.scan_name}. `readroom analyze` reads DICOM, and its figures are medians of {RUNS}
        runs. `blast-ct` runs once, with one model, on the same voxels as NIfTI. Its weights are untrained, of the shape
        of the published ones, so the arithmetic is the same and its mask means nothing. Memory is the peak resident
        size of the largest process, which leaves out BLAST-CT's data loader. To time it:"""
    setup = "python -m venv blast && blast/bin/pip install blast-ct==2.1.0"
    return Figures(
        [method, f"```\n{setup}\npython -m benchmarks analyze --blast-ct blast/bin/python\n```"],
        [
            Lead("`readroom analyze`, a head CT", ours.seconds, "s", peer, theirs and theirs.seconds, times=120),
            Lead("Its peak memory", ours.megabytes, "MB", peer, theirs and theirs.megabytes, times=8),
        ],
    )
