"""Figures with 95% intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

RESAMPLES = 1000
CALIBRATION_BINS = 10
FEWEST_FOR_INTERVAL = 3
Patient = TypeVar("Patient")


@dataclass(frozen=True)
class Figure:
    """One measured value, with its 95% interval."""

    name: str
    value: float
    low: float | None  # None where too few patients allow no interval
    high: float | None
    count: int  # of the cases or patients that it was measured on
    worst: list[dict[str, Any]] = field(default_factory=list)  # the cases that it counts against, worst first


def auc(truth: ArrayLike, scores: ArrayLike) -> float:
    """Returns the chance that a positive outranks a negative, or NaN unless there are both."""
    positive = np.asarray(truth, bool)
    positives, negatives = positive.sum(), (~positive).sum()
    if not positives or not negatives:
        return float("nan")
    return float((stats.rankdata(scores)[positive].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def calibration_error(truth: ArrayLike, scores: ArrayLike) -> float:
    """Returns the gap between mean score and share of positives in each tenth of the scale, weighted by its cases."""
    bins = np.minimum(np.multiply(scores, CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, np.subtract(scores, truth))).sum() / len(bins))


def share(name: str, hits: Sequence[bool], per: int = 1) -> list[Figure]:
    """Returns the share of hits, times `per`, with Wilson's interval. The list is empty if there are no cases."""
    if not hits:
        return []
    low, high = stats.binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    return [Figure(name, per * sum(hits) / len(hits), per * float(low), per * float(high), len(hits))]


def resampled(name: str, patients: Sequence[Patient], measure: Callable[[Sequence[Patient]], float]) -> list[Figure]:
    """Returns the measure with a percentile bootstrap interval, or an empty list where it is undefined.

    Patients are resampled, since one patient's slices or teeth are not independent.
    """
    value = measure(patients) if patients else np.nan
    if np.isnan(value):
        return []
    if len(patients) < FEWEST_FOR_INTERVAL:
        return [Figure(name, value, None, None, len(patients))]
    draws = np.random.default_rng(0).integers(len(patients), size=(RESAMPLES, len(patients)))
    low, high = np.nanpercentile([measure([patients[at] for at in draw]) for draw in draws], [2.5, 97.5])
    return [Figure(name, value, float(low), float(high), len(patients))]


def mean(name: str, values: Sequence[float]) -> list[Figure]:
    """Returns the mean of one value for each patient, with a bootstrap interval."""
    return resampled(name, values, lambda drawn: float(np.mean(drawn)))
