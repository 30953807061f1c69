import io
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.classification.learners.kd_rules import score_formula, tree_rules
from services.classification.learners.kd_training import (
    KDTreeSettings,
    equal_groups,
    gradient_step,
    groups_by_gain,
    sigmoid,
)
from services.classification.learners.kd_tree import KDTree
from shared.errors import InputError

recipes = st.builds(
    KDTreeSettings,
    branches=st.integers(2, 4),
    depth=st.integers(1, 3),
    start=st.sampled_from(["discriminant", "random", "random-per-level"]),
    cuts=st.sampled_from(["gain", "equal"]),
    sweeps=st.integers(0, 2),
    gate=st.sampled_from(["accuracy", "leaf-mean"]),
)


def blobs(seed, cases=300, classes=5, noise=0.6):
    labels = np.arange(cases) % classes
    centres = np.random.default_rng(0).normal(size=(classes, 12))
    return centres[labels] + np.random.default_rng(seed).normal(0, noise, (cases, 12)), labels


def accuracy(classifier, rows, labels):
    return np.mean(classifier.predict(rows) == labels)


def test_one_gradient_step():
    weights, vector = np.array([0.5, -0.25, 0.1]), np.array([1, 2, 1])
    stepped = gradient_step(weights, vector[None], np.array([0.75]))
    assert stepped == pytest.approx([0.556115, -0.137770, 0.156115], abs=1e-6)
    assert [sigmoid(weights @ vector), sigmoid(stepped @ vector)] == pytest.approx([0.524979, 0.607470], abs=1e-6)


def test_cases_take_the_nearest_of_the_equal_groups_positions():
    scores = np.array([-2, -1, 0.5, 1, 2, 3])
    positions, cuts = equal_groups(scores, 2)
    assert positions == pytest.approx([0.336868, 0.854810], abs=1e-6)
    assert cuts.searchsorted(scores).tolist() == [0, 0, 1, 1, 1, 1]
    assert equal_groups(scores[:2], 3)[0] == pytest.approx([1 / 6, 1 / 2, 5 / 6])


def test_cuts_by_gain_fall_between_classes_of_any_size():
    scores, classes = np.arange(10.0), np.repeat([0, 1, 2], [1, 7, 2])
    assert groups_by_gain(scores, classes, 4)[1].tolist() == [0.5, 7.5, np.inf]


def test_the_default_depth_leaves_levels_to_spare():
    assert [KDTreeSettings(branches=3).levels(classes) for classes in (1, 2, 3, 4, 9, 10, 243)] == [1, 2, 2, 3, 3, 4, 6]
    assert [KDTreeSettings().levels(classes) for classes in (2, 10)] == [4, 7]


@pytest.mark.parametrize("start", ["random", "random-per-level"])
def test_gradient_training_improves_on_random_weights(start):
    plain = KDTreeSettings(branches=3, start=start, cuts="equal")
    untrained, trained = (KDTree(1, recipe).fit(*blobs(1)) for recipe in (plain.replace(sweeps=0), plain))
    assert accuracy(trained, *blobs(2)) > max(0.8, accuracy(untrained, *blobs(2)) + 0.1)
    weights = trained.forest_.weights[0]
    assert np.array_equal(weights[1], weights[2]) == (start == "random-per-level")


def test_a_forest_beats_a_tree_on_unseen_cases():
    tree, forest = (KDTree(trees).fit(*blobs(1, noise=1.1)) for trees in (1, 10))
    assert accuracy(forest, *blobs(2, 2000, noise=1.1)) > accuracy(tree, *blobs(2, 2000, noise=1.1)) + 0.02 > 0.8


def test_similar_cases_are_the_leafs_members_nearest_first():
    rows, labels = blobs(1)
    tree = KDTree().fit(rows, labels)
    similar = tree.similar(rows[7], count=300)
    leaves = tree.forest_.case_leaves[:, 0]
    assert {case.index for case in similar} == set(np.flatnonzero(leaves == leaves[7]))
    assert (similar[0].index, similar[0].label, similar[0].distance) == (7, 2, pytest.approx(0, abs=1e-6))
    assert [case.distance for case in similar] == sorted(case.distance for case in similar)


def test_an_empty_leaf_answers_as_its_parent():
    tree = KDTree(1, KDTreeSettings(depth=1, cuts="equal", branches=50, sweeps=0)).fit([[0], [0], [1]], ["a", "a", "b"])
    assert tree.predict_proba([[99]]) == pytest.approx(np.array([[2 / 3, 1 / 3]]))
    assert [case.index for case in tree.similar([99])] == [2, 0, 1]


def test_it_is_stored_as_arrays_and_is_reproducible():
    forest = KDTree(3).fit(blobs(1)[0], np.array(list("abcde"))[blobs(1)[1]])
    data = forest.to_bytes()
    assert all(name.endswith(".npy") for name in zipfile.ZipFile(io.BytesIO(data)).namelist())
    loaded = KDTree.from_bytes(data)
    assert loaded.classes_.tolist() == list("abcde")
    assert np.array_equal(loaded.predict_proba(blobs(2)[0]), forest.predict_proba(blobs(2)[0]))
    assert np.array_equal(KDTree(3).fit(*blobs(1)).forest_.weights, forest.forest_.weights)


def test_a_score_is_shown_in_the_features_own_units():
    tree = KDTree(1, KDTreeSettings(depth=1)).fit([[10], [10], [30], [30]], ["a", "a", "b", "b"])
    assert score_formula(tree.forest_, 0, 0, ["hu"], 5) in ("score0 = -2 + 0.1 * hu", "score0 = 2 - 0.1 * hu")


def test_bad_rows_and_oversized_trees_are_refused():
    tree = KDTree().fit(*blobs(1))
    assert tree.predict([]).tolist() == []
    with pytest.raises(ValueError, match="finite"):
        tree.predict(np.full((1, 12), np.nan))
    with pytest.raises(ValueError, match="12 values"):
        tree.predict([[1]])
    with pytest.raises(InputError, match="leaves"):
        KDTree(1, KDTreeSettings(depth=40)).fit(*blobs(1))


@given(st.integers(0, 2**32), recipes, st.integers(1, 40))
def test_any_recipe_on_tied_and_constant_features_counts_its_cases_consistently(seed, recipe, cases):
    random = np.random.default_rng(seed)
    rows, labels = random.integers(0, 3, (cases, 3)) * [1, 0.1, 0], random.integers(0, 3, cases)
    tree = KDTree(1, recipe, seed).fit(rows, labels)
    rules, _ = tree_rules(tree.forest_, 0)
    assert sum(rule.cases for rule in rules) == cases
    assert sum(rule.errors for rule in rules) == np.count_nonzero(tree.predict(rows) != labels)
    assert tree.predict(rows).tolist() == [tree.predict([row])[0] for row in rows]
    assert tree.predict_proba(random.normal(0, 9, (20, 3))).sum(axis=1) == pytest.approx(1)


@given(st.integers(0, 2**32), recipes)
def test_training_never_lowers_what_it_is_gated_on(seed, recipe):
    rows, labels = blobs(seed, 60, 3, noise=2)
    before, after = (KDTree(1, recipe.replace(sweeps=sweeps), seed).fit(rows, labels) for sweeps in (0, 2))
    if recipe.gate == "accuracy":
        assert accuracy(after, rows, labels) >= accuracy(before, rows, labels)
    else:
        assert after.leaf_quality() >= before.leaf_quality() - 1e-12
