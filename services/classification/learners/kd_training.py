"""Training one KD-Tree: a complete tree whose inner nodes cut a weighted sum of the features into branches.

Nodes are numbered level by level: the children of node i are branches * i + 1 to branches * i + branches.
"""

from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from services.classification.learners.information_gain import Floats, best_thresholds
from shared.records.base import Record

Indices = NDArray[np.intp]
Start = Literal["discriminant", "random", "random-per-level"]
Cuts = Literal["gain", "equal"]
Gate = Literal["accuracy", "leaf-mean"]

_STEPS_PER_PROPOSAL = 100


class KDTreeSettings(Record):
    """How a KD-Tree is shaped and trained."""

    branches: int = 2
    depth: int | None = None
    """By default what it takes to give each class a leaf, and one level more; three more with two branches."""
    start: Start = "discriminant"
    """A node's first weights: Fisher's discriminant of its cases, or random, or random and shared by its level."""
    cuts: Cuts = "gain"
    """Branches part where most information is gained, or midway between the mean outputs of equal groups."""
    sweeps: int = 20
    """The most rounds of gradient training."""
    gate: Gate = "accuracy"
    """What a change must raise: the share of cases labelled rightly, or that share's mean over occupied leaves."""

    def levels(self, classes: int) -> int:
        """Returns the number of tests on the way to a leaf, in a tree for this many classes."""
        needed = next(level for level in range(classes) if self.branches**level >= classes)
        spare = 3 if self.branches == 2 else 1
        return self.depth or needed + spare


def sigmoid(score: Any) -> Any:
    """Returns the logistic function of a score."""
    return 0.5 + 0.5 * np.tanh(score / 2)  # cannot overflow


def gradient_step(weights: Floats, vectors: Floats, targets: Floats) -> Floats:
    """Returns the weights after one step, at rate 1, down the mean of (output - target)^2 / 2."""
    outputs = sigmoid(vectors @ weights)
    stepped: Floats = weights - ((outputs - targets) * outputs * (1 - outputs)) @ vectors / len(vectors)
    return stepped


def equal_groups(scores: Floats, branches: int) -> tuple[Floats, Floats]:
    """Splits the cases into equally large groups, one per branch.

    Returns each branch's position, as an output from 0 to 1, and the scores at which the nearest position changes.
    """
    if len(scores) < branches:
        positions = (np.arange(branches) + 0.5) / branches
    else:
        positions = np.array([group.mean() for group in np.array_split(np.sort(sigmoid(scores)), branches)])
    middles = (positions[:-1] + positions[1:]) / 2
    with np.errstate(divide="ignore"):
        return positions, np.log(middles / (1 - middles))


def groups_by_gain(scores: Floats, classes: Indices, branches: int) -> tuple[Floats, Floats]:
    """Returns what `equal_groups` does, but places each cut in turn where it gains most information.

    Branches that gain nothing stay empty.
    """
    mass = (classes == np.unique(classes)[:, None]).astype(np.float64)
    groups = [scores.argsort()]
    cuts = np.full(branches - 1, np.inf)

    def best_cut(group: Indices) -> tuple[float, float]:
        if len(group) < 2:
            return 0, np.inf
        (gain,), (threshold,) = best_thresholds(scores[None], group[None], mass)
        return gain * len(group), threshold

    for index in range(branches - 1):
        candidates = np.array([best_cut(group) for group in groups])
        at = int(candidates[:, 0].argmax())
        if candidates[at, 0] <= 0:
            break
        cuts[index] = candidates[at, 1]
        groups[at : at + 1] = np.split(groups[at], [np.count_nonzero(scores[groups[at]] <= cuts[index])])
    positions = np.ones(branches)
    positions[: len(groups)] = [sigmoid(scores[group]).mean() for group in groups]
    return positions, np.sort(cuts)


def discriminant(vectors: Floats, classes: Indices) -> Floats:
    """Returns Fisher's leading direction, scaled so that the scores have mean 0 and deviation 1.

    The last feature of `vectors` is the constant 1.
    """
    features = vectors[:, :-1]
    _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    means = np.stack([features[classes == index].mean(axis=0) for index in range(len(sizes))])
    residuals = features - means[classes]
    # The fewer the cases per feature, the less their scatter is trusted.
    within = (residuals.T @ residuals + features.shape[1] * np.eye(features.shape[1])) / len(features)
    between = (means - features.mean(axis=0)) * np.sqrt(sizes)[:, None]
    directions = np.linalg.solve(within, between.T)
    direction = directions @ np.linalg.eigh(between @ directions)[1][:, -1]
    scores = features @ direction
    weights: Floats = np.append(direction, -scores.mean()) / (scores.std() or 1)
    return weights


