"""Describes the regions of a label picture, as `readroom regions` does."""

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from services.toolbox.files import load
from services.toolbox.regions import Regions, checked_labels, read_labels
from shared.errors import InputError


def describe_regions(
    labels: ArrayLike | str | os.PathLike[str],
    *,
    connectivity: Literal[4, 8] = 8,
    whole_labels: bool = False,
    background: int | None = 0,
    min_area: int = 1,
    thin: bool = False,
    chain_code: bool = False,
    scanlines: bool = False,
) -> list[dict[str, Any]]:
    """Returns a row for each region, with its label, area, perimeter, centroid, axes and radial distance, in pixels.

    `labels` is an array of shape (rows, columns), or the path of a PNG or TIFF. A region is a connected piece of one
    label or, with `whole_labels`, all of a label. `thin`, `chain_code` and `scanlines` each add a column.

    >>> [region] = describe_regions([[0, 2, 2], [0, 2, 2]], chain_code=True)
    >>> region["label"], region["area"], region["centroid_column"], region["chain_code"]
    (2, 4, 1.5, [{'start': (0, 1), 'code': '6024'}])
    """
    if connectivity not in (4, 8):
        raise InputError(f"connectivity must be 4 or 8, not {connectivity!r}")
    if isinstance(labels, str | os.PathLike):
        values = load(Path(labels), read_labels)
    else:
        values = checked_labels(np.asarray(labels))
    return Regions(values, connectivity, whole_labels, background, max(min_area, 1)).rows(thin, chain_code, scanlines)
