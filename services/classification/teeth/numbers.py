"""Gives FDI numbers in an anatomically possible order: an arch's teeth take its places from left to right."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shared.records.dental import LOWER_ARCH, UNNUMBERED, UPPER_ARCH

PLACES_PER_ARCH = 16
# How a tooth that takes no place (a fragment, an extra tooth) is weighed against the probability of a place.
NO_PLACE_WEIGHT = 0.01
MIN_CONFIDENCE = 0.4


@dataclass(frozen=True)
class Numbering:
    """Each tooth's FDI number, and the probability that each place is empty."""

    numbers: list[int]  # per tooth; UNNUMBERED where no number is likely enough
    vacancy: dict[int, float]  # per FDI number: the probability that no tooth stands there


def number_teeth(probabilities: NDArray[np.floating], across: NDArray[np.floating]) -> Numbering:
    """Returns the numbering. `probabilities` is (teeth, 32) in the order of ARCHES; `across` is each tooth's x."""
    upper = probabilities[:, :PLACES_PER_ARCH].sum(1) >= probabilities[:, PLACES_PER_ARCH:].sum(1)
    numbers = [UNNUMBERED] * len(across)
    vacancy: dict[int, float] = {}
    arches = (UPPER_ARCH, upper, np.s_[:PLACES_PER_ARCH]), (LOWER_ARCH, ~upper, np.s_[PLACES_PER_ARCH:])
    for arch, members, columns in arches:
        teeth = np.flatnonzero(members)[np.argsort(across[members], kind="stable")]
        marginals = place_marginals((probabilities[teeth, columns] + 1e-4) / NO_PLACE_WEIGHT)
        for rank, place in _best_order(marginals - MIN_CONFIDENCE):
            numbers[teeth[rank]] = arch[place]
        vacancy |= dict(zip(arch, np.clip(1 - marginals.sum(0), 0, 1).tolist(), strict=True))
    return Numbering(numbers, vacancy)


def place_marginals(odds: NDArray[np.floating]) -> NDArray[np.float64]:
    """Returns the probability that tooth i takes place j, over all ordered assignments weighed by their odds."""
    before, after = _ordered_sums(odds), _ordered_sums(odds[::-1, ::-1])[::-1, ::-1]
    marginals: NDArray[np.float64] = before[:-1, :-1] * odds * after[1:, 1:] / before[-1, -1]
    return marginals


def _ordered_sums(odds: NDArray[np.floating]) -> NDArray[np.float64]:
    """Returns at (i, j) the total weight of all ordered assignments of the first i teeth to the first j places."""
    sums = np.ones((odds.shape[0] + 1, odds.shape[1] + 1))
    for tooth, row in enumerate(odds):
        sums[tooth + 1, 1:] = sums[tooth, 1:] + np.cumsum(sums[tooth, :-1] * row)
    return sums


def _best_order(gains: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Returns the ordered pairs (tooth, place) with the largest sum of gains."""
    best = np.zeros((gains.shape[0] + 1, gains.shape[1] + 1))
    for tooth, row in enumerate(gains):
        best[tooth + 1, 1:] = np.maximum.accumulate(np.maximum(best[tooth, 1:], best[tooth, :-1] + row))
    pairs = []
    tooth, place = gains.shape
    while tooth and place:
        if best[tooth, place] == best[tooth - 1, place]:
            tooth -= 1
        elif best[tooth, place] == best[tooth, place - 1]:
            place -= 1
        else:
            tooth, place = tooth - 1, place - 1
            pairs.append((tooth, place))
    return pairs
