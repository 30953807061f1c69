import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from services.classification.learners.id3 import ID3, pessimistic_error_rate
from services.classification.learners.information_gain import best_thresholds, category_gain, entropy
from services.classification.learners.rules import Condition
from tests.tennis import ATTRIBUTES, LABELS, ROWS, RULES

OUTLOOK, TEMPERATURE, HUMIDITY, WINDY = (np.array(column) for column in zip(*ROWS, strict=True))
MASS = (np.array(LABELS) == np.array([["no"], ["yes"]])) * 1.0


def near(value):
    return pytest.approx(value, abs=1e-6)


def tennis_tree(**options):
    return ID3(ATTRIBUTES, categorical=["outlook", "windy"], **options).fit(ROWS, LABELS)


def test_entropies_and_gains():
    sunny, bins = OUTLOOK == "sunny", np.digitize(TEMPERATURE, [21, 27])
    assert [entropy(MASS.sum(axis=1)), entropy(MASS[:, sunny].sum(axis=1))] == near([0.940286, 0.970951])
    gains = [category_gain(column, MASS) for column in (OUTLOOK, WINDY, bins, HUMIDITY <= 75)]
    assert gains == near([0.246750, 0.102244, 0.029223, 0.090276])
    gains = [category_gain(column[sunny], MASS[:, sunny]) for column in (HUMIDITY <= 75, bins, WINDY)]
    assert gains == near([0.970951, 0.570951, 0.170951])


def test_best_binary_splits():
    columns = np.array([HUMIDITY, TEMPERATURE], float)
    gains, thresholds = best_thresholds(columns, columns.argsort(axis=1), MASS)
    assert gains == near([0.102244, 0.113401])
    assert thresholds.tolist() == [82.5, 29]


def test_the_tennis_tree():
    tree = tennis_tree(prune=False)
    assert [str(rule) for rule in tree.rules()] == RULES
    assert tree.predict(ROWS).tolist() == LABELS


def test_an_unseen_category_takes_the_parents_majority():
    row = ["fog", 20, 99, "yes"]
    assert tennis_tree().predict([row]).tolist() == ["yes"]
    assert str(tennis_tree().rule_for(row)).startswith("if outlook is none of overcast, rain, sunny then yes")


def test_pruning_collapses_a_split_that_explains_one_case():
    assert [pessimistic_error_rate(0, 6), pessimistic_error_rate(1, 16)] == near([0.206299, 0.159611])
    rows, labels = [["a"]] * 6 + [["b"]] * 9 + [["c"]], [0] * 15 + [1]
    assert len(ID3(["kind"], categorical=["kind"], prune=False).fit(rows, labels).rules()) == 3
    (rule,) = ID3(["kind"], categorical=["kind"]).fit(rows, labels).rules()
    assert str(rule) == "always 0 (cases: 16, errors: 1)"


def test_repeated_tests_merge_into_a_range():
    tree = ID3(["hu"]).fit(np.arange(30)[:, None], np.repeat(["brain", "blood", "bone"], 10))
    assert tree.rule_for([15]).conditions == (Condition("hu", "between", (9.5, 19.5)),)
    assert str(tree.rule_for([15])) == "if 9.5 < hu <= 19.5 then blood (cases: 10, errors: 0)"
    assert tree.rule_for([25]).conditions == (Condition("hu", ">", 19.5),)


def test_weights_change_the_majority_but_not_the_counts():
    tree = ID3(class_weights={True: 9}).fit(np.zeros((4, 1)), [False, False, False, True])
    assert str(tree.rule_for([0])) == "always True (cases: 4, errors: 3)"
    assert ID3.from_json(tree.to_json()).predict_proba([[0]]).tolist() == [[0.25, 0.75]]


def test_neighbouring_floats_and_very_deep_trees():
    low = np.nextafter(1, 2)
    rows = [[low], [np.nextafter(low, 2)]]
    assert ID3(prune=False).fit(rows, [0, 1]).predict(rows).tolist() == [0, 1]
    rows, labels = np.arange(1100)[:, None], np.arange(1100) % 2
    assert np.array_equal(ID3.from_json(ID3(prune=False).fit(rows, labels).to_json()).predict(rows), labels)


def test_bad_rows_and_files_are_refused():
    tree = tennis_tree()
    assert tree.predict([]).tolist() == []
    with pytest.raises(ValueError, match="humidity"):
        tree.predict([["sunny", 20, np.nan, "no"]])
    with pytest.raises(ValueError, match="4 values"):
        tree.predict([["sunny", 20]])
    stored = json.loads(tree.to_json())
    stored["nodes"][0]["children"][0] = 0
    with pytest.raises(ValueError, match="tree"):
        ID3.from_json(json.dumps(stored))


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(1, 6), st.booleans())
def test_rules_partition_the_cases_and_agree_with_predictions(seed, max_depth, min_cases, prune):
    random = np.random.default_rng(seed)
    rows, labels = random.integers(0, 6, (40, 3)), random.integers(0, 3, 40)
    fitted = ID3(max_depth=max_depth, min_cases=min_cases, prune=prune).fit(rows, labels)
    tree = ID3.from_json(fitted.to_json())
    rules, deciding = tree.rules(), [tree.rule_for(row) for row in rows]
    assert [rule.label for rule in deciding] == fitted.predict(rows).tolist()
    assert all(rule.cases == deciding.count(rule) >= min_cases and len(rule.conditions) <= max_depth for rule in rules)
    assert sum(rule.errors for rule in rules) == np.count_nonzero(tree.predict(rows) != labels)
