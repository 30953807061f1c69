"""Figures with 95% intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

RESAMPLES = 1000
CALIBRATION_BINS = 10
Patient = TypeVar("Patient")


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    low: float | None  # None where too few patients allow no interval
    high: float | None
    count: int  # of what it was measured on
    worst: list[dict[str, Any]] = field(default_factory=list)  # the cases that it counts against, worst first


def auc(truth: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a positive outranks a negative; NaN unless there are both."""
    positive = np.asarray(truth, bool)
    positives, negatives = positive.sum(), (~positive).sum()
    if not positives or not negatives:
        return float("nan")
    return float((stats.rankdata(scores)[positive].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def calibration_error(truth: ArrayLike, scores: ArrayLike) -> float:
    """The gap between the mean score and the share of positives in each tenth of the scale, weighted by its cases."""
    bins = np.minimum(np.multiply(scores, CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, np.subtract(scores, truth))).sum() / len(bins))


def share(name: str, hits: Sequence[bool], per: int = 1) -> list[Figure]:
    """With Wilson's interval. Like `resampled`, it gives no figure where there is nothing to measure."""
    if not hits:
        return []
    low, high = stats.binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    return [Figure(name, per * sum(hits) / len(hits), per * float(low), per * float(high), len(hits))]


def resampled(name: str, patients: Sequence[Patient], measure: Callable[[Sequence[Patient]], float]) -> list[Figure]:
    """With a percentile bootstrap over patients, since one patient's slices or teeth are not independent."""
    if not patients or np.isnan(value := measure(patients)):
        return []
    if len(patients) < 3:
        return [Figure(name, value, None, None, len(patients))]
    draws = np.random.default_rng(0).integers(len(patients), size=(RESAMPLES, len(patients)))
    low, high = np.nanpercentile([measure([patients[at] for at in draw]) for draw in draws], [2.5, 97.5])
    return [Figure(name, value, float(low), float(high), len(patients))]


def mean(name: str, values: Sequence[float]) -> list[Figure]:
    return resampled(name, values, lambda drawn: float(np.mean(drawn)))
