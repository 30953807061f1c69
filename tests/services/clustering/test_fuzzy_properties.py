from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.clustering.fuzzy import by_level, by_pixel
from services.clustering.fuzzy import levels as solve
from services.clustering.fuzzy.priors import level_strengths
from services.clustering.fuzzy.refine import refine
from services.clustering.fuzzy.satisficing import GRID
from services.clustering.fuzzy.solver import AGREEMENT, ALL_GOALS, FIT, Problem
from shared.imaging.features import pixel_features
from shared.imaging.pictures import Picture
from tests.services.clustering import fuzzy_reference as plain
from tests.three_levels import three_levels

seeds = st.integers(0, 2**32 - 1)
cluster_counts = st.integers(2, 5)
fuzzifiers = st.sampled_from([1.2, 1.5, 2, 2, 2.5, 3, 6])
goal_weights = st.sampled_from([FIT, AGREEMENT, ALL_GOALS, (0.2, 3.0, 0.7), (0.0, 1.0, 2.0)])


def random_problem(seed, clusters, m, pixels=12):
    random = np.random.default_rng(seed)
    prior = random.dirichlet(np.ones(clusters + 1), pixels).T[:-1] * (random.random((clusters, pixels)) < 0.4)
    arrays = random.uniform(0, 255, pixels), prior, random.uniform(0, 3000, (clusters, pixels))
    return Problem(*(np.ascontiguousarray(a, np.float32) for a in arrays), m), random.uniform(0, 255, clusters)


@given(seeds, cluster_counts, fuzzifiers, goal_weights)
def test_memberships_are_a_partition_and_the_objective_never_rises(seed, clusters, m, weights):
    problem, centres = random_problem(seed, clusters, m)
    centres[0] = problem.values[0]  # a distance of nothing
    objectives = []
    for _ in range(6):
        memberships = problem.memberships(weights, centres, 0, 12)
        assert (memberships >= 0).all()
        assert memberships.sum(axis=0) == pytest.approx(1, abs=1e-7)
        objectives.append(problem.goals(weights, centres) @ weights)
        centres = problem.step(weights, centres)
    assert all(after <= before * (1 + 1e-9) for before, after in pairwise(objectives))


@given(seeds, cluster_counts, fuzzifiers, goal_weights)
def test_memberships_agree_with_general_root_finding(seed, clusters, m, weights):
    problem, centres = random_problem(seed, clusters, m, 5)
    arrays = (array.astype(float) for array in (problem.values, problem.prior, problem.spatial))
    expected = plain.guided_memberships(*arrays, centres, weights, m)
    assert problem.memberships(weights, centres, 0, 5) == pytest.approx(expected, abs=1e-6)


@given(seeds, cluster_counts)
def test_esfcm_never_raises_its_objective(seed, clusters):
    problem, centres = random_problem(seed, clusters, 2)
    levels, prior, objectives = solve.Levels(problem.values.astype(float), np.ones(12)), problem.prior.astype(float), []
    for _ in range(6):
        found = solve.esfcm(levels, prior, centres, 900, tolerance=1e9)
        centres, free = found.centres, np.maximum(found.memberships - prior, 1e-300)
        assert found.memberships.sum(axis=0) == pytest.approx(1)
        objectives.append(
            (found.memberships * plain.distances(levels.values, centres) / 900 + free * np.log(free)).sum()
        )
    assert all(after <= before + 1e-9 for before, after in pairwise(objectives))


def assert_same(partition, x, centres, memberships, tolerance):
    assert partition.centres == pytest.approx(centres, abs=tolerance)
    assert np.array_equal(partition.labels.ravel(), memberships.argmax(axis=0))
    assert partition.ifv() == pytest.approx(plain.ifv(x, centres, memberships), rel=tolerance)


@given(seeds, cluster_counts, fuzzifiers)
def test_histogram_forms_agree_with_plain_ones(seed, clusters, m):
    grey, _ = three_levels(25, 24, seed)
    x = grey.ravel().astype(float)
    centres, memberships = plain.fcm(x, clusters, m)
    assert_same(by_level.fcm(Picture(grey), clusters, m), x, centres, memberships, 1e-8)
    prior = np.where(np.arange(clusters)[:, None] == memberships.argmin(axis=0), 0, memberships)
    assert_same(by_level.esfcm(Picture(grey), clusters, m), x, *plain.esfcm(x, prior, centres), 1e-6)


def test_the_hybrid_is_esfcm_on_what_otsu_leaves():
    grey, truth = three_levels(8, 48)
    hybrid, rest = by_level.esfcm_otsu(Picture(grey)), by_level.esfcm(Picture(grey[truth > 0][None]), 2)
    assert hybrid.details["background_removed"]
    assert hybrid.centres == pytest.approx([grey[truth == 0].mean(), *rest.centres])
    kept = by_level.esfcm_otsu(Picture(grey), background=False)
    assert kept.centres == pytest.approx(by_level.esfcm(Picture(grey)).centres)


