"""`readroom analyze` on small and large images, stored in the usual ways."""

import copy
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import Dataset, uid

from benchmarks.analyze import save_nifti
from benchmarks.figures import Cell, Figures, Table
from benchmarks.inputs import Inputs
from benchmarks.timing import READROOM, command
from shared.phantoms.dental import Panoramic
from tests.support.scans import another_series, encoded, save
from tests.support.storage_forms import files_of, in_syntax, zipped

THINNER = 10
MEGAPIXELS = (0.25, 1.2, 12)


def save_zip(scan: list[Dataset], path: Path) -> None:
    """Writes a DICOM series as one zip file."""
    path.write_bytes(zipped(files_of(scan)))


SCAN_FORMS = {
    "Uncompressed": (uid.ExplicitVRLittleEndian, "scan", save),
    "JPEG Lossless": (uid.JPEGLosslessSV1, "scan", save),
    "JPEG-LS": (uid.JPEGLSLossless, "scan", save),
    "JPEG 2000": (uid.JPEG2000Lossless, "scan", save),
    "RLE": (uid.RLELossless, "scan", save),
    "Zip": (uid.ExplicitVRLittleEndian, "scan.zip", save_zip),
    "NIfTI, gzipped": (uid.ExplicitVRLittleEndian, "scan.nii.gz", save_nifti),
}
RADIOGRAPH_FORMS = {
    "PNG": "PNG",
    "JPEG": "JPEG",
    "DICOM, uncompressed": uid.ExplicitVRLittleEndian,
    "DICOM, JPEG Lossless": uid.JPEGLosslessSV1,
    "DICOM, JPEG 2000": uid.JPEG2000Lossless,
}


def thin_sliced(scan: list[Dataset]) -> list[Dataset]:
    """Returns each slice several times over, at a fraction of the step. `scan` must be in order of height."""
    step = np.subtract(scan[1].ImagePositionPatient, scan[0].ImagePositionPatient) / THINNER
    slices = []
    for part in range(THINNER):
        for image in another_series(scan, SeriesInstanceUID=scan[0].SeriesInstanceUID):
            image.ImagePositionPatient = list((image.ImagePositionPatient + part * step).round(3))
            image.SliceThickness = round(float(np.linalg.norm(step)), 3)
            slices.append(image)
    return slices


def save_radiograph(image: Image.Image, form: str, path: Path) -> None:
    """Writes a picture in one of RADIOGRAPH_FORMS."""
    if isinstance(form, uid.UID):
        grey = np.asarray(image)
        path.write_bytes(encoded(in_syntax(Panoramic(grey, np.zeros_like(grey)).dataset(), form)))
    else:
        image.save(path, form, compress_level=1, quality=90)


def analyzed(path: Path) -> tuple[float, int]:
    """Returns the seconds and megabytes that `readroom analyze` takes, and empties the input's folder."""
    done = command(READROOM, "analyze", path, "--out", path.with_name("out"), "--json")
    report = json.loads(done.output)["report"]
    assert report["score"] is not None, report["summary"]
    shutil.rmtree(path.parent)
    path.parent.mkdir()
    return done.seconds, round(done.megabytes)


def scan_rows(scan: list[Dataset], folder: Path) -> list[list[Cell]]:
    """Returns a table row for each of SCAN_FORMS."""
    rows = []
    for name, (syntax, file_name, write) in SCAN_FORMS.items():
        stored = [in_syntax(image, syntax) for image in copy.deepcopy(scan)]
        cells = []
        for slices in ([stored[len(stored) // 2]], stored, thin_sliced(stored)):
            write(slices, folder / file_name)
            cells += analyzed(folder / file_name)
        rows.append([name, *cells])
    return rows


def radiograph_rows(images: list[Image.Image], folder: Path) -> list[list[Cell]]:
    """Returns a table row for each of RADIOGRAPH_FORMS."""
    rows = []
    for name, form in RADIOGRAPH_FORMS.items():
        cells = []
        for image in images:
            save_radiograph(image, form, folder / "radiograph")
            cells += analyzed(folder / "radiograph")
        rows.append([name, *cells])
    return rows


def run(inputs: Inputs) -> Figures:
    """Returns the time and memory for each size and format."""
    images = [inputs.panoramic(size) for size in MEGAPIXELS]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "input")
        save(inputs.scan, folder)
        images[0].save(folder / "radiograph.png")
        command(READROOM, "analyze", folder, "--out", Path(temporary, "out"))  # compiles
        shutil.rmtree(folder)
        folder.mkdir()
        scans, radiographs = scan_rows(inputs.scan, folder), radiograph_rows(images, folder)
    text = f"""
        `readroom analyze` runs once per format and size. The thin scan repeats each slice {THINNER} times, and the
        radiograph is resampled."""
    counts = ("1 slice", f"{len(inputs.scan)} slices", f"{THINNER * len(inputs.scan)} slices")
    scan_columns = [f"{count}, {unit}" for count in counts for unit in ("s", "MB")]
    radiograph_columns = [f"{size} MP, {unit}" for size in MEGAPIXELS for unit in ("s", "MB")]
    tables = {
        "sizes-head-ct": Table(["Head CT", *scan_columns], scans),
        "sizes-dental": Table(["Radiograph", *radiograph_columns], radiographs),
    }
    return Figures(text, tables)
