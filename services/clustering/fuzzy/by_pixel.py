"""Clusters whole pictures by SSFCM, SSFC-SC, SSFC-FS and SSFC-FSAI, in which equal greys may differ in membership."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.clustering.fuzzy import levels as solve
from services.clustering.fuzzy.alternation import Floats
from services.clustering.fuzzy.by_level import ALPHA, InitialFcm, Partition
from services.clustering.fuzzy.indices import ifv, membership_sums
from services.clustering.fuzzy.kernels import Singles, Weights
from services.clustering.fuzzy.neighbourhood import GAMMA, MAX_RADIUS, disagreement, window_radii
from services.clustering.fuzzy.priors import level_strengths, marked_clusters, on_winner
from services.clustering.fuzzy.satisficing import Compromise, Payoff, Preferences, best, compromises
from services.clustering.fuzzy.solver import AGREEMENT, ALL_GOALS, Problem
from shared.blocks import map_blocks
from shared.errors import InputError
from shared.imaging.features import feature_mean
from shared.imaging.filters import in_strips
from shared.imaging.histogram import level_counts
from shared.imaging.marks import Marks
from shared.imaging.pictures import Picture

MAX_MEMBERSHIPS = 300_000_000  # pixels x clusters; each takes 8 to 16 bytes
TRIAL_IMPORTANCE: Weights = (0.3, 0.5, 0.2)
DEFAULT_PREFERENCES = Preferences()
_BLOCK_PIXELS = 1 << 16  # pixels


def ssfcm(
    picture: Picture, clusters: int = 3, m: float = 2, alpha: float = ALPHA, marks: Marks | None = None
) -> Partition:
    """Returns the partition by semi-supervised FCM, whose prior is weighted by `alpha`."""
    terms = _SharedTerms(picture, clusters, m, alpha, marks)
    prior = terms.usual_prior()
    problem = Problem(terms.grey.ravel(), prior, np.zeros(prior.shape, np.float32), m)
    return terms.partition(problem, AGREEMENT, *problem.solve(AGREEMENT, terms.start))


def ssfc_sc(
    picture: Picture, clusters: int = 3, m: float = 2, alpha: float = ALPHA, marks: Marks | None = None
) -> Partition:
    """Returns the partition by SSFC-SC, which adds a spatial term to FCM's and SSFCM's goals."""
    terms = _SharedTerms(picture, clusters, m, alpha, marks)
    problem = terms.problem(terms.usual_prior())
    return terms.partition(problem, ALL_GOALS, *problem.solve(ALL_GOALS, terms.start))


def ssfc_fs(
    picture: Picture,
    clusters: int = 3,
    m: float = 2,
    alpha: float = ALPHA,
    marks: Marks | None = None,
    preferences: Preferences = DEFAULT_PREFERENCES,
) -> Partition:
    """Returns the partition by SSFC-FS, which weighs SSFC-SC's three goals by fuzzy satisficing."""
    terms = _SharedTerms(picture, clusters, m, alpha, marks)
    problem = terms.problem(terms.usual_prior())
    guided, _ = problem.solve(AGREEMENT, terms.start)
    return terms.satisfice(problem, Payoff.of(problem, terms.start, terms.smoothest, guided), preferences)


def ssfc_fsai(
    picture: Picture,
    clusters: int = 3,
    m: float = 2,
    alpha: float = ALPHA,
    marks: Marks | None = None,
    preferences: Preferences = DEFAULT_PREFERENCES,
) -> Partition:
    """Returns the partition by SSFC-FS with whichever of 22 priors gives the largest IFV in a trial.

    Marks replace each prior where they lie.
    """
    terms = _SharedTerms(picture, clusters, m, alpha, marks)

    def trials() -> Iterator[tuple[float, str, Problem, Payoff]]:
        for name, prior, level_prior in terms.candidate_priors():
            problem = terms.problem(prior)
            if level_prior is None:
                guided, _ = problem.solve(AGREEMENT, terms.start)
            else:
                guided = solve.ssfcm(terms.initial.levels, level_prior, terms.start, m).centres
            payoff = Payoff.of(problem, terms.start, terms.smoothest, guided)
            weights = payoff.weights(TRIAL_IMPORTANCE)
            yield terms.ifv(problem, weights, problem.solve(weights, terms.start)[0]), name, problem, payoff

    _, name, problem, payoff = max(trials(), key=lambda trial: trial[0])
    partition = terms.satisfice(problem, payoff, preferences)
    return replace(partition, details={"prior": name, **partition.details})


