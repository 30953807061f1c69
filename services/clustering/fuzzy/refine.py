"""SSFC-SC as the stages use it: a network's probabilities, sharpened by the image's own grey levels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.clustering.fuzzy.alternation import weighted_centres
from services.clustering.fuzzy.neighbourhood import GAMMA, disagreement, window_radii
from services.clustering.fuzzy.solver import ALL_GOALS, Problem

_RELATIVE_TOLERANCE = 1e-3  # of the patch's standard deviation


def refine(
    image: NDArray[Any],
    probabilities: NDArray[Any],
    mask: NDArray[np.bool_] | None = None,
    alpha: float = 0.9,
    gamma: float = GAMMA,
) -> NDArray[np.float32]:
    """Returns the memberships, (classes, rows, columns), of a patch in any unit, with classes in the order given.

    `probabilities` has that shape too and sums to 1 over the classes. Times `alpha` it is the prior; its neighbourhood
    means give the spatial term, weighted by `gamma` times the variance of the pixels that take part. A large `gamma`
    follows the network and a small one the grey levels. Pixels outside `mask` keep their probabilities and move no
    centre, as do all pixels of a constant patch. Each class has one grey level, so mask out what fits neither.

    The features' term of SSFC-SC is left out: it is the same for every class, and small beside the variance.
    """
    if probabilities.shape[1:] != image.shape:
        raise ValueError(f"probabilities of shape {probabilities.shape} do not fit an image of shape {image.shape}")
    if not 0 <= alpha <= 1 or gamma < 0:
        raise ValueError(f"alpha must be 0 to 1 and gamma at least 0, not {alpha} and {gamma}")
    memberships = np.array(probabilities, np.float32, order="C")
    flat = memberships.reshape(len(memberships), image.size)
    chosen = np.arange(image.size) if mask is None else np.flatnonzero(mask)
    values = image.take(chosen).astype(np.float32)
    if not len(values) or values.min() == values.max():
        return memberships

    radii = window_radii(image)
    spatial = np.stack([disagreement(plane, radii) for plane in memberships])
    variance = float(values.var(dtype=np.float64))
    prior = flat.take(chosen, axis=1)
    masses = np.square(prior, dtype=np.float64)
    mean = np.full(len(prior), values.mean(dtype=np.float64))
    start = weighted_centres((masses * values).sum(axis=1), masses.sum(axis=1), mean)

    costs = spatial.reshape(flat.shape).take(chosen, axis=1) * np.float32(gamma * variance)
    problem = Problem(values, prior * np.float32(alpha), costs)
    centres, _ = problem.solve(ALL_GOALS, start, _RELATIVE_TOLERANCE * variance**0.5)
    flat[:, chosen] = problem.memberships(ALL_GOALS, centres, 0, len(values))
    return memberships
