"""ID3 decision trees over continuous and categorical attributes, pruned by a pessimistic estimate of their errors."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from services.classification.learners.information_gain import Floats, best_thresholds, category_gain
from services.classification.learners.rules import Condition, Label, Rule, merge_ranges

JSON_FORMAT = "readroom-id3-1"
PRUNING_QUANTILE = 0.75


@dataclass
class Node:
    """A test on one attribute, or a leaf. Attributes and children are given by their indices."""

    counts: list[int]
    """The number of training cases of each class that reach the node."""
    attribute: int = -1
    threshold: float = 0.0
    categories: list[str] = field(default_factory=list)
    children: list[int] = field(default_factory=list)
    """Empty for a leaf. Else one child per category, or two: at or below the threshold, and above it."""


def pessimistic_error_rate(errors: float, cases: float) -> float:
    """Returns an upper estimate of a leaf's error rate: the 0.75 quantile of Beta(errors + 1, cases - errors)."""
    from scipy.special import betaincinv  # slow to import, and only training needs it

    return float(betaincinv(errors + 1, cases - errors, PRUNING_QUANTILE))


class ID3:
    """An ID3 decision tree. `estimators.ID3` wraps it for scikit-learn.

    Rows hold one value per name in `attributes`: a finite number, or anything for those in `categorical`. A split
    needs `min_cases` in two of its branches. With `class_weights`, a case counts that many times (1 for an unnamed
    class) in gains, majorities, probabilities and pruning; only the weights' ratios matter.
    """

    classes_: NDArray[Any]
    nodes_: list[Node]
    """The root first, and every parent before its children."""

    def __init__(
        self,
        attributes: Sequence[str] = (),
        *,
        categorical: Collection[str] = (),
        max_depth: int | None = None,
        min_cases: int = 1,
        class_weights: Mapping[Any, float] | None = None,
        prune: bool = True,
    ) -> None:
        self.attributes = list(attributes)
        self.categorical = sorted(categorical)
        self.max_depth = max_depth
        self.min_cases = min_cases
        self.class_weights = dict(class_weights or {})
        self.prune = prune

    def fit(self, rows: ArrayLike, labels: ArrayLike) -> Self:
        """Grows and prunes the tree on rows of shape (cases, attributes), and returns it."""
        self.attributes = self.attributes or [f"x{index}" for index in range(np.shape(rows)[1])]
        columns = self._columns(rows)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        if not 0 < len(classes) == len(columns[0]):
            raise ValueError(f"{len(columns[0])} rows and {len(classes)} labels: need one label per row, and a row")
        self._grow(columns, classes)
        if self.prune:
            self._prune()
        return self

    def predict(self, rows: ArrayLike) -> NDArray[Any]:
        """Returns the most probable class of each row."""
        labels: NDArray[Any] = self.classes_[self.predict_proba(rows).argmax(axis=1)]
        return labels

    def predict_proba(self, rows: ArrayLike) -> Floats:
        """Returns each class's weighted share of the training cases in the deciding node, as (rows, classes)."""
        columns = self._columns(rows)
        counts = np.empty((len(columns[0]), len(self.classes_)))
        waiting = [(self.nodes_[0], np.arange(len(counts)))]
        while waiting:
            node, members = waiting.pop()
            counts[members] = node.counts  # these remain for a category that has no branch
            if node.children and len(members):
                branch = _branches(node, columns[node.attribute][members])
                waiting += [(self.nodes_[child], members[branch == at]) for at, child in enumerate(node.children)]
        counts *= self._weights()
        shares: Floats = counts / counts.sum(axis=1, keepdims=True)
        return shares

    def rules(self) -> list[Rule]:
        """Returns one rule per leaf, from left to right."""
        return [self._rule(path, node) for path, node in self._leaves()]

    def rule_for(self, row: Sequence[Any] | NDArray[Any]) -> Rule:
        """Returns the rule that decides one case. A category without a branch takes its parent's majority."""
        columns = self._columns([row])
        node = self.nodes_[0]
        path = []
        while node.children:
            branch = int(_branches(node, columns[node.attribute])[0])
            if branch < 0:
                path.append(Condition(self.attributes[node.attribute], "not in", tuple(node.categories)))
                break
            path.append(self._condition(node, branch))
            node = self.nodes_[node.children[branch]]
        return self._rule(path, node)

    def to_json(self) -> str:
        """Returns the fitted tree and its settings as JSON."""
        names = ("attributes", "categorical", "max_depth", "min_cases", "prune")
        return json.dumps(
            {
                "format": JSON_FORMAT,
                "settings": {name: getattr(self, name) for name in names},
                "classes": self.classes_.tolist(),
                "weights": self._weights().tolist(),
                "nodes": [asdict(node) if node.children else {"counts": node.counts} for node in self.nodes_],
            }
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Returns the tree that `to_json` stored. Raises ValueError if the text is not such a tree."""
        stored = json.loads(text)
        if stored["format"] != JSON_FORMAT:
            raise ValueError(f"The format is {stored['format']}, not {JSON_FORMAT}")
        tree = cls(**stored["settings"], class_weights=dict(zip(stored["classes"], stored["weights"], strict=True)))
        tree.classes_ = np.array(stored["classes"])
        tree.nodes_ = [Node(**node) for node in stored["nodes"]]
        if not all(at < child < len(tree.nodes_) for at, node in enumerate(tree.nodes_) for child in node.children):
            raise ValueError("The nodes do not form a tree")
        return tree

    def _columns(self, rows: ArrayLike) -> list[NDArray[Any]]:
        table = np.asarray(rows, dtype=object if self.categorical else np.float64)
        if not table.size:
            table = table.reshape(0, len(self.attributes))
        if table.ndim != 2 or table.shape[1] != len(self.attributes):
            raise ValueError(f"Expected rows of {len(self.attributes)} values, not an array of shape {table.shape}")
        columns = []
        for name, column in zip(self.attributes, table.T, strict=True):
            if name in self.categorical:
                columns.append(np.array([_category(value) for value in column], str))
                continue
            columns.append(column.astype(np.float64))
            if not np.isfinite(columns[-1]).all():
                raise ValueError(f"{name} is not a finite number in every row")
        return columns

    def _weights(self) -> Floats:
        return np.array([self.class_weights.get(label, 1) for label in self.classes_.tolist()], np.float64)

    def _grow(self, columns: list[NDArray[Any]], classes: NDArray[np.intp]) -> None:
        """Splits each node by the test with the largest information gain, until none gains anything."""
        mass = (classes == np.arange(len(self.classes_))[:, None]) * self._weights()[:, None]
        categorical = [at for at, name in enumerate(self.attributes) if name in self.categorical]
        continuous = [at for at, name in enumerate(self.attributes) if name not in self.categorical]
        numbers = np.array([columns[at] for at in continuous]).reshape(-1, len(classes))
        branch_of = np.empty_like(classes)
        self.nodes_ = [Node(np.bincount(classes).tolist())]
        # Each attribute is sorted once: a child's order is its parent's, less the other branches' cases.
        waiting = [(self.nodes_[0], np.arange(len(classes)), numbers.argsort(axis=1), 0)]
        while waiting:
            node, members, order, depth = waiting.pop()
            if np.count_nonzero(node.counts) == 1 or depth == self.max_depth:
                continue
            gains, thresholds = np.zeros((2, len(columns)))
            if continuous:
                gains[continuous], thresholds[continuous] = best_thresholds(numbers, order, mass, self.min_cases)
            gains[categorical] = [
                category_gain(columns[at][members], mass[:, members], self.min_cases) for at in categorical
            ]
            if gains.max() <= 0:
                continue
            node.attribute = int(gains.argmax())
            node.threshold = float(thresholds[node.attribute])
            values = columns[node.attribute][members]
            if node.attribute in categorical:
                node.categories = np.unique(values).tolist()
            branch_of[members] = _branches(node, values)
            for branch in range(len(node.categories) or 2):
                taken = members[branch_of[members] == branch]
                node.children.append(len(self.nodes_))
                self.nodes_.append(Node(np.bincount(classes[taken], minlength=len(mass)).tolist()))
                child_order = order[branch_of[order] == branch].reshape(-1, len(taken))
                waiting.append((self.nodes_[-1], taken, child_order, depth + 1))

    def _prune(self) -> None:
        """Collapses each subtree that costs no less than one leaf, and drops the nodes that are cut off."""
        counts = np.array([node.counts for node in self.nodes_])
        weighted = counts * self._weights()
        weighted *= counts[0].sum() / weighted[0].sum()  # weights shift the evidence; they add none
        costs = [row.sum() * pessimistic_error_rate(row.sum() - row.max(), row.sum()) for row in weighted]
        for at, node in reversed(list(enumerate(self.nodes_))):
            subtree_cost = sum(costs[child] for child in node.children)
            if node.children and subtree_cost < costs[at]:
                costs[at] = subtree_cost
            else:
                self.nodes_[at] = Node(node.counts)
        reachable = self.nodes_[:1]
        for node in reachable:
            children = [self.nodes_[child] for child in node.children]
            node.children = list(range(len(reachable), len(reachable) + len(children)))
            reachable += children
        self.nodes_ = reachable

    def _leaves(self) -> Iterator[tuple[list[Condition], Node]]:
        waiting: list[tuple[list[Condition], Node]] = [([], self.nodes_[0])]
        while waiting:
            path, node = waiting.pop()
            if not node.children:
                yield path, node
            for branch, child in reversed(list(enumerate(node.children))):
                waiting.append(([*path, self._condition(node, branch)], self.nodes_[child]))

    def _condition(self, node: Node, branch: int) -> Condition:
        name = self.attributes[node.attribute]
        if node.categories:
            return Condition(name, "=", node.categories[branch])
        return Condition(name, ">" if branch else "<=", float(node.threshold))

    def _rule(self, path: list[Condition], node: Node) -> Rule:
        classes: list[Label] = self.classes_.tolist()
        label = classes[int((self._weights() * node.counts).argmax())]
        return Rule(merge_ranges(path), label, dict(zip(classes, node.counts, strict=True)))


def _category(value: object) -> str:
    """Returns a category as text. The codes 2 and 2.0 are one, since NumPy and pandas turn either into the other."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _branches(node: Node, values: NDArray[Any]) -> NDArray[np.intp]:
    """Returns the branch that each value takes, or -1 for a category without one."""
    if node.categories:
        return np.where(np.isin(values, node.categories), np.searchsorted(node.categories, values), -1)
    return (values > node.threshold).astype(np.intp)