class Trainer:
    """Trains one tree. `vectors` are standardised and end in a constant 1; `classes` count from 0."""

    def __init__(
        self, vectors: Floats, classes: Indices, levels: int, settings: KDTreeSettings, random: np.random.Generator
    ) -> None:
        self._vectors = vectors
        self._classes = classes
        self._settings = settings
        level_sizes = settings.branches ** np.arange(levels)
        self._inner = int(level_sizes.sum())
        shared = settings.start == "random-per-level"
        group_sizes = level_sizes if shared else np.ones(self._inner, np.intp)
        self._groups = [range(*ends) for ends in pairwise([0, *group_sizes.cumsum()])]
        draws = random.normal(0, vectors.shape[1] ** -0.5, (len(group_sizes), vectors.shape[1]))
        self.weights = draws.repeat(group_sizes, axis=0)
        self.cuts = np.empty((self._inner, settings.branches - 1))
        self._positions = np.empty((self._inner, settings.branches))
        self._members = [np.arange(len(classes))] * (self._inner * settings.branches + 1)
        self._correct = np.zeros(len(self._members), np.intp)
        self._refit(0, settings.start == "discriminant")

    def train(self) -> None:
        """Sweeps over the nodes with gradient steps, until a sweep improves nothing or the sweeps run out."""
        for _ in range(self._settings.sweeps):
            changes = [self._propose(group) for group in self._groups]
            if not any(changes):
                break

    def _quality(self) -> float:
        if self._settings.gate == "accuracy":
            return float(self._correct[self._inner :].sum())
        sizes = np.array([len(members) for members in self._members[self._inner :]])
        return float((self._correct[self._inner :][sizes > 0] / sizes[sizes > 0]).mean())

    def _refit(self, node: int, find_direction: bool = False) -> None:
        """Places the cuts of a node and all below it, and counts the cases that their leaves label correctly."""
        members = self._members[node]
        branches = self._settings.branches
        classes = self._classes[members]
        majority = np.bincount(classes, minlength=1).max()
        if node >= self._inner:
            self._correct[node] = majority
            return
        mixed = majority < len(members)
        if find_direction and mixed:
            self.weights[node] = discriminant(self._vectors[members], classes)
        scores = self._vectors[members] @ self.weights[node]
        if self._settings.cuts == "gain" and mixed:
            self._positions[node], self.cuts[node] = groups_by_gain(scores, classes, branches)
        else:
            self._positions[node], self.cuts[node] = equal_groups(scores, branches)
        branch = self.cuts[node].searchsorted(scores)
        children = range(branches * node + 1, branches * node + branches + 1)
        for index, child in enumerate(children):
            self._members[child] = members[branch == index]
            self._refit(child, find_direction)
        self._correct[node] = self._correct[children].sum()

    def _targets(self, node: int) -> Floats:
        """Returns, for each case at a node, the position of the branch that holds most of its class."""
        branches = self._settings.branches
        children = self._members[branches * node + 1 :][:branches]
        counts = [np.bincount(self._classes[members], minlength=self._classes.max() + 1) for members in children]
        targets: Floats = self._positions[node, np.argmax(counts, axis=0)[self._classes[self._members[node]]]]
        return targets

    def _propose(self, group: range) -> bool:
        """Trains the weights that these nodes share. Keeps them, and returns True, only if the tree gets better."""
        members = np.concatenate([self._members[node] for node in group])
        if self._correct[group].sum() == len(members):
            return False
        vectors = self._vectors[members]
        targets = np.concatenate([self._targets(node) for node in group])
        weights = first_weights = self.weights[group[0]].copy()
        for _ in range(_STEPS_PER_PROPOSAL):
            weights = gradient_step(weights, vectors, targets)
        quality = self._quality()
        before = self.cuts.copy(), self._positions.copy(), self._members.copy(), self._correct.copy()
        self.weights[group] = weights
        for node in group:
            self._refit(node)
        if self._quality() > quality:
            return True
        self.weights[group] = first_weights
        self.cuts, self._positions, self._members, self._correct = before
        return False