class _SharedTerms:
    """The terms that all solutions for one picture share. Each is computed when it is first needed."""

    def __init__(self, picture: Picture, clusters: int, m: float, alpha: float, marks: Marks | None) -> None:
        if picture.levels.size * clusters > MAX_MEMBERSHIPS:
            raise InputError(f"pixels times clusters may be at most {MAX_MEMBERSHIPS:,} with this method")
        self.picture = picture
        self.clusters = clusters
        self.m = m
        self.alpha = alpha
        self.marks = marks
        self.initial = InitialFcm.of(picture, level_counts(picture.levels), clusters, m)
        self.start = self.initial.solution.centres
        self.memberships = self.initial.solution.memberships
        self.winners = self.memberships.argmax(axis=0)
        self.winning = self.memberships.max(axis=0)
        self.grey = picture.grey
        self.marked = marked_clusters(marks, self.grey, self.start) if marks else np.zeros(1, np.uint8)

    @cached_property
    def features(self) -> Singles:
        return feature_mean(self.grey, self.picture.colour)

    @cached_property
    def spatial(self) -> Singles:
        levels = self.initial.levels
        mean = np.average(levels.values, weights=levels.counts)
        scale = np.float32(GAMMA * np.average(np.square(levels.values - mean), weights=levels.counts))

        def cost(table: Singles, level: NDArray[Any], radii: NDArray[np.uint8], features: Singles) -> Singles:
            return np.asarray(scale * disagreement(table.take(level), radii) + features)

        images = [self.picture.levels, window_radii(self.grey), self.features]
        spatial = np.empty((self.clusters, *self.grey.shape), np.float32)
        for memberships, out in zip(self.memberships, spatial, strict=True):
            in_strips(partial(cost, self.initial.table(memberships, np.float32)), images, MAX_RADIUS, out)
        return spatial.reshape(self.clusters, -1)

    @cached_property
    def smoothest(self) -> Floats:
        return self.problem(np.zeros(self.spatial.shape, np.float32)).smoothest_centres(self.start)

    def problem(self, prior: Singles) -> Problem:
        return Problem(self.grey.ravel(), prior, self.spatial, self.m)

    def usual_prior(self) -> Singles:
        """Returns the marks as the prior or, without marks, the mixed prior."""
        if self.marks:
            return self.prior(np.zeros_like(self.winning))
        return self.prior(self.winning, with_features=True)

    def prior(self, strengths: Floats, with_features: bool = False) -> Singles:
        """Returns a prior on each pixel's winning cluster.

        It is the strength of the pixel's level, or that of its features if greater. Marks override both.
        """
        levels = self.picture.levels.ravel()
        prior = np.empty((self.clusters, self.grey.size), np.float32)
        by_level = self.initial.table(strengths, np.float32)
        winner_by_level = self.initial.table(self.winners, np.uint8)
        features = self.features.ravel() if with_features else None
        highest = 1 if features is None else features.max()

        def fill(start: int, stop: int) -> None:
            level = levels[start:stop].astype(np.intp)
            winners = winner_by_level.take(level)
            strength = by_level.take(level)
            if features is not None:
                np.maximum(strength, features[start:stop] / highest, out=strength)
            if self.marks:
                classes = self.marks.classes.ravel()[start:stop]
                winners = np.where(classes, self.marked[classes], winners)
                strength = np.where(classes, 1, strength)
            prior[:, start:stop] = on_winner(winners, strength * np.float32(self.alpha), self.clusters)

        map_blocks(fill, len(levels), _BLOCK_PIXELS)
        return prior

    def candidate_priors(self) -> Iterator[tuple[str, Singles, Floats | None]]:
        """Yields each prior's name, its value by pixel, and its value by grey level if it depends on that alone."""
        for name, strengths in level_strengths(self.winning):
            level_prior = None if self.marks else on_winner(self.winners, self.alpha * strengths, self.clusters)
            yield name, self.prior(strengths), level_prior
        yield "mixed", self.prior(self.winning, with_features=True), None
        yield "spatial", self.prior(np.zeros_like(self.winning), with_features=True), None

    def ifv(self, problem: Problem, weights: Weights, centres: Floats) -> float:
        sums = problem.map_memberships(lambda _, memberships: membership_sums(memberships), weights, centres)
        return ifv(np.add.reduce(sums), self.initial.levels.values, self.initial.levels.counts, centres)

    def partition(self, problem: Problem, weights: Weights, centres: Floats, iterations: int) -> Partition:
        order = np.argsort(centres, kind="stable")

        def labelled(_: int, memberships: Floats) -> NDArray[np.uint8]:
            """Returns each pixel's strongest cluster. A loop is quicker than np.argmax across rows."""
            labels = np.zeros(memberships.shape[1], np.uint8)
            most = memberships[order[0]]
            for label, cluster in enumerate(order[1:], 1):
                np.maximum(labels, (memberships[cluster] > most).view(np.uint8) * np.uint8(label), out=labels)
                np.maximum(most, memberships[cluster], out=most)
            return labels

        def all_memberships() -> NDArray[np.float32]:
            blocks = problem.map_memberships(lambda _, block: block[order].astype(np.float32), weights, centres)
            return np.concatenate(blocks, axis=1).reshape(-1, *self.grey.shape)

        labels = np.concatenate(problem.map_memberships(labelled, weights, centres)).reshape(self.grey.shape)
        return Partition(
            labels, centres[order], iterations, partial(self.ifv, problem, weights, centres), all_memberships
        )

    def satisfice(self, problem: Problem, payoff: Payoff, preferences: Preferences) -> Partition:
        found = compromises(problem, payoff, self.start, preferences)
        chosen = best(found, preferences, partial(self.ifv, problem))
        partition = self.partition(problem, chosen.weights, chosen.centres, chosen.iterations)
        return replace(partition, details={**_summary(chosen), "tried": [_summary(one) for one in found]})


def _summary(compromise: Compromise) -> dict[str, Any]:
    return {
        "weights": list(compromise.importance),
        "goals": compromise.goals.tolist(),
        "shortfalls": compromise.shortfalls.tolist(),
        "acceptable": compromise.acceptable,
    }
