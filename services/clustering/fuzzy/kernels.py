"""Per-pixel arithmetic of J = c1 sum(u^m d) + c2 sum(u^m A) + c3 sum(|u - p|^m d), over pixels start to stop.

`values` is (pixels,); `prior` (p) and `spatial` (A) are (clusters, pixels); all three are float32, to halve the memory
traffic. The arithmetic is float64.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.clustering.fuzzy.alternation import FLOOR, Floats
from shared.compiled import kernel

Singles = NDArray[np.float32]
Weights = tuple[float, float, float]

TILE = 256  # pixels whose intermediate values fit the first-level cache
_BISECTIONS = 45
_MAX_NEWTON_STEPS = 100


@kernel
def quadratic_pass(
    values: Singles,
    prior: Singles,
    spatial: Singles,
    centres: Floats,
    weights: Weights,
    start: int,
    stop: int,
    out: Floats,
) -> Floats:
    """Writes the memberships for m = 2 to `out`. If that is empty, returns the sums that move the centres instead.

    The sums are (2, clusters, TILE): moments, then masses, one per lane, so that the loops vectorise without reordering
    any addition.
    """
    c1, c2, c3 = weights
    clusters = len(centres)
    sums = np.zeros((2, clusters, TILE))
    work = np.empty((2, clusters + 1, TILE))
    total_inverse, free = work[0, clusters], work[1, clusters]
    for first in range(start, stop, TILE):
        size = min(TILE, stop - first)
        x = values[first : first + size]
        for i in range(size):
            total_inverse[i], free[i] = 0.0, 1.0
        for j in range(clusters):
            centre, inverse, pull = centres[j], work[0, j], work[1, j]
            p, cost = prior[j, first : first + size], spatial[j, first : first + size]
            for i in range(size):
                distance = (x[i] - centre) * (x[i] - centre)
                reciprocal = 1.0 / ((c1 + c3) * distance + c2 * cost[i] + FLOOR)
                pulled = c3 * distance * p[i] * reciprocal
                inverse[i], pull[i] = reciprocal, pulled
                total_inverse[i] += reciprocal
                free[i] -= pulled
        for i in range(size):
            free[i] = max(free[i], 0.0) / total_inverse[i]
        for j in range(clusters):
            inverse, pull = work[0, j], work[1, j]
            if out.size:
                memberships = out[j, first - start : first - start + size]
                for i in range(size):
                    memberships[i] = pull[i] + free[i] * inverse[i]
            else:
                p, moments, masses = prior[j, first : first + size], sums[0, j], sums[1, j]
                for i in range(size):
                    u = pull[i] + free[i] * inverse[i]
                    mass = c1 * u * u + c3 * (u - p[i]) * (u - p[i])
                    moments[i] += mass * x[i]
                    masses[i] += mass
    return sums


@kernel
def _power(base: float, exponent: float) -> Any:
    """Returns base ** exponent, without pow() for small whole exponents, which are the usual ones."""
    if exponent == 2.0:
        return base * base
    if exponent > 8.0 or exponent != int(exponent):
        return base**exponent
    result = 1.0
    for _ in range(int(exponent)):
        result *= base
    return result


@kernel
def totals(
    values: Singles, prior: Singles, spatial: Singles, centres: Floats, m: float, start: int, memberships: Floats
) -> Floats:
    """Returns (7, clusters) sums: the three goals, the moment and mass of u^m, and those of |u - p|^m."""
    sums = np.zeros((7, len(centres)))
    stop = start + memberships.shape[1]
    x = values[start:stop]
    for j in range(len(centres)):
        centre, u, p, cost = centres[j], memberships[j], prior[j, start:stop], spatial[j, start:stop]
        fit = smoothness = agreement = moment = mass = gap_moment = gap_mass = 0.0
        for i in range(len(x)):
            distance = (x[i] - centre) * (x[i] - centre)
            weight, gap = _power(u[i], m), _power(abs(u[i] - p[i]), m)
            fit += weight * distance
            smoothness += weight * cost[i]
            agreement += gap * distance
            moment += weight * x[i]
            mass += weight
            gap_moment += gap * x[i]
            gap_mass += gap
        for row, total in enumerate((fit, smoothness, agreement, moment, mass, gap_moment, gap_mass)):
            sums[row, j] = total
    return sums


@kernel
def _slope(u: float, own: float, guided: float, p: float, exponent: float) -> Any:
    """Returns the derivative of one cluster's term, divided by m. It rises with u."""
    return own * _power(u, exponent) + guided * np.sign(u - p) * _power(abs(u - p), exponent)


