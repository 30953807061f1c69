"""A classifier that a user trained, with what it takes to apply it to new cases. This is the model file."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from services.classification.learners.id3 import ID3
from services.classification.learners.kd_rules import score_formula, tree_rules
from services.classification.learners.kd_tree import MAX_FEATURES, Forest, KDTree
from services.classification.toolbox.examples import Examples
from shared.errors import InputError
from shared.records.base import Record

MAX_CLASSES = 200

Source = Literal["table", "hand-made", "encoder"]


class Trained(Record):
    source: Source
    encoder_version: str | None
    attributes: list[str]
    categories: dict[str, list[str]]
    case_names: list[str]
    """Of a KD-Tree's training cases, to name the similar ones."""
    model: str | Forest
    """An ID3 tree's JSON, or a KD-Tree's arrays."""

    @classmethod
    def fit(cls, classifier: ID3 | KDTree, examples: Examples, source: Source, encoder_version: str | None) -> Self:
        classes = len(set(examples.labels))
        if not 2 <= classes <= MAX_CLASSES:
            raise InputError(f"A classifier needs 2 to {MAX_CLASSES} classes; these cases have {classes}")
        attributes, categories = list(examples.columns), examples.categories
        model: str | Forest
        if isinstance(classifier, ID3):
            classifier.attributes, classifier.categorical = attributes, list(categories)
            model, names = classifier.fit(_mixed_rows(examples), examples.labels).to_json(), []
        else:
            model, names = classifier.fit(_vectors(examples, categories), examples.labels).forest_, examples.names
        return cls(
            source=source,
            encoder_version=encoder_version,
            attributes=attributes,
            categories=categories,
            case_names=names,
            model=model,
        )

    def labels(self, examples: Examples) -> list[str]:
        classifier, rows = self._prepare(examples)
        labels: list[str] = classifier.predict(rows).tolist()
        return labels

    def explained(self, examples: Examples, similar: int) -> Iterator[dict[str, Any]]:
        """Each case's label and that label's share, with the rule that decided (ID3) or similar cases (KD-Tree)."""
        classifier, rows = self._prepare(examples)
        for name, row, shares in zip(examples.names, rows, classifier.predict_proba(rows), strict=True):
            result = {"case": name, "label": str(classifier.classes_[shares.argmax()]), "share": float(shares.max())}
            if isinstance(classifier, ID3):
                result["rule"] = str(classifier.rule_for(row))
            elif similar:
                result["similar"] = [
                    {"case": self.case_names[case.index], "label": case.label, "distance": case.distance}
                    for case in classifier.similar(row, similar)
                ]
            yield result

    def rules(self, tree: int, most_terms: int) -> list[str]:
        """The lines that show one tree, counted from 1."""
        trees = 1 if isinstance(self.model, str) else len(self.model.weights)
        if tree > trees:
            raise InputError(f"There is no tree {tree}: this model has {trees}")
        if isinstance(self.model, str):
            return [str(rule) for rule in ID3.from_json(self.model).rules()]
        names = [
            feature
            for name in self.attributes
            for feature in ([f"[{name} = {value}]" for value in self.categories.get(name, [])] or [name])
        ]
        rules, nodes = tree_rules(self.model, tree - 1)
        formulas = [score_formula(self.model, tree - 1, node, names, most_terms) for node in nodes]
        return [f"Tree {tree} of {trees}", *map(str, rules), "", *formulas]

    def _prepare(self, examples: Examples) -> tuple[ID3 | KDTree, NDArray[Any]]:
        if isinstance(self.model, str):
            return ID3.from_json(self.model), _mixed_rows(examples)
        return KDTree.from_forest(self.model), _vectors(examples, self.categories)


def _mixed_rows(examples: Examples) -> NDArray[Any]:
    return np.array(list(examples.columns.values()), object if examples.categories else np.float64).T


def _vectors(examples: Examples, categories: dict[str, list[str]]) -> NDArray[np.float64]:
    """Each category becomes a feature that is 1 or 0; one that training did not see leaves them all 0."""
    if sum(map(len, categories.values())) > MAX_FEATURES:
        raise InputError(f"A KD-Tree takes at most {MAX_FEATURES} features, and each category counts as one")
    return np.column_stack(
        [
            column[:, None] == np.array(categories[name]) if name in categories else column
            for name, column in examples.columns.items()
        ]
    ).astype(np.float64)
