"""Matching a segment against labelled patterns, which affinity propagation reduces to a few exemplars per class.

Affinity propagation: Frey and Dueck, Science 2007;315:972.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from shared.records.base import Record

DAMPING = 0.5
ITERATIONS = 200


def exemplars(points: NDArray[np.floating]) -> NDArray[np.intp]:
    """Returns the indices of the rows that represent the others, or of the medoid if no exemplar emerges."""
    count = len(points)
    if count == 1:
        return np.zeros(1, np.intp)
    squared = cdist(points, points, "sqeuclidean")
    similarity = -squared
    rows = np.arange(count)
    similarity[rows, rows] = np.median(similarity[~np.eye(count, dtype=bool)])
    responsibility, availability = np.zeros((2, count, count))
    for _ in range(ITERATIONS):
        evidence = availability + similarity
        runner_up, best = np.partition(evidence, -2)[:, -2:].T
        update = similarity - best[:, None]
        best_column = evidence.argmax(1)
        update[rows, best_column] = similarity[rows, best_column] - runner_up
        responsibility += (1 - DAMPING) * (update - responsibility)
        support = np.maximum(responsibility, 0)
        support[rows, rows] = 0
        update = np.minimum(0, responsibility.diagonal() + support.sum(0) - support)
        update[rows, rows] = support.sum(0)
        availability += (1 - DAMPING) * (update - availability)
    found = np.flatnonzero(responsibility.diagonal() + availability.diagonal() > 0)
    return found if len(found) else squared.sum(1).argmin(keepdims=True)


class Patterns(Record):
    """Each class's exemplars, with the mean and standard deviation that standardised them."""

    mean: list[float]
    deviation: list[float]
    exemplars: dict[str, list[list[float]]]  # standardised, per class

    @classmethod
    def learn(cls, examples: dict[str, NDArray[np.floating]]) -> Self:
        """Returns the patterns of each class's examples, which are arrays of shape (segments, descriptors)."""
        everything = np.concatenate(list(examples.values()))
        mean, deviation = everything.mean(0), everything.std(0)
        deviation[deviation == 0] = 1
        standard = {name: (points - mean) / deviation for name, points in examples.items()}
        chosen = {name: points[exemplars(points)].round(4).tolist() for name, points in standard.items()}
        return cls(mean=mean.tolist(), deviation=deviation.tolist(), exemplars=chosen)

    def degrees(self, descriptors: NDArray[np.floating]) -> dict[str, NDArray[np.float64]]:
        """Returns each segment's fuzzy degree (m = 2) in each class, by its distance to the nearest exemplar."""
        standard = (descriptors - self.mean) / self.deviation
        squared = np.array([cdist(standard, points, "sqeuclidean").min(1) for points in self.exemplars.values()])
        nearness = 1 / np.maximum(squared, 1e-12)
        return dict(zip(self.exemplars, nearness / nearness.sum(0), strict=True))
