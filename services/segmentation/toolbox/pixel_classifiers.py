"""The Bayes and the neural pixel classifier, which learn from marked pixels and label all the others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from shared.blocks import map_blocks
from shared.imaging.features import pixel_features
from shared.imaging.histogram import level_counts
from shared.imaging.pictures import Picture

Floats = NDArray[np.float64]

HIDDEN_UNITS = 16
FUZZY_WEIGHT = 0.1
MAX_STEPS = 200
SAMPLE_PIXELS = 6000  # with the five features: the most marked pixels, and the most others, that are learnt from
_PIXELS_PER_BLOCK = 1 << 13


@dataclass(frozen=True)
class Examples:
    """The training set. One example may stand for many pixels that have the same features."""

    features: Floats  # (examples, features)
    marked: Floats  # (examples, classes): how many marked pixels of each class an example stands for
    pixels: Floats  # (examples,): how many of the picture's pixels it stands for


class Classifier(Protocol):
    """A fitted pixel classifier."""

    def scores(self, features: NDArray[Any]) -> Floats:
        """Returns log probabilities (pixels, classes), up to a constant per pixel."""


@dataclass(frozen=True)
class Bayes:
    """A Bayes classifier with one Gaussian per class."""

    means: Floats
    whiteners: Floats  # (classes, features, features)
    constants: Floats

    @classmethod
    def fit(cls, examples: Examples) -> "Bayes":
        """Returns the Gaussians and the priors of the marked pixels."""
        means, whiteners = [], []
        for weights in examples.marked.T:
            means.append(np.average(examples.features, axis=0, weights=weights))
            centred = examples.features - means[-1]
            covariance = (centred.T * weights) @ centred / weights.sum() + 1e-6 * np.eye(centred.shape[1])
            whiteners.append(np.linalg.inv(np.linalg.cholesky(covariance)).T)
        priors = examples.marked.sum(axis=0) / examples.marked.sum()
        return cls(np.array(means), np.array(whiteners), np.log(priors) + np.linalg.slogdet(whiteners)[1])

    def scores(self, features: NDArray[Any]) -> Floats:
        """Returns log probabilities (pixels, classes), up to a constant per pixel."""
        white = (features - self.means[:, None]) @ self.whiteners
        return np.asarray(self.constants - 0.5 * np.einsum("cpf,cpf->pc", white, white))


@dataclass(frozen=True)
class Network:
    """A network of three layers: standardised features, tanh units, and a softmax."""

    mean: Floats
    scale: Floats
    weights: Floats  # both layers, flat; each has a last row of biases
    steps: int

    @classmethod
    def fit(cls, examples: Examples, fuzziness_weight: float = 0) -> "Network":
        """Returns a network trained by L-BFGS from a fixed random start, so the same examples give the same one."""
        from scipy.optimize import minimize  # slow to import, and Bayes does without

        mean = np.average(examples.features, axis=0, weights=examples.pixels)
        scale = np.sqrt(np.average((examples.features - mean) ** 2, axis=0, weights=examples.pixels))
        scale[scale < 1e-9] = 1
        standard = Examples((examples.features - mean) / scale, examples.marked, examples.pixels)
        size = (len(mean) + 1) * HIDDEN_UNITS + (HIDDEN_UNITS + 1) * examples.marked.shape[1]
        start = np.random.default_rng(0).normal(0, 0.3, size)
        found = minimize(
            loss, start, (standard, fuzziness_weight), "L-BFGS-B", jac=True, options={"maxiter": MAX_STEPS}
        )
        return cls(mean, scale, found.x, found.nit)

    def scores(self, features: NDArray[Any]) -> Floats:
        """Returns the logits (pixels, classes)."""
        return _forward(self.weights, (features - self.mean) / self.scale)[1]


def _layers(weights: Floats, inputs: int) -> list[Floats]:
    first, second = np.split(weights, [(inputs + 1) * HIDDEN_UNITS])
    return [first.reshape(-1, HIDDEN_UNITS), second.reshape(HIDDEN_UNITS + 1, -1)]


def _forward(weights: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    first, second = _layers(weights, inputs.shape[1])
    hidden = np.tanh(inputs @ first[:-1] + first[-1])
    return hidden, hidden @ second[:-1] + second[-1]


def loss(weights: Floats, examples: Examples, fuzziness_weight: float) -> tuple[float, Floats]:
    """Returns the loss and its gradient by the weights.

    The loss is the cross-entropy on the marked pixels plus the weighted mean of 1 - sum(p^2) on all pixels.
    """
    hidden, scores = _forward(weights, examples.features)
    scores -= scores.max(axis=1, keepdims=True)
    log_p = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
    p = np.exp(log_p)
    targets = examples.marked / examples.marked.sum()
    purity = (p * p).sum(axis=1, keepdims=True)
    shares = fuzziness_weight * examples.pixels[:, None] / examples.pixels.sum()
    by_score = p * targets.sum(axis=1, keepdims=True) - targets - 2 * shares * p * (p - purity)
    by_hidden = by_score @ _layers(weights, examples.features.shape[1])[1][:-1].T * (1 - hidden * hidden)
    gradient = [examples.features.T @ by_hidden, by_hidden.sum(axis=0), hidden.T @ by_score, by_score.sum(axis=0)]
    value = (shares * (1 - purity)).sum() - (targets * log_p).sum()
    return float(value), np.concatenate([part.ravel() for part in gradient])


def classify(
    picture: Picture, marks: NDArray[np.uint8], fit: Callable[[Examples], Classifier], five_features: bool = False
) -> NDArray[np.uint8]:
    """Returns a label from 0 for each pixel, learnt from `marks` that number the classes from 1 with none left out.

    The only feature is the grey level, unless `five_features` is set.
    """
    classes = int(marks.max())
    if not five_features:
        size = picture.white + 1
        keys = marks.astype(np.min_scalar_type((classes + 1) * size)) * size + picture.levels
        counts = level_counts(keys)
        table = np.pad(counts, (0, (classes + 1) * size - len(counts))).reshape(classes + 1, size).T
        occupied = np.flatnonzero(table.any(axis=1))
        grey = occupied[:, None] / (picture.white / 255)
        pixels = table[occupied].astype(np.float64)
        labels = np.zeros(size, np.uint8)
        labels[occupied] = fit(Examples(grey, pixels[:, 1:], pixels.sum(axis=1))).scores(grey).argmax(axis=1)
        return np.asarray(labels[picture.levels])

    features = pixel_features(picture.grey, picture.colour).reshape(-1, marks.size).T
    classifier = fit(_sampled(features, marks.ravel(), classes))
    parts = map_blocks(
        lambda a, b: classifier.scores(features[a:b]).argmax(axis=1).astype(np.uint8), marks.size, _PIXELS_PER_BLOCK
    )
    return np.concatenate(parts).reshape(marks.shape)


def _sampled(features: NDArray[Any], marks: NDArray[np.uint8], classes: int) -> Examples:
    """Returns equally many pixels of each class, and unmarked ones, weighted by how many each stands for."""
    random = np.random.default_rng(0)
    chosen, weights = [], []
    for number in range(classes + 1):
        pixels = np.flatnonzero(marks == number)
        wanted = max(SAMPLE_PIXELS // classes, 100) if number else SAMPLE_PIXELS
        size = min(len(pixels), wanted)
        chosen.append(random.choice(pixels, size, replace=False))
        weights.append(np.full(size, len(pixels) / max(size, 1)))
    sample, weight = np.concatenate(chosen), np.concatenate(weights)
    marked = (marks[sample, None] == np.arange(1, classes + 1)) * weight[:, None]
    return Examples(features[sample].astype(np.float64), marked, weight)
