"""Worked examples, each checked beforehand with a general constrained optimiser."""

import numpy as np
import pytest

from services.clustering.fuzzy import levels as solve
from services.clustering.fuzzy.alternation import share, squared_distances
from services.clustering.fuzzy.indices import ifv, membership_sums, validity_indices
from services.clustering.fuzzy.neighbourhood import disagreement
from services.clustering.fuzzy.priors import SHAPES, level_strengths, on_winner, without_smallest
from services.clustering.fuzzy.satisficing import GRID, Payoff, Preferences, best, compromises
from services.clustering.fuzzy.solver import AGREEMENT, ALL_GOALS, FIT, Problem

X = np.array([1.0, 2, 4, 7, 9])
START = np.array([3.0, 8])
PRIOR = np.array([[0.8, 0.6, 0, 0, 0], [0, 0, 0.5, 0, 0.9]])
SPATIAL = np.array([[0.5, 0.5, 1.5, 2.5, 2.5], [2.5, 2.5, 1.5, 0.5, 0.5]])
LEVELS = solve.Levels(X, np.ones(5))
ONE_STEP, CONVERGED = 1e9, 1e-12


def close(expected):
    return pytest.approx(expected, abs=1.5e-6)


def problem(m=2):
    return Problem(*(array.astype(np.float32) for array in (X, PRIOR, SPATIAL)), m)


def payoff():
    fcm, ssfcm = (problem().solve(weights, START, CONVERGED)[0] for weights in (FIT, AGREEMENT))
    return Payoff.of(problem(), fcm, problem().smoothest_centres(START), ssfcm)


@pytest.mark.parametrize(
    ("weights", "m", "first", "stepped", "converged", "objective"),
    [
        (FIT, 2, 0.941176, (2.348992, 8.001502), (2.156789, 7.943673), 6.062718),
        (AGREEMENT, 2, 0.470588, (3.037726, 7.016048), (2.963831, 7.004463), 0.558476),
        (ALL_GOALS, 2, 0.689189, (2.343475, 7.527257), (2.117767, 7.426477), 11.309611),
        (ALL_GOALS, 3, 0.664102, (2.394507, 7.662885), (2.004190, 7.442821), 7.220312),
        ("satisficing", 2, 0.588625, (2.267661, 7.416468), (2.142433, 7.349220), 2.757424),
    ],
)
def test_pixel_solver(weights, m, first, stepped, converged, objective):
    weights = payoff().weights((0.3, 0.5, 0.2)) if weights == "satisficing" else weights
    assert problem(m).memberships(weights, START, 0, 5)[0, 2] == close(first)
    assert problem(m).step(weights, START) == close(stepped)
    centres, _ = problem(m).solve(weights, START, CONVERGED)
    assert centres == close(converged)
    assert problem(m).goals(weights, centres) @ weights == close(objective)


def test_fcm_and_ssfcm_on_a_histogram():
    assert solve.fcm(LEVELS, START, 2, ONE_STEP).centres == close((2.348992, 8.001502))
    assert solve.fcm(LEVELS, START, 2, CONVERGED).centres == close((2.156789, 7.943673))
    assert solve.ssfcm(LEVELS, PRIOR, START, 2, ONE_STEP).centres == close((3.037726, 7.016048))
    assert solve.ssfcm(LEVELS, PRIOR, START, 2, CONVERGED).centres == close((2.963831, 7.004463))


@pytest.mark.parametrize(
    ("scaled", "stepped", "converged", "objective"),
    [(False, (2.000884, 7.199690), (1.980552, 7.169465), 8.823429), (True, (2, 7.2), (1.999206, 7.198731), 10.119332)],
)
def test_esfcm(scaled, stepped, converged, objective):
    scale = solve.prior_variance(LEVELS, PRIOR) if scaled else 1 / 0.5
    assert scale == close(1.001269 if scaled else 2)
    assert solve.esfcm(LEVELS, PRIOR, START, scale, ONE_STEP).centres == close(stepped)
    found = solve.esfcm(LEVELS, PRIOR, START, scale, CONVERGED)
    assert found.centres == close(converged)
    free = np.maximum(found.memberships - PRIOR, 1e-300)
    unscaled = (found.memberships * squared_distances(X, found.centres)).sum() + scale * (free * np.log(free)).sum()
    assert unscaled / (scale if scaled else 1) == close(objective)


