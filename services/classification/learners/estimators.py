"""ID3 and the KD-Tree as scikit-learn estimators. The stages use the plain classes, which import far more quickly."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from services.classification.learners import id3, kd_tree
from services.classification.learners.information_gain import Floats
from services.classification.learners.kd_training import Cuts, Gate, KDTreeSettings, Start
from services.classification.learners.rules import Rule


class _Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Checks the data as scikit-learn expects, and leaves the work to the fitted `tree_`."""

    tree_: id3.ID3 | kd_tree.KDTree
    classes_: NDArray[Any]

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Returns the most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[best]
        return labels

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Returns each class's share of the training cases in each row's leaf, as (rows, classes)."""
        rows = self._checked_rows(X)
        return self.tree_.predict_proba(rows)

    def _dtype(self) -> type:
        return np.float64

    def _checked_rows(self, X: ArrayLike) -> NDArray[Any]:
        check_is_fitted(self)
        rows: NDArray[Any] = validate_data(self, X, dtype=self._dtype(), reset=False)
        return rows

    def _checked_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
        rows, labels = validate_data(self, X, y, dtype=self._dtype())
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        return rows, labels


class ID3(_Classifier):
    """An ID3 decision tree over numbers and categories, pruned by a pessimistic estimate of its errors.

    `attributes` names the columns in rules; by default a data frame's names, or x0, x1 and so on. `categorical` lists
    the columns that hold categories, by name or index. A split needs `min_cases` in two of its branches. With
    `class_weights`, a case of a named class counts that many times.

    >>> tree = ID3(["hu"]).fit([[25], [30], [35], [60], [65], [70]], ["brain"] * 3 + ["blood"] * 3)
    >>> for rule in tree.rules():
    ...     print(rule)
    if hu <= 47.5 then brain (cases: 3, errors: 0)
    if hu > 47.5 then blood (cases: 3, errors: 0)
    """

    tree_: id3.ID3

    def __init__(
        self,
        attributes: Sequence[str] | None = None,
        *,
        categorical: Collection[str | int] = (),
        max_depth: int | None = None,
        min_cases: int = 1,
        class_weights: Mapping[Any, float] | None = None,
        prune: bool = True,
    ) -> None:
        self.attributes = attributes
        self.categorical = categorical
        self.max_depth = max_depth
        self.min_cases = min_cases
        self.class_weights = class_weights
        self.prune = prune

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Grows the tree on rows `X` of shape (cases, attributes) with labels `y`, and returns the estimator."""
        check_scalar(self.min_cases, "min_cases", Integral, min_val=1)
        if self.max_depth is not None:
            check_scalar(self.max_depth, "max_depth", Integral, min_val=1)
        rows, labels = self._checked_training_data(X, y)
        self._check_class_weights()
        names = self._attribute_names()
        self.tree_ = id3.ID3(
            names,
            categorical=self._categorical_names(names),
            max_depth=self.max_depth,
            min_cases=self.min_cases,
            class_weights=self.class_weights,
            prune=self.prune,
        ).fit(rows, labels)
        return self

    def rules(self) -> list[Rule]:
        """Returns one rule per leaf. A rule prints as a sentence."""
        check_is_fitted(self)
        return self.tree_.rules()

    def explain(self, X: ArrayLike) -> list[Rule]:
        """Returns the rule that decides each row."""
        return [self.tree_.rule_for(row) for row in self._checked_rows(X)]

    def _dtype(self) -> type:
        return object if len(self.categorical) else np.float64

    def _check_class_weights(self) -> None:
        weights = {} if self.class_weights is None else self.class_weights
        if not isinstance(weights, Mapping) or not all(weight > 0 for weight in weights.values()):
            raise ValueError("class_weights must map classes to positive numbers")
        classes = set(self.classes_.tolist())
        unknown = set(weights) - classes
        if unknown and not classes <= set(weights):  # a fold of a cross-validation may lack a class
            raise ValueError(f"class_weights names {unknown}, but the classes are {classes}")

    def _categorical_names(self, names: list[str]) -> list[str]:
        columns = [self.categorical] if isinstance(self.categorical, str) else self.categorical
        name_of = {key: name for index, name in enumerate(names) for key in (name, index, index - len(names))}
        if unknown := [column for column in columns if column not in name_of]:
            raise ValueError(f"categorical names {unknown}, which are not among the attributes {names}")
        return [name_of[column] for column in columns]

    def _attribute_names(self) -> list[str]:
        if self.attributes is not None:
            return list(self.attributes)
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        return [f"x{index}" for index in range(self.n_features_in_)]


class KDTree(_Classifier):
    """The KD-Tree classifier: an oblique decision tree, or with several `trees` a forest. It is no spatial index.

    The parameters are the options of `readroom classifier train`, with `random_state` for its `--seed`.

    >>> tree = KDTree().fit([[0, 1], [1, 0], [8, 9], [9, 8]], ["low", "low", "high", "high"])
    >>> tree.predict([[7, 9]]).tolist(), tree.similar([[7, 9]], count=1)[0][0].index
    (['high'], 2)
    """

    tree_: kd_tree.KDTree

    def __init__(
        self,
        trees: int = 1,
        *,
        branches: int = 2,
        depth: int | None = None,
        start: Start = "discriminant",
        cuts: Cuts = "gain",
        sweeps: int = 20,
        gate: Gate = "accuracy",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.trees = trees
        self.branches = branches
        self.depth = depth
        self.start = start
        self.cuts = cuts
        self.sweeps = sweeps
        self.gate = gate
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Trains the trees on rows `X` of shape (cases, features) with labels `y`, and returns the estimator."""
        check_scalar(self.trees, "trees", Integral, min_val=1)
        check_scalar(self.branches, "branches", Integral, min_val=2)
        if self.depth is not None:
            check_scalar(self.depth, "depth", Integral, min_val=1)
        settings = KDTreeSettings(**{name: getattr(self, name) for name in KDTreeSettings.model_fields})
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(np.iinfo(np.int32).max)
        rows, labels = self._checked_training_data(X, y)
        self.tree_ = kd_tree.KDTree(self.trees, settings, int(seed)).fit(rows, labels)
        return self

    def similar(self, X: ArrayLike, count: int = 5) -> list[list[kd_tree.SimilarCase]]:
        """Returns, for each row, up to `count` training cases that share a leaf with it, the nearest first."""
        check_scalar(count, "count", Integral, min_val=0)
        return [self.tree_.similar(row, count) for row in self._checked_rows(X)]
