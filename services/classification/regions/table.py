"""The regions of a label picture, and a row of descriptors for each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.measure import label

from services.classification.regions.scanlines import Runs, label_runs
from services.classification.regions.shapes import describe_shapes, radial_distances
from shared.errors import InputError

MAX_LISTED_REGIONS = 200_000
REGION_COLUMNS = (
    "region",
    "label",
    "area",
    "perimeter",
    "centroid_row",
    "centroid_column",
    "major_axis",
    "minor_axis",
    "orientation",
    "radial_distance",
    "normalised_radial_distance",
)


def find_regions(
    labels: NDArray[Any], background: int | None, directions: int | None, min_area: int
) -> NDArray[np.int32]:
    """Returns an array in which the regions are numbered from 1, with 0 for no region.

    They are each label's 4- or 8-connected pieces in raster order or, without `directions`, the labels in order.
    """
    shifted = labels.astype(np.int64) + 1
    if background is not None:
        shifted[labels == background] = 0
    regions = label(shifted, connectivity=directions // 4) if directions else shifted
    kept = np.bincount(regions.ravel()) >= min_area
    kept[0] = False
    if kept.sum() > MAX_LISTED_REGIONS:
        raise InputError(
            f"it has {kept.sum():,} regions and the limit is {MAX_LISTED_REGIONS:,}; "
            "if it is a label picture, give --min-area or --whole-labels"
        )
    numbered: NDArray[np.int32] = (kept.cumsum(dtype=np.int32) * kept)[regions]
    return numbered


def describe_regions(regions: NDArray[np.int32], labels: NDArray[Any]) -> list[dict[str, Any]]:
    """Returns one row of descriptors per region, keyed by REGION_COLUMNS."""
    shapes = describe_shapes(regions)
    label_of = np.zeros(len(shapes) + 1, labels.dtype)
    label_of[regions] = labels
    rows = []
    for (number, shape), radial in zip(shapes.items(), radial_distances(list(shapes.values())), strict=True):
        ellipse = shape.major_axis, shape.minor_axis, shape.orientation_degrees
        size = shape.area, float(shape.perimeter)
        values = number, int(label_of[number]), *size, *shape.centroid, *ellipse, radial.pixels, radial.normalised
        rows.append(dict(zip(REGION_COLUMNS, values, strict=True)))
    return rows


def runs_by_region(regions: NDArray[np.int32]) -> list[Runs]:
    """Returns each region's runs of pixels, in the order of the regions' numbers."""
    runs, numbers = label_runs(regions)
    return np.split(runs[numbers.argsort(kind="stable")], np.bincount(numbers).cumsum())[1:-1]
