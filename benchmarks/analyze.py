"""`readroom analyze` beside BLAST-CT."""

import tempfile
from pathlib import Path

import nibabel
import numpy as np
from pydicom import Dataset

from benchmarks.figures import Figures, Table, with_unit
from benchmarks.inputs import Inputs
from benchmarks.timing import Run, command, read_afresh, typical
from tests.support.scans import save

RUNS = 7
UNTRAINED_WEIGHTS = """
import importlib.metadata, json, sys, torch
from blast_ct import assets, read_config
torch.save(read_config.get_model(json.load(open(assets.get_config_path()))).state_dict(), sys.argv[1])
print("BLAST-CT", importlib.metadata.version("blast-ct"))
"""


def save_nifti(scan: list[Dataset], path: Path) -> None:
    """Writes a DICOM series as one NIfTI file in HU."""
    slices = sorted(scan, key=lambda each: each.ImagePositionPatient[2])
    hu = np.stack([each.pixel_array.T * each.RescaleSlope + each.RescaleIntercept for each in slices], axis=-1)
    step_mm = np.median(np.diff([each.ImagePositionPatient[2] for each in slices])) if len(slices) > 1 else 5
    row_mm, column_mm = map(float, slices[0].PixelSpacing)
    nibabel.save(nibabel.Nifti1Image(hu.astype(np.int16), np.diag([-column_mm, -row_mm, step_mm, 1])), path)


def blast_ct(python: Path, scan: list[Dataset], folder: Path) -> tuple[str, Run]:
    """Runs BLAST-CT once, and returns its name and the run. Weights in its cache keep it from downloading any."""
    (folder / "saved_models").mkdir()
    name = command(python, "-c", UNTRAINED_WEIGHTS, folder / "saved_models/model_1.torch_model").output.strip()
    save_nifti(scan, folder / "scan.nii")
    files = ("--input", folder / "scan.nii", "--output", folder / "mask.nii.gz")
    return name, command(python.with_name("blast-ct"), *files, BLAST_CT_CACHE_DIR=folder)


def run(inputs: Inputs) -> Figures:
    """Returns the time and memory of `readroom analyze` and, if it is installed, of BLAST-CT."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        save(inputs.scan, folder / "scan")
        read_afresh(folder / "scan")
        ours = typical(RUNS, read_afresh, folder / "scan")
        peer, theirs = blast_ct(inputs.blast_ct, inputs.scan, folder) if inputs.blast_ct else ("BLAST-CT", None)
    peer_s = theirs.seconds if theirs else None
    peer_mb = theirs.megabytes if theirs else None
    text = f"""
        `readroom analyze` takes {with_unit(ours.seconds, "s")} and {with_unit(ours.megabytes, "MB")} (median of {RUNS})
        on {inputs.scan_name}. {peer}, once, on the same voxels: {with_unit(peer_s, "s")} and
        {with_unit(peer_mb, "MB")}. It runs one model, with untrained weights of the published shape. Memory is the
        largest process's peak, which leaves out BLAST-CT's data loader."""
    rows = [["readroom analyze", ours.seconds, ours.megabytes], [peer, peer_s, peer_mb]]
    return Figures(text, {"analyze": Table(["Command", "Seconds", "Peak memory, MB"], rows)})
