"""A labelled folder of head CTs: `labels.csv`, with a row per scan."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from services.classification.toolbox.spreadsheet import read_sheet
from shared.errors import InputError
from shared.imaging.nifti import open_nifti
from shared.records.head_ct import SUBTYPES

LABELS = "labels.csv"
ANSWERS = {"1": True, "yes": True, "true": True, "0": False, "no": False, "false": False, "": None}


@dataclass(frozen=True)
class LabelledScan:
    path: Path
    bleeds: bool
    subtypes: dict[str, bool]  # those that are known
    mask: Path | None


def read_labels(folder: Path) -> list[LabelledScan]:
    sheet = read_sheet(folder / LABELS, "file")
    scans = []
    for line, cells in zip(sheet.lines, sheet.rows, strict=True):
        row, where = dict(zip(map(str.casefold, sheet.header), cells, strict=False)), f"{sheet.path}, line {line}"
        answers = {name: _answer(row.get(name, ""), f"{where}, column {name!r}") for name in ("any", *SUBTYPES)}
        if (bleeds := answers.pop("any")) is None:
            raise InputError(f"{where}: the column 'any' must say 1 or 0")
        path, mask = (folder / row[name].replace("\\", "/") if row.get(name) else None for name in ("file", "mask"))
        if path is None or not path.exists() or (mask and not mask.is_file()):
            raise InputError(f"{where}: {mask if path and path.exists() else path or 'the file'} does not exist")
        scans.append(LabelledScan(path, bleeds, {name: yes for name, yes in answers.items() if yes is not None}, mask))
    return scans


def _answer(cell: str, where: str) -> bool | None:
    try:
        return ANSWERS[cell.casefold().removesuffix(".0")]
    except KeyError:
        raise InputError(f"{where}: {cell!r} is neither 1 nor 0") from None


def reference_mask(path: Path, like: Any) -> NDArray[Any]:
    """The mask at `path`, turned to the axes of the NIfTI image `like`."""
    try:
        image = open_nifti(path.read_bytes())
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    turns = nibabel.orientations.ornt_transform(*(nibabel.io_orientation(each.affine) for each in (image, like)))
    voxels: NDArray[Any] = nibabel.apply_orientation(np.asarray(image.dataobj), turns)
    if voxels.shape != like.shape:
        raise InputError(f"{path}: its shape, {voxels.shape}, is not its scan's, {like.shape}")
    return voxels
