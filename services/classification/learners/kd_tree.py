"""The KD-Tree classifier, single or as a forest.

Despite its name it is an oblique decision tree and no nearest-neighbour index: a prediction costs one dot
product per level, however many cases are stored.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from services.classification.learners.information_gain import Floats
from services.classification.learners.kd_training import Indices, KDTreeSettings, Trainer
from services.classification.learners.rules import Label
from shared.errors import InputError
from shared.records.base import Record

MAX_FEATURES = 4096
MAX_LEAVES = 100_000
_WEIGHTS_PER_PASS = 1 << 16  # few enough to stay in the processor's cache


class Forest(Record):
    """A fitted classifier, as data. Nodes are numbered level by level, the leaves last."""

    recipe: KDTreeSettings
    seed: int
    classes: list[Label]
    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    """(trees, inner nodes, features + 1), on standardised features and a constant 1."""
    cuts: np.ndarray
    """(trees, inner nodes, branches - 1). A case takes branch b when b of the cuts lie below its score."""
    counts: np.ndarray
    """(trees, nodes, classes): the training cases that reach each node."""
    case_vectors: np.ndarray
    """(cases, features), standardised."""
    case_classes: np.ndarray
    case_leaves: np.ndarray
    """(cases, trees): the leaf that each training case reaches."""


@dataclass(frozen=True)
class SimilarCase:
    """A training case that shares a leaf with the case in question."""

    index: int
    """Its row in the training data."""
    label: Label
    distance: float
    """Root mean square difference of the features, in training standard deviations."""


class KDTree:
    """A KD-Tree classifier. `estimators.KDTree` wraps it for scikit-learn.

    With several `trees`, each learns from its own bootstrap sample and their leaves' class shares are averaged.
    """

    forest_: Forest
    classes_: NDArray[Any]

    def __init__(self, trees: int = 1, recipe: KDTreeSettings | None = None, seed: int = 0) -> None:
        self.trees = trees
        self.recipe = recipe or KDTreeSettings()
        self.seed = seed

    def fit(self, rows: ArrayLike, labels: ArrayLike) -> Self:
        """Trains the trees on rows of shape (cases, features), and returns the classifier."""
        table = np.asarray(rows, np.float64)
        names, classes = np.unique(labels, return_inverse=True)
        if table.ndim != 2 or not 0 < len(classes) == len(table):
            raise ValueError(f"Rows of shape {table.shape} and {len(classes)} labels: need one label per row")
        levels = self.recipe.levels(len(names))
        self._check_size(table.shape[1], levels)
        mean = table.mean(axis=0)
        scale = np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1)
        vectors = _standardise(table, mean, scale)
        weights, cuts = self._train(vectors, classes, levels)
        leaves = _descend(vectors, weights, cuts)
        counts = np.zeros((self.trees, cuts.shape[1] * self.recipe.branches + 1, len(names)), np.int32)
        for level in range(levels + 1):
            np.add.at(counts, (np.arange(self.trees), self._ancestors(leaves, level), classes[:, None]), 1)
        return self._set_forest(
            Forest(
                recipe=self.recipe,
                seed=self.seed,
                classes=names.tolist(),
                mean=mean,
                scale=scale,
                weights=weights,
                cuts=cuts,
                counts=counts,
                case_vectors=vectors[:, :-1].astype(np.float32),
                case_classes=classes,
                case_leaves=leaves.astype(np.int32),
            )
        )

    def predict(self, rows: ArrayLike) -> NDArray[Any]:
        """Returns the most probable class of each row."""
        labels: NDArray[Any] = self.classes_[self.predict_proba(rows).argmax(axis=1)]
        return labels

    def predict_proba(self, rows: ArrayLike) -> Floats:
        """Returns each class's share of the leaf's training cases, averaged over the trees, as (rows, classes)."""
        nodes = self._occupied_nodes(_standardise(rows, self.forest_.mean, self.forest_.scale))
        shares = np.zeros((len(nodes), len(self.classes_)))
        for counts, reached in zip(self.forest_.counts, nodes.T, strict=True):
            shares += counts[reached] / counts[reached].sum(axis=1, keepdims=True)
        return shares / self.trees

    def similar(self, row: ArrayLike, count: int = 5) -> list[SimilarCase]:
        """Returns up to `count` training cases that share a leaf with this one in some tree, the nearest first."""
        forest = self.forest_
        vector = _standardise(np.asarray(row)[None], forest.mean, forest.scale)
        (nodes,) = self._occupied_nodes(vector)
        first, last = nodes.copy(), nodes.copy()
        while (inner := first < forest.cuts.shape[1]).any():  # the leaves below a node have consecutive numbers
            first[inner] = first[inner] * self.recipe.branches + 1
            last[inner] = (last[inner] + 1) * self.recipe.branches
        members = np.flatnonzero(((forest.case_leaves >= first) & (forest.case_leaves <= last)).any(axis=1))
        distances = np.sqrt(np.square(forest.case_vectors[members] - vector[0, :-1]).mean(axis=1))
        return [
            SimilarCase(int(members[at]), forest.classes[forest.case_classes[members[at]]], float(distances[at]))
            for at in distances.argsort(kind="stable")[:count]
        ]

    def leaf_quality(self) -> float:
        """Returns the share of training cases labelled correctly, averaged over leaves. Tiny leaves inflate it."""
        counts = self.forest_.counts[:, self.forest_.cuts.shape[1] :]
        occupied = counts[counts.any(axis=2)]
        return float((occupied.max(axis=1) / occupied.sum(axis=1)).mean())

    def to_bytes(self) -> bytes:
        """Returns the fitted classifier as a zip of JSON and arrays."""
        return self.forest_.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Returns the classifier that `to_bytes` stored."""
        return cls.from_forest(Forest.from_bytes(data))

    @classmethod
    def from_forest(cls, forest: Forest) -> Self:
        """Returns the classifier that has these fitted arrays."""
        return cls(len(forest.weights), forest.recipe, forest.seed)._set_forest(forest)

    def _set_forest(self, forest: Forest) -> Self:
        self.forest_ = forest
        self.classes_ = np.array(forest.classes)
        return self

    def _check_size(self, features: int, levels: int) -> None:
        if features > MAX_FEATURES:
            raise InputError(f"A KD-Tree takes at most {MAX_FEATURES} features, not {features}")
        if self.trees * self.recipe.branches**levels > MAX_LEAVES:
            raise InputError(
                f"{self.trees} trees of depth {levels} with {self.recipe.branches} branches would have over "
                f"{MAX_LEAVES} leaves in all; lower one of the three"
            )

    def _train(self, vectors: Floats, classes: Indices, levels: int) -> tuple[Floats, Floats]:
        random = np.random.default_rng(self.seed)
        weights, cuts = [], []
        for _ in range(self.trees):
            sample = random.integers(len(classes), size=len(classes)) if self.trees > 1 else slice(None)
            trainer = Trainer(vectors[sample], classes[sample], levels, self.recipe, random)
            trainer.train()
            weights.append(trainer.weights)
            cuts.append(trainer.cuts)
        return np.stack(weights), np.stack(cuts)

    def _ancestors(self, nodes: Indices, generations: int) -> Indices:
        for _ in range(generations):
            nodes = (nodes - 1) // self.recipe.branches
        return nodes

    def _occupied_nodes(self, vectors: Floats) -> Indices:
        """Returns each case's leaf, or its nearest ancestor that a training case reached, as (cases, trees)."""
        nodes = _descend(vectors, self.forest_.weights, self.forest_.cuts)
        while (empty := ~self.forest_.counts[np.arange(self.trees), nodes].any(axis=2)).any():
            nodes[empty] = self._ancestors(nodes[empty], 1)
        return nodes