def test_satisficing():
    assert payoff().low == close((6.062718, 2.416667, 0.558476))
    assert payoff().high == close((11.514158, 2.978855, 4.857166))
    [found] = compromises(problem(), payoff(), START, Preferences([(0.3, 0.5, 0.2)]), CONVERGED)
    assert found.shortfalls == close((0.333232, 0.161446, 0.338852))
    assert found.acceptable


def test_limits_change_the_compromise_or_flag_it():
    def chosen(**preferences):
        return best(
            compromises(problem(), payoff(), START, Preferences(**preferences)), Preferences(**preferences), None
        )

    free = chosen()
    limited = chosen(limits=(np.inf, free.goals[1] - 0.01, np.inf), theta=1)
    assert len(GRID) == 9
    assert limited.acceptable
    assert limited.goals[1] < free.goals[1]
    assert not chosen(theta=0.01).acceptable


def test_indices():
    found = solve.fcm(LEVELS, START, 2, CONVERGED)
    fuzzy_index = ifv(membership_sums(found.memberships), X, LEVELS.counts, found.centres)
    indices = validity_indices(X, LEVELS.counts, found.memberships.argmax(axis=0), found.centres, fuzzy_index)
    expected = [58.230246, 12.687284, 0.390752, 0.798087, 17.34, 1.277778, 1.325498, 6.666667]
    assert indices == close(dict(zip(["PBM", "IFV", "DB", "SSWC", "VRC", "BH", "BR", "TRA"], expected, strict=True)))


def test_undefined_indices_are_nan():
    assert np.isnan(list(validity_indices(X, LEVELS.counts, np.zeros(5, int), START).values())).all()
    lone = validity_indices(X, LEVELS.counts, np.array([0, 0, 0, 0, 1]), START)
    assert np.isnan(lone["BR"])
    assert lone["TRA"] == 21


@pytest.mark.parametrize(("strength", "expected"), [(0, 0.188663), (0.3, 0.451669), (0.6, 0.693818)])
def test_the_example_of_endo_et_al(strength, expected):
    """It is in two dimensions, so only `share` is Readroom's here."""
    points = np.array(
        [(x, y) for x in np.arange(5) * 1.75 for y in (4.5, 5.5)] + [(x, 2.5 * y) for x in (9, 10) for y in range(5)]
    )
    prior, centres = np.array([strength * (points[:, 0] == 7), np.zeros(20)]), np.array([[2.0, 5], [9, 5]])
    for _ in range(300):
        free = (1 - prior.sum(axis=0)) * share(((points - centres[:, None]) ** 2).sum(axis=2), 2)
        centres = free**2 @ points / (free**2).sum(axis=1, keepdims=True)
    assert (prior + free)[0, 8] == close(expected)


def test_prior_shapes():
    values = [float(shape(0.8, 0.25)) for shape in SHAPES.values()]
    assert values == close([0.726149, 0.709421, 0.991837, 0.448733, 0.970765, 0.792135, 0.6])
    strengths = dict(level_strengths(np.linspace(0, 1, 101)))
    assert len(strengths) == 20
    assert all(((values >= 0) & (values <= 1 + 1e-12)).all() for values in strengths.values())


def test_priors_sum_to_at_most_one():
    assert on_winner(np.array([0]), 0.9 * np.array([0.7]), 3).ravel() == close([0.63, 0, 0])
    assert without_smallest(np.array([[0.5], [0.25], [0.25]])).ravel().tolist() == [0.5, 0, 0.25]


@pytest.mark.parametrize("prior", [(0.63, 0.54, 0.54), (0.9, 0.9, 0.9), (-0.1, 0, 0), (np.nan, 0, 0)])
def test_an_invalid_prior_is_rejected(prior):
    with pytest.raises(ValueError, match="at most 1"):
        solve.ssfcm(solve.Levels(np.zeros(1), np.ones(1)), np.array(prior)[:, None], np.array([1.0, 10, 20]), 2)


def test_neighbours_count_by_inverse_distance():
    memberships = np.array([[1, 1, 1], [1, 0, 0], [0, 0, 0]], np.float32)
    assert disagreement(memberships, np.ones((3, 3), np.uint8))[1, 1] == close(0.5)


def test_clusters_that_cost_nothing_share_equally():
    assert share(np.array([[0.0], [5], [0]]), 2).ravel() == close([0.5, 0, 0.5])