@pytest.mark.parametrize("seed", range(2))
def test_fused_forms_agree_with_plain_ones(seed):
    grey, _ = three_levels(28, 33, seed)
    x = grey.ravel().astype(float)
    start, opening = plain.fcm(x, 3, 2)
    features = pixel_features(grey).reshape(5, -1).astype(float)
    mean = (features / features.max(axis=1, keepdims=True)).mean(axis=0)
    spatial = 2 * x.var() * (1 - plain.neighbour_means(grey.astype(float), opening)) + mean
    strengths = dict(level_strengths(opening.max(axis=0)))
    strengths |= {"mixed": np.maximum(opening.max(axis=0), mean / mean.max()), "spatial": mean / mean.max()}
    priors = {name: 0.9 * strength * (opening == opening.max(axis=0)) for name, strength in strengths.items()}

    def compromise(prior, importance):
        smoothest = plain.share(spatial, 2)
        alone = (
            (start, opening),
            (plain.centre(smoothest**2, x), smoothest),
            plain.guided(x, prior, spatial, start, AGREEMENT),
        )
        table = np.array([plain.goals(x, prior, spatial, *solution) for solution in alone])
        found = plain.guided(x, prior, spatial, start, importance / np.ptp(table, axis=0))
        return found, ((plain.goals(x, prior, spatial, *found) - table.min(axis=0)) / np.ptp(table, axis=0)).max()

    def satisficed(prior):
        return min((compromise(prior, importance) for importance in GRID), key=lambda pair: pair[1])[0]

    chosen = max(priors, key=lambda name: plain.ifv(x, *compromise(priors[name], (0.3, 0.5, 0.2))[0]))
    picture = Picture(grey)
    assert_same(by_pixel.ssfcm(picture), x, *plain.guided(x, priors["mixed"], spatial, start, AGREEMENT), 1e-4)
    assert_same(by_pixel.ssfc_sc(picture), x, *plain.guided(x, priors["mixed"], spatial, start, ALL_GOALS), 1e-4)
    assert_same(by_pixel.ssfc_fs(picture), x, *satisficed(priors["mixed"]), 1e-4)
    automatic = by_pixel.ssfc_fsai(picture)
    assert automatic.details["prior"] == chosen
    assert_same(automatic, x, *satisficed(priors[chosen]), 1e-4)


def test_threads_and_strips_change_nothing(monkeypatch):
    picture, found = Picture(three_levels(28, 600)[0]), []
    for cores, strip_pixels in ((1, 120_000), (3, 120_000), (2, 10**9)):
        monkeypatch.setattr("shared.blocks.usable_cores", lambda cores=cores: cores)
        monkeypatch.setattr("shared.imaging.filters.STRIP_PIXELS", strip_pixels)
        partition = by_pixel.ssfc_fs(picture)
        found.append((partition.centres.tolist(), partition.labels.tobytes(), partition.ifv(), partition.details))
    assert found[0] == found[1] == found[2]


def misplaced_square():
    truth = np.zeros((40, 40), bool)
    truth[10:30, 10:30] = True
    guess = 0.2 + 0.6 * np.roll(truth, 2, axis=0)
    return 30 + 35 * truth + np.random.default_rng(0).normal(0, 3, truth.shape), np.stack([guess, 1 - guess]), truth


def test_refining_moves_an_outline_to_the_edge_and_keeps_the_order_of_classes():
    image, probabilities, truth = misplaced_square()
    memberships = refine(image, probabilities)
    assert np.array_equal(memberships[0] > 0.5, truth)
    assert memberships.sum(axis=0) == pytest.approx(1, abs=1e-6)
    assert refine(1000 + 10 * image, probabilities) == pytest.approx(memberships, abs=1e-3)
    assert (refine(image, probabilities, gamma=1000)[0] > 0.5)[30, 20]


def test_refining_leaves_alone_what_is_masked_out_or_constant():
    image, probabilities, _ = misplaced_square()
    mask = np.indices(image.shape)[0] < 20
    memberships = refine(image, probabilities, mask)
    assert memberships[:, ~mask] == pytest.approx(probabilities[:, ~mask])
    assert memberships[0, 10, 20] > 0.5
    assert refine(image, probabilities, mask & False) == pytest.approx(probabilities)
    assert refine(image * 0, probabilities) == pytest.approx(probabilities)
    assert np.isfinite(refine(image, np.stack([image * 0, image * 0 + 1]))).all()