def _standardise(rows: ArrayLike, mean: Floats, scale: Floats) -> Floats:
    table = np.asarray(rows, np.float64)
    if not table.size:
        table = table.reshape(0, len(mean))
    if table.ndim != 2 or table.shape[1] != len(mean):
        raise ValueError(f"Expected rows of {len(mean)} values, not an array of shape {table.shape}")
    vectors = np.ones((len(table), len(mean) + 1))
    np.subtract(table, mean, out=vectors[:, :-1])
    vectors[:, :-1] /= scale
    if not np.isfinite(vectors).all():
        raise ValueError("Every feature must be a finite number")
    return vectors


def _descend(vectors: Floats, weights: Floats, cuts: Floats) -> Indices:
    """Returns the leaf that each case reaches, as (cases, trees). The sigmoid is monotone, so it is left out."""
    trees, inner, length = weights.shape
    tree = np.arange(trees)
    branches = cuts.shape[2] + 1
    leaves = np.zeros((len(vectors), trees), np.intp)
    step = max(1, _WEIGHTS_PER_PASS // (trees * length))
    for begin in range(0, len(vectors), step):
        block, nodes = vectors[begin : begin + step], leaves[begin : begin + step]
        while nodes[0, 0] < inner:
            scores = np.einsum("ctf,cf->ct", weights[tree, nodes], block)
            nodes[:] = nodes * branches + 1 + (cuts[tree, nodes] < scores[:, :, None]).sum(axis=2)
    return leaves
