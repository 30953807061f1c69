import pickle

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from services.classification.learners import ID3, KDTree
from tests.tennis import ATTRIBUTES, LABELS, ROWS, RULES


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [ID3(), KDTree()], ids=repr)
def test_scikit_learns_checks_pass(estimator):
    assert "failed" not in {check["status"] for check in check_estimator(estimator)}


@pytest.mark.parametrize(("estimator", "parameter"), [(ID3(), "id3__max_depth"), (KDTree(), "kdtree__depth")])
def test_a_search_over_a_pipeline_finds_the_depth_that_three_classes_need(estimator, parameter):
    rows, labels = load_iris(return_X_y=True)
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator), {parameter: [1, 2]}, cv=3).fit(rows, labels)
    assert search.best_params_ == {parameter: 2}
    assert pickle.loads(pickle.dumps(search)).score(rows, labels) > 0.9


@pytest.mark.parametrize("categorical", [["outlook", "windy"], [0, 3]])
def test_categories_are_named_or_numbered(categorical):
    tree = ID3(ATTRIBUTES, categorical=categorical).fit(ROWS, LABELS)
    assert [str(rule) for rule in tree.rules()] == RULES
    assert [rule.label for rule in tree.explain(ROWS)] == tree.predict(ROWS).tolist() == LABELS


@pytest.mark.parametrize(("fitted_as", "asked_as"), [(int, float), (float, int)])
def test_a_code_is_the_same_category_as_an_integer_and_as_a_float(fitted_as, asked_as):
    codes = np.array([[0], [1], [2]])
    tree = ID3(categorical="x0", prune=False).fit(codes.astype(fitted_as), ["a", "b", "c"])
    assert tree.predict(codes.astype(asked_as)).tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    "estimator",
    [
        KDTree(branches=1),
        KDTree(0),
        KDTree(cuts="no"),
        ID3(categorical=["no"]),
        ID3(categorical=[1]),
        ID3(class_weights="balanced"),
        ID3(class_weights={"1": 5}),
    ],
)
def test_unfit_parameters_are_refused(estimator):
    with pytest.raises(ValueError, match=r"branches|trees|cuts|categorical|class_weights"):
        estimator.fit([[0], [1]], [0, 1])