@kernel
def _balance_one(own: float, guided: float, p: float, rest: float, exponent: float, u: float) -> Any:
    """Returns the membership of the only cluster with a prior; the others together cost `rest` (1 - u)^m.

    It uses Newton's method from `u`, with bisection wherever a step leaves the bracket or fails to halve.
    """
    low, high, step = 0.0, 1.0, 1.0
    for _ in range(_MAX_NEWTON_STEPS):
        gap = max(abs(u - p), 1e-30)
        rising, pulling = own * _power(u, exponent), guided * _power(gap, exponent)
        falling = rest * _power(1.0 - u, exponent)
        excess = rising + (pulling if u > p else -pulling) - falling
        if excess > 0:
            high = u
        else:
            low = u
        newton = excess / (exponent * (rising / u + pulling / gap + falling / (1.0 - u)))
        if abs(newton) < 1e-6 * min(gap, u, 1.0 - u):  # the next step would be about its square
            return u - newton
        converges = low < u - newton < high and abs(newton) < 0.5 * abs(step)
        step = newton if converges else u - 0.5 * (low + high)
        u -= step
        if high - low < 1e-12:
            break
    return u


@kernel
def _balance_many(own: Floats, guided: Floats, p: Floats, exponent: float, u: Floats) -> None:
    """Writes the memberships to `u`, bisecting on the root of the slope that all share until they sum to 1."""
    low, high = 0.0, np.inf
    for j in range(len(u)):
        high = min(high, _slope(1.0, own[j], guided[j], p[j], exponent))
    ceiling = high
    high = 1.0
    for _ in range(_BISECTIONS):
        middle = 0.5 * (low + high)
        slope = ceiling * _power(middle, exponent)
        for j in range(len(u)):
            below, above = 0.0, 1.0
            for _ in range(_BISECTIONS):
                u[j] = 0.5 * (below + above)
                if _slope(u[j], own[j], guided[j], p[j], exponent) > slope:
                    above = u[j]
                else:
                    below = u[j]
        if u.sum() > 1.0:
            high = middle
        else:
            low = middle


@kernel
def power_memberships(
    values: Singles,
    prior: Singles,
    spatial: Singles,
    centres: Floats,
    weights: Weights,
    m: float,
    start: int,
    out: Floats,
) -> None:
    """Writes the memberships for any m > 1 to `out`.

    `out` must arrive holding share((c1 + c3) d + c2 A), which is the answer where there is no prior.
    """
    c1, c2, c3 = weights
    clusters = len(centres)
    exponent = m - 1.0
    own, guided, p, u = np.empty(clusters), np.empty(clusters), np.empty(clusters), np.empty(clusters)
    for i in range(out.shape[1]):
        with_prior = chosen = 0
        for j in range(clusters):
            distance = (values[start + i] - centres[j]) ** 2
            own[j] = c1 * distance + c2 * spatial[j, start + i] + FLOOR
            guided[j] = c3 * distance
            p[j] = prior[j, start + i]
            if p[j] > 0:
                with_prior += 1
                chosen = j
        if with_prior > 1:
            _balance_many(own, guided, p, exponent, u)
            for j in range(clusters):
                out[j, i] = u[j] / u.sum()
        elif with_prior == 1:
            others = 0.0
            rival = 1 if chosen == 0 else 0
            for j in range(clusters):
                if j != chosen:
                    others += out[j, i]
                    rival = j if out[j, i] > out[rival, i] else rival
            if others > 0:
                rest = (own[rival] + guided[rival]) * _power(out[rival, i] / others, exponent)
                guess = min(max(out[chosen, i] + 0.5 * p[chosen] * others, 1e-9), 1 - 1e-9)
                found = _balance_one(own[chosen], guided[chosen], p[chosen], rest, exponent, guess)
                for j in range(clusters):
                    out[j, i] = found if j == chosen else out[j, i] / others * (1.0 - found)
