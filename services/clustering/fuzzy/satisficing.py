"""SSFC-FS weighs the three goals by how far each is from its best, and keeps a compromise that is good enough."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from services.clustering.fuzzy.alternation import TOLERANCE, Floats
from services.clustering.fuzzy.kernels import Weights
from services.clustering.fuzzy.solver import AGREEMENT, FIT, SMOOTHNESS, Problem

THETA = 0.5
# Tenths within the ranges that the thesis suggests: 0.1-0.4, 0.3-0.7 and 0-0.2.
GRID: tuple[Weights, ...] = tuple(
    (first / 10, (10 - first - third) / 10, third / 10)
    for first in range(1, 5)
    for third in range(3)
    if 3 <= 10 - first - third <= 7
)


@dataclass(frozen=True)
class Preferences:
    """The weightings of the goals to try, and what makes a compromise acceptable and best."""

    importances: Sequence[Weights] = GRID  # each sums to 1
    limits: Weights = (np.inf, np.inf, np.inf)  # on the goals
    theta: float = THETA  # on the shortfalls
    by_ifv: bool = False  # else by the least worst shortfall


@dataclass(frozen=True)
class Payoff:
    """Each goal's least and greatest value over the three solutions that serve one goal alone."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, problem: Problem, fcm: Floats, smoothest: Floats, ssfcm: Floats) -> "Payoff":
        """Returns the payoff table's extremes, from the centres of the three single-goal solutions."""
        table = [problem.goals(FIT, fcm), problem.goals(SMOOTHNESS, smoothest), problem.goals(AGREEMENT, ssfcm)]
        return cls(np.min(table, axis=0), np.max(table, axis=0))

    def weights(self, importance: Weights) -> Weights:
        """Returns the solver's weights: each goal's importance divided by its range."""
        fit, smoothness, agreement = self._per_range(np.array(importance)).tolist()
        return (fit, smoothness, agreement) if fit or smoothness or agreement else FIT

    def shortfalls(self, goals: Floats) -> Floats:
        """Returns how far each goal is from its best, from 0 at its best to 1 at its worst."""
        return self._per_range(goals - self.low)

    def _per_range(self, amounts: Floats) -> Floats:
        ranges = self.high - self.low
        return np.asarray(np.divide(amounts, ranges, out=np.zeros(3), where=ranges > 1e-12 * self.high + 1e-30))


@dataclass(frozen=True)
class Compromise:
    """The solution for one weighting of the goals, and how well it meets each of them."""

    importance: Weights
    weights: Weights
    centres: Floats
    iterations: int
    goals: Floats
    shortfalls: Floats
    acceptable: bool


def compromises(
    problem: Problem, payoff: Payoff, start: Floats, preferences: Preferences, tolerance: float = TOLERANCE
) -> list[Compromise]:
    """Returns the solution for each of the preferences' weightings."""
    found = []
    for importance in preferences.importances:
        weights = payoff.weights(importance)
        centres, iterations = problem.solve(weights, start, tolerance)
        goals = problem.goals(weights, centres)
        shortfalls = payoff.shortfalls(goals)
        # The thesis tests the least shortfall, and goals above their limits; both suit a maximisation.
        acceptable = bool(shortfalls.max() <= preferences.theta and (goals <= preferences.limits).all())
        found.append(Compromise(importance, weights, centres, iterations, goals, shortfalls, acceptable))
    return found


def best(found: list[Compromise], preferences: Preferences, ifv: Callable[[Weights, Floats], float]) -> Compromise:
    """Returns the best of the acceptable compromises, or of all if none is acceptable."""
    choice = [one for one in found if one.acceptable] or found
    if preferences.by_ifv:
        return max(choice, key=lambda one: ifv(one.weights, one.centres))
    return min(choice, key=lambda one: float(one.shortfalls.max()))
