"""The loop and the two formulas that every method of the family shares."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

TOLERANCE = 0.005  # in grey levels of 0 to 255
MAX_ITERATIONS = 150
FLOOR = 1e-200  # stands in for a cost of 0, so that the clusters which cost nothing share a pixel equally


def alternate(step: Callable[[Floats], Floats], centres: Floats, tolerance: float) -> tuple[Floats, int]:
    """Applies `step` until no centre moves by `tolerance`, and returns the centres and the number of steps."""
    iterations = 0
    change = np.inf
    while change >= tolerance and iterations < MAX_ITERATIONS:
        moved = step(centres)
        change = np.abs(moved - centres).max()
        centres = moved
        iterations += 1
    return centres, iterations


def share(costs: NDArray[Any], m: float) -> Floats:
    """Returns memberships in proportion to cost ** (-1 / (m - 1)), which sum to 1 along the first axis."""
    costs = costs + FLOOR
    shares: Floats = costs.min(axis=0) / costs  # at most 1, so that no m overflows
    if m != 2:
        shares **= 1 / (m - 1)
    shares /= shares.sum(axis=0)
    return shares


def weighted_centres(moments: Floats, masses: Floats, old: Floats) -> Floats:
    """Returns each cluster's moment divided by its mass. A cluster with no mass keeps its old centre."""
    return np.asarray(np.divide(moments, masses, out=old.copy(), where=masses > 0))


def squared_distances(values: NDArray[Any], centres: Floats) -> Floats:
    """Returns the squared distance of each value from each centre, as (clusters, values)."""
    return np.asarray(np.square(values - centres[:, None]))
