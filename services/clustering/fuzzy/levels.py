"""The methods whose memberships depend on the grey level alone, iterated over a histogram instead of the pixels.

`values` are grey levels, `counts` their numbers of pixels, and a prior is (clusters, levels).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.clustering.fuzzy.alternation import (
    TOLERANCE,
    Floats,
    alternate,
    share,
    squared_distances,
    weighted_centres,
)


@dataclass(frozen=True)
class Levels:
    """A histogram: the grey levels that occur, from 0 to 255, and the number of pixels of each."""

    values: Floats
    counts: NDArray[Any]

    def centres(self, weights: Floats, old: Floats) -> Floats:
        """Returns the means of the levels under `weights`, which is (clusters, levels)."""
        masses = weights * self.counts
        return weighted_centres((masses * self.values).sum(axis=1), masses.sum(axis=1), old)

    def even_centres(self, clusters: int) -> Floats:
        """Returns starting centres that are spread evenly over the range of the levels."""
        return np.asarray(self.values.min() + (np.arange(clusters) + 0.5) * np.ptp(self.values) / clusters)


@dataclass(frozen=True)
class Solution:
    """The final centres, the memberships as (clusters, levels), and the number of iterations."""

    centres: Floats
    memberships: Floats
    iterations: int


def fcm(levels: Levels, start: Floats, m: float, tolerance: float = TOLERANCE) -> Solution:
    """Returns the solution of fuzzy c-means, darkest cluster first."""

    def memberships(centres: Floats) -> Floats:
        return share(squared_distances(levels.values, centres), m)

    centres, iterations = alternate(lambda old: levels.centres(memberships(old) ** m, old), start, tolerance)
    centres = np.sort(centres)
    return Solution(centres, memberships(centres), iterations)


def ssfcm(levels: Levels, prior: Floats, start: Floats, m: float, tolerance: float = TOLERANCE) -> Solution:
    """Returns the solution of semi-supervised FCM (Endo et al., 2009).

    The membership that the prior leaves free is shared as in FCM.
    """
    free = _free_mass(prior)

    def shared(centres: Floats) -> Floats:
        return free * share(squared_distances(levels.values, centres), m)

    centres, iterations = alternate(lambda old: levels.centres(shared(old) ** m, old), start, tolerance)
    return Solution(centres, prior + shared(centres), iterations)


def esfcm(levels: Levels, prior: Floats, start: Floats, scale: float, tolerance: float = TOLERANCE) -> Solution:
    """Returns the solution of entropy-regularised SSFCM (Endo et al., 2009), with squared distances over `scale`."""
    free = _free_mass(prior)

    def memberships(centres: Floats) -> Floats:
        distances = squared_distances(levels.values, centres)
        closeness = np.exp((distances.min(axis=0) - distances) / scale)
        return np.asarray(prior + free * closeness / closeness.sum(axis=0))

    centres, iterations = alternate(lambda old: levels.centres(memberships(old), old), start, tolerance)
    return Solution(centres, memberships(centres), iterations)


def prior_variance(levels: Levels, prior: Floats) -> float:
    """Returns eSFCM's scale: the scatter round the prior's own centres, or the data's variance if that is 0."""
    mean = np.average(levels.values, weights=levels.counts)
    centres = levels.centres(prior**2, np.full(len(prior), mean))
    scatter = (prior**2 * squared_distances(levels.values, centres)).sum(axis=0)
    if scatter.max() < 1e-12:
        scatter = np.square(levels.values - mean)
    return float(np.average(scatter, weights=levels.counts)) or 1.0


def _free_mass(prior: Floats) -> Floats:
    free = 1 - prior.sum(axis=0)
    if not ((prior >= 0).all() and (free >= -1e-9).all()):
        raise ValueError("a prior must be non-negative and sum to at most 1 at each pixel")
    return np.asarray(np.maximum(free, 0))
