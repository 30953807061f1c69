"""Descriptors of the regions of a 2-D picture, in pixels. Points are (row, column)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from services.classification.regions.chain_codes import chain_codes
from services.classification.regions.scanlines import label_runs


@dataclass(frozen=True, slots=True)
class Shape:
    """The size, place and ellipse of one region, in pixels."""

    area: int
    perimeter: float
    """The length of the path through the centres of the outer boundary's pixels, summed over the pieces."""
    centroid: tuple[float, float]
    major_axis: float
    """The full length of the ellipse with the same second moments."""
    minor_axis: float
    """The full width of that ellipse, which is 0 for one pixel or a straight line."""
    orientation_degrees: float
    """The direction of the major axis, anticlockwise from east, from 0 up to 180."""


@dataclass(frozen=True, slots=True)
class RadialDistance:
    """How far a region lies from the middle of a set of regions."""

    pixels: float
    """The distance from a region's centroid to that of the union of all the regions."""
    normalised: float
    """The same distance, in radii of a disc with the union's area."""


def describe_shape(mask: ArrayLike) -> Shape:
    """Returns the shape of all the pixels of a mask as one region, however many pieces it has."""
    shapes = describe_shapes(np.asarray(mask, dtype=bool))
    if not shapes:
        raise ValueError("An empty mask has no shape")
    return shapes[1]


def describe_shapes(labels: NDArray[Any]) -> dict[int, Shape]:
    """Returns the shape of each non-zero value of a label array, in rising order.

    Moments are closed-form sums over runs.
    """
    runs, value_of_run = label_runs(labels)
    values, region = np.unique(value_of_run, return_inverse=True)
    rows, firsts, lasts = runs.T
    lengths = lasts - firsts + 1
    middles = (firsts + lasts) / 2
    areas = np.bincount(region, lengths)

    def mean(per_run: NDArray[Any]) -> NDArray[np.float64]:
        return np.bincount(region, lengths * per_run) / areas

    centre_rows, centre_columns = mean(rows), mean(middles)
    up, right = centre_rows[region] - rows, middles - centre_columns[region]
    vertical = mean(up**2)
    horizontal = mean(right**2 + (lengths**2 - 1) / 12)  # the second term is the variance within a run
    mixed = mean(up * right)
    # The eigenvalues of the covariance are middle + spread and middle - spread.
    middle = (horizontal + vertical) / 2
    spread = np.hypot((horizontal - vertical) / 2, mixed)
    major, minor = 4 * np.sqrt(middle + spread), 4 * np.sqrt(np.maximum(middle - spread, 0))
    # Rounded, so that an error in the last digit cannot turn 0 into 180.
    angles = np.degrees(np.arctan2(2 * mixed, horizontal - vertical) / 2).round(9) % 180
    boundaries = chain_codes(labels)
    table = np.column_stack([areas, centre_rows, centre_columns, major, minor, angles]).tolist()
    return {
        value: Shape(int(area), sum(piece.length for piece in boundaries[value]), (row, column), *ellipse)
        for value, (area, row, column, *ellipse) in zip(values.tolist(), table, strict=True)
    }


def radial_distances(shapes: Sequence[Shape]) -> list[RadialDistance]:
    """Returns how far out each of a set of disjoint regions lies."""
    if not shapes:
        return []
    areas = [shape.area for shape in shapes]
    centre = np.average([shape.centroid for shape in shapes], axis=0, weights=areas).tolist()
    union_radius = math.sqrt(sum(areas) / math.pi)
    distances = (math.dist(shape.centroid, centre) for shape in shapes)
    return [RadialDistance(distance, distance / union_radius) for distance in distances]
