"""Priors: from FCM's memberships, from the features, or from a user's marks."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.clustering.fuzzy.alternation import Floats
from shared.errors import InputError
from shared.imaging.marks import Marks

SHAPE_WIDTHS = (0.1, 0.25, 0.5)


def _gudermannian(z: Any) -> Any:
    return 2 * np.arctan(np.tanh(z / 2))


def _fresnel(z: Any) -> Any:
    from scipy.special import fresnel  # slow to import, and FCM must start quickly

    return fresnel(z)[0]


# How far to trust a winning membership t, at a width s. The thesis names these; the formulas are Readroom's.
SHAPES: dict[str, Callable[[Floats, float], Any]] = {
    "gaussian": lambda t, s: np.exp(-((1 - t) ** 2) / (2 * s * s)),
    "bell": lambda t, s: 1 / (1 + ((1 - t) / s) ** 4),
    "sigmoid": lambda t, s: 1 / (1 + np.exp(-4 * (t - 0.5) / s)),
    "hyperbolic sine": lambda t, s: np.sinh(t / s) / np.sinh(1 / s),
    "gudermannian": lambda t, s: _gudermannian(t / s) / _gudermannian(1 / s),
    "fresnel": lambda t, _: _fresnel(t * np.sqrt(2)) / _fresnel(np.sqrt(2)),
    "triangle wave": lambda t, s: np.maximum(0, 1 - (1 - t) / (2 * s)),
}


def level_strengths(winning: Floats) -> Iterator[tuple[str, Floats]]:
    """Yields the name and strengths of SSFC-FSAI's twenty priors that depend on the winning membership alone."""
    for name, shape in SHAPES.items():
        if name == "fresnel":  # it has no width
            yield name, shape(winning, SHAPE_WIDTHS[0])
            continue
        for width in SHAPE_WIDTHS:
            yield f"{name} {width}", shape(winning, width)
    yield "fuzzy clustering", winning


def on_winner(winners: NDArray[Any], strengths: NDArray[Any], clusters: int) -> NDArray[Any]:
    """Returns a prior, (clusters, n), with each strength on its winning cluster and 0 elsewhere.

    The thesis puts it on every cluster, which lets a pixel's prior sum to more than 1.
    """
    prior = np.empty((clusters, len(winners)), strengths.dtype)
    for cluster, row in enumerate(prior):
        np.multiply(strengths, winners == cluster, out=row)
    return prior


def without_smallest(memberships: Floats) -> Floats:
    """Returns a copy of the memberships in which each pixel's smallest is 0."""
    prior = memberships.copy()
    prior[memberships.argmin(axis=0), np.arange(prior.shape[1])] = 0
    return prior


def marked_clusters(marks: Marks, grey: NDArray[Any], centres: Floats) -> NDArray[np.uint8]:
    """Returns the cluster of each class of marks, at index 1 and up, among rising `centres`.

    Classes go to the centres nearest their mean grey, one each. When only some clusters are marked and the marks are
    numbered from 1, the numbers say which.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and FCM must start quickly

    if marks.count > len(centres):
        raise InputError(f"the prior has {marks.count} colours, more than the {len(centres)} clusters")
    if marks.count < len(centres) and min(marks.values) >= 1 and max(marks.values) <= len(centres):
        return np.array([0, *(value - 1 for value in marks.values)], np.uint8)
    marked = marks.classes > 0
    classes = marks.classes[marked]
    means = np.bincount(classes, grey[marked])[1:] / np.bincount(classes)[1:]
    return np.array([0, *linear_sum_assignment(np.square(means[:, None] - centres))[1]], np.uint8)
