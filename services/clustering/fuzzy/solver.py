"""One solver for SSFCM, SSFC-SC, SSFC-FS and SSFC-FSAI, which differ in the weights of three goals.

The goals are fit, sum(u^m d); smoothness, sum(u^m A); and agreement with the prior, sum(|u - p|^m d). Memberships are
made block by block and never stored whole.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from services.clustering.fuzzy import kernels
from services.clustering.fuzzy.alternation import (
    TOLERANCE,
    Floats,
    alternate,
    share,
    squared_distances,
    weighted_centres,
)
from services.clustering.fuzzy.kernels import Singles, Weights
from shared.blocks import map_blocks

Result = TypeVar("Result")

FIT: Weights = (1.0, 0.0, 0.0)  # FCM
SMOOTHNESS: Weights = (0.0, 1.0, 0.0)
AGREEMENT: Weights = (0.0, 0.0, 1.0)  # SSFCM
ALL_GOALS: Weights = (1.0, 1.0, 1.0)  # SSFC-SC

_FUSED_BLOCK = 1 << 18  # pixels
_BLOCK_MEMBERSHIPS = 1 << 17
_NO_OUTPUT = np.empty((0, 0))


@dataclass(frozen=True)
class Problem:
    """The pixels to cluster, with their prior and spatial costs. All three arrays are C-contiguous float32."""

    values: Singles  # (pixels,)
    prior: Singles  # (clusters, pixels), non-negative, each pixel's sum at most 1
    spatial: Singles  # (clusters, pixels): what each cluster costs at each pixel, whatever its grey level
    m: float = 2.0

    def solve(self, weights: Weights, centres: Floats, tolerance: float = TOLERANCE) -> tuple[Floats, int]:
        """Returns the final centres, in the order of the prior's clusters, and the number of iterations."""
        return alternate(partial(self.step, weights), centres, tolerance)

    def step(self, weights: Weights, centres: Floats) -> Floats:
        """Returns the centres after one update of the memberships."""
        if self.m == 2:

            def fused(start: int, stop: int) -> Floats:
                arrays = self.values, self.prior, self.spatial
                return np.asarray(kernels.quadratic_pass(*arrays, centres, weights, start, stop, _NO_OUTPUT).sum(2))

            moments, masses = np.add.reduce(map_blocks(fused, len(self.values), _FUSED_BLOCK))
        else:
            sums = self._totals(weights, centres)
            moments, masses = weights[0] * sums[3:5] + weights[2] * sums[5:7]
        return weighted_centres(moments, masses, centres)

    def goals(self, weights: Weights, centres: Floats) -> Floats:
        """Returns the three goals, unweighted, at the memberships that are best for these weights and centres."""
        return np.asarray(self._totals(weights, centres)[:3].sum(axis=1))

    def smoothest_centres(self, centres: Floats) -> Floats:
        """Returns the centres that best fit the memberships of smoothness alone, which do not depend on them."""
        moments, masses = self._totals(SMOOTHNESS, centres)[3:5]
        return weighted_centres(moments, masses, centres)

    def memberships(self, weights: Weights, centres: Floats, start: int, stop: int) -> Floats:
        """Returns the memberships of pixels `start` to `stop`, as (clusters, stop - start)."""
        arrays = self.values, self.prior, self.spatial
        if self.m == 2:
            out = np.empty((len(centres), stop - start))
            kernels.quadratic_pass(*arrays, centres, weights, start, stop, out)
            return out
        fit, smoothness, agreement = weights
        costs = (fit + agreement) * squared_distances(self.values[start:stop], centres)
        out = share(costs + np.float64(smoothness) * self.spatial[:, start:stop], self.m)
        if weights == AGREEMENT:
            prior = self.prior[:, start:stop]
            return np.asarray(prior + np.maximum(1 - prior.sum(axis=0, dtype=np.float64), 0) * out)
        if agreement:
            kernels.power_memberships(*arrays, centres, weights, float(self.m), start, out)
        return out

    def map_memberships(
        self, function: Callable[[int, Floats], Result], weights: Weights, centres: Floats
    ) -> list[Result]:
        """Returns `function(first pixel, memberships)` for each block of pixels, in order."""
        return map_blocks(
            lambda start, stop: function(start, self.memberships(weights, centres, start, stop)),
            len(self.values),
            _BLOCK_MEMBERSHIPS // len(centres),
        )

    def _totals(self, weights: Weights, centres: Floats) -> Floats:
        of_block = partial(kernels.totals, self.values, self.prior, self.spatial, centres, float(self.m))
        return np.asarray(np.add.reduce(self.map_memberships(of_block, weights, centres)))
