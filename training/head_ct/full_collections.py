"""Reads RSNA's intracranial haemorrhage collection and BHSD, in the layouts in which they are published.

BHSD's scans are RSNA's, under the same patient IDs, so a patient falls into the same split in both.
"""

import csv
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from services.preprocessing.ct_slices import dicom_slices
from shared.errors import InputError, naming
from shared.imaging.nifti import open_nifti
from shared.intake.files import Intake, explain, files_at
from shared.records.head_ct import SUBTYPES
from shared.records.images import Originals
from training.head_ct.slices import NETWORK_MAX_HU, NETWORK_MIN_HU, Picture, Slice, centre_of
from training.layouts import BHSD_MASKS, RSNA_LABELS
from training.store import digest_of

RSNA_IMAGES = "stage_2_train"
LABEL_NAMES = ("any", *SUBTYPES)
BHSD_SOURCE = "bhsd-full"
BHSD_IMAGES = "images"
BHSD_SUBTYPES = ("epidural", "intraparenchymal", "intraventricular", "subarachnoid", "subdural")  # as 1 to 5
BHSD_TO_SUBTYPE = np.array([0, *(1 + SUBTYPES.index(name) for name in BHSD_SUBTYPES)], np.uint8)
BHSD_NAME = re.compile(r"(?P<patient>ID_[0-9a-f]+)_ID_[0-9a-f]+")  # the patient's ID, then the study's


def rsna_contents(root: Path) -> tuple[str, int]:
    """Returns what tells one copy of the collection from another: its labels, and its number of files."""
    with naming(root / RSNA_IMAGES), os.scandir(root / RSNA_IMAGES) as files:
        return digest_of(root / RSNA_LABELS), sum(1 for _ in files)


def rsna_files(root: Path) -> Iterator[tuple[Path, Picture]]:
    """Yields each labelled DICOM file that is present, with its labels in the order of LABEL_NAMES."""
    absent = 0
    # The table has millions of rows, six to an image. A database on disk groups them, whatever their order.
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE labels (image, label, value)")
        with naming(root / RSNA_LABELS):
            database.executemany("INSERT INTO labels VALUES (?, ?, ?)", _rsna_rows(root / RSNA_LABELS))
        query = "SELECT image, label, min(value), max(value) FROM labels GROUP BY image, label ORDER BY image"
        for image, rows in groupby(database.execute(query), itemgetter(0)):
            labels = np.full(len(LABEL_NAMES), np.nan, np.float32)
            for _, label, least, most in rows:
                if least == most:  # repeated rows that disagree leave a label unknown
                    labels[label] = least
            path = root / RSNA_IMAGES / f"{image}.dcm"
            if path.exists():
                yield path, labels
            else:
                absent += 1
    if absent:
        print(f"{absent:,} images of {RSNA_LABELS} are not in {root / RSNA_IMAGES}.", flush=True)


def _rsna_rows(table: Path) -> Iterator[tuple[str, int, int]]:
    """Yields the image, the label's index and the value of each row, such as `ID_12cadc6af_epidural,0`."""
    with table.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        rows = csv.DictReader(file, restval="")
        if not {"ID", "Label"} <= set(rows.fieldnames or ()):
            raise InputError("it needs the columns ID and Label")
        for row in rows:
            image, _, name = row["ID"].rpartition("_")
            if name not in LABEL_NAMES or row["Label"] not in ("0", "1"):
                raise InputError(f"line {rows.line_num} is not of the form ID_12cadc6af_epidural,0")
            yield image, LABEL_NAMES.index(name), int(row["Label"])


def rsna_slices(path: Path, labels: Picture) -> list[Slice]:
    """Returns the one slice of a file, decoded as the product would, which mends RSNA's wrongly signed pixels."""
    intake = Intake()
    found = [image for image, *_ in intake.images(files_at(path))]
    if not found:
        raise InputError(explain(intake.skipped))
    header = found[0]
    if not header.patient_id:
        raise InputError(f"{path}: it has no Patient ID, so its split is unknown")
    slices = dicom_slices([header], Originals(lambda _: path.read_bytes()))
    hu = _in_network_range(slices.geometry.upright(slices.hu(0)))
    return [Slice(header.patient_id, "rsna", hu, slices.geometry.upright_spacing_mm, centre_of(hu), labels, None)]


def bhsd_contents(root: Path) -> list[tuple[str, str]]:
    """Returns what tells one copy of the collection from another: its scans' names, and their masks."""
    return [(image.name, digest_of(mask)) for image, mask in bhsd_files(root)]


def bhsd_files(root: Path) -> list[tuple[Path, Path]]:
    """Returns each scan with its mask. Raises InputError if one has none."""
    pairs = [(image, root / BHSD_MASKS / image.name) for image in sorted((root / BHSD_IMAGES).glob("[!.]*.nii*"))]
    if not pairs:
        raise InputError(f"{root / BHSD_IMAGES} holds no NIfTI file")
    for image, mask in pairs:
        if not mask.is_file():
            raise InputError(f"{image} has no mask of the same name in {mask.parent}")
    return pairs


def bhsd_slices(image_path: Path, mask_path: Path) -> list[Slice]:
    """Returns a scan's slices, face up, with their masks in the order of SUBTYPES."""
    with naming(image_path):
        image = open_nifti(image_path.read_bytes())
    with naming(mask_path):
        marked = np.asarray(open_nifti(mask_path.read_bytes()).dataobj)
        if marked.shape != image.shape or marked.ndim != 3:
            raise InputError(f"its shape, {marked.shape}, is not that of a volume like its scan, {image.shape}")
        if not set(np.unique(marked)) <= set(range(len(BHSD_TO_SUBTYPE))):
            raise InputError("it holds other values than 0 to 5")
    # The mask lies on the scan's voxels. Both become (slice, row, column), with rows to the back and columns leftward.
    turns = nibabel.orientations.ornt_transform(
        nibabel.io_orientation(image.affine), nibabel.orientations.axcodes2ornt("SPL")
    )
    volume = nibabel.apply_orientation(np.asarray(image.dataobj), turns)
    masks = BHSD_TO_SUBTYPE[nibabel.apply_orientation(marked.astype(np.uint8), turns)]
    _, row_mm, column_mm = nibabel.affines.voxel_sizes(image.affine)[np.argsort(turns[:, 0])]
    named = BHSD_NAME.match(image_path.name)
    patient = named["patient"] if named else image_path.name
    slices = []
    for plane, mask in zip(volume, masks, strict=True):
        hu = _in_network_range(plane)
        labels = np.array([mask.any(), *np.isin(1 + np.arange(len(SUBTYPES)), mask)], np.float32)
        outline = mask if mask.any() else None
        slices.append(Slice(patient, BHSD_SOURCE, hu, (row_mm, column_mm), centre_of(hu), labels, outline))
    return slices


def _in_network_range(hu: NDArray[Any]) -> NDArray[np.int8]:
    return np.ascontiguousarray(np.rint(hu.clip(NETWORK_MIN_HU, NETWORK_MAX_HU)), np.int8)
