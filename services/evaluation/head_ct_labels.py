"""A labelled folder of head CTs: `labels.csv`, with a row per scan."""

import difflib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from services.classification.toolbox.spreadsheet import MISSING, read_sheet
from shared.errors import InputError, naming
from shared.imaging.nifti import open_nifti
from shared.records.head_ct import SUBTYPES

LABELS_CSV = "labels.csv"
LABEL_COLUMNS = ("file", "any", *SUBTYPES, "mask")
ANSWERS = dict.fromkeys(("1", "y", "yes", "true"), True) | dict.fromkeys(("0", "n", "no", "false"), False)


@dataclass(frozen=True)
class LabelledScan:
    """One row of `labels.csv`: a scan, whether it bleeds, of which kinds, and perhaps its mask."""

    path: Path
    bleeds: bool
    subtypes: dict[str, bool]  # those that are known
    mask: Path | None


def read_labels(folder: Path) -> list[LabelledScan]:
    """Returns the scans that a folder's labels name. Raises InputError with the line and the cause."""
    sheet = read_sheet(folder / LABELS_CSV, "file")
    header = [name.casefold() for name in sheet.header]
    with naming(sheet.path):
        _check_header(header)
    scans = []
    line_of: dict[Path, int] = {}
    for line, cells in zip(sheet.lines, sheet.rows, strict=True):
        row = {name: cell for name, cell in zip(header, cells, strict=False) if not MISSING.fullmatch(cell)}
        try:
            scan = _labelled_scan(folder, row)
            scans.append(scan)
            earlier = line_of.setdefault(scan.path, line)
            if earlier != line:
                raise InputError(f"{scan.path} is on line {earlier} too, and would count twice")
        except InputError as error:
            raise InputError(f"{sheet.path}, line {line}: {error}") from error
    return scans


def _check_header(header: list[str]) -> None:
    """Refuses a repeated or misspelt column. Other columns are ignored, so it would pass for unknown."""
    for column in LABEL_COLUMNS:
        if header.count(column) > 1:
            raise InputError(f"it has {header.count(column)} columns named {column!r}")
        others = [name for name in header if name not in LABEL_COLUMNS]
        alike = difflib.get_close_matches(column, others, cutoff=0.85)
        alike += [name for name in others if column in re.split(r"[\W_]", name)]
        if alike and column not in header:
            raise InputError(f"the column {alike[0]!r} may mean {column!r}; name it so, or remove it")


def _labelled_scan(folder: Path, row: dict[str, str]) -> LabelledScan:
    answers = {name: _answer(name, row[name]) for name in ("any", *SUBTYPES) if name in row}
    bleeds = answers.pop("any", None)
    if bleeds is None:
        raise InputError("the column 'any' must say 1 or 0")
    paths = {name: folder / row[name].replace("\\", "/") for name in ("file", "mask") if name in row}
    if "file" not in paths:
        raise InputError("the column 'file' is empty")
    for path in paths.values():
        if not path.exists():
            raise InputError(f"{path} does not exist")
    mask = paths.get("mask")
    present = [name for name, is_present in answers.items() if is_present]
    if not bleeds and present:
        raise InputError(f"'any' says 0, but {present[0]!r} says 1")
    if not bleeds and mask and (np.asarray(_open_mask(mask).dataobj) > 0).any():
        raise InputError(f"'any' says 0, but {mask} marks blood")
    return LabelledScan(paths["file"], bleeds, answers, mask)


def _answer(column: str, cell: str) -> bool:
    try:
        return ANSWERS[re.sub(r"[.,]0+$", "", cell.casefold())]
    except KeyError:
        raise InputError(f"{cell!r} in the column {column!r} is neither 1 nor 0") from None


def _open_mask(path: Path) -> Any:
    with naming(path):
        return open_nifti(path.read_bytes())


def reference_mask(path: Path, like: nibabel.Nifti1Image) -> NDArray[Any]:
    """Returns the mask at `path`, turned to the axes of the NIfTI image `like`."""
    image = _open_mask(path)
    turns = nibabel.orientations.ornt_transform(*(nibabel.io_orientation(each.affine) for each in (image, like)))
    voxels: NDArray[Any] = nibabel.apply_orientation(np.asarray(image.dataobj), turns)
    if voxels.shape != like.shape:
        raise InputError(f"{path}: its shape, {voxels.shape}, is not its scan's, {like.shape}")
    return voxels
