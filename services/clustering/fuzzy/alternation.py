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
    """Apply `step` (memberships, then centres) until no centre moves by `tolerance`. Also counts the steps."""
    iterations, change = 0, np.inf
    while change >= tolerance and iterations < MAX_ITERATIONS:
        moved = step(centres)
        centres, change, iterations = moved, np.abs(moved - centres).max(), iterations + 1
    return centres, iterations


def share(costs: NDArray[Any], m: float) -> Floats:
    """Memberships in proportion to cost ** (-1 / (m - 1)), along the first axis."""
    costs = costs + FLOOR
    shares: Floats = costs.min(axis=0) / costs  # at most 1, so that no m overflows
    if m != 2:
        shares **= 1 / (m - 1)
    shares /= shares.sum(axis=0)
    return shares


def weighted_centres(moments: Floats, masses: Floats, old: Floats) -> Floats:
    """A cluster with no weight keeps its centre."""
    return np.asarray(np.divide(moments, masses, out=old.copy(), where=masses > 0))


def squared_distances(values: NDArray[Any], centres: Floats) -> Floats:
    return np.asarray(np.square(values - centres[:, None]))
