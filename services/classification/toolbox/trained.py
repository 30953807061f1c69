"""A classifier that a user trained, with what it takes to apply it to new cases. This is the model file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from services.classification.learners.id3 import ID3
from services.classification.learners.kd_rules import score_formula, tree_rules
from services.classification.learners.kd_tree import MAX_FEATURES, Forest, KDTree
from services.classification.toolbox.examples import Examples
from shared.errors import InputError
from shared.records.base import Record

MAX_LABEL_CLASSES = 200

Source = Literal["table", "hand-made", "encoder"]


class TrainedClassifier(Record):
    """A fitted ID3 tree or KD-Tree, with the attributes and categories that it was trained on."""

    source: Source
    encoder_version: str | None
    attributes: list[str]
    categories: dict[str, list[str]]
    case_names: list[str]
    """The names of a KD-Tree's training cases, by which similar cases are shown."""
    model: str | Forest
    """An ID3 tree's JSON, or a KD-Tree's arrays."""

    @classmethod
    def fit(cls, classifier: ID3 | KDTree, examples: Examples, source: Source, encoder_version: str | None) -> Self:
        """Fits the classifier to labelled cases, and returns it ready to be stored."""
        classes = len(set(examples.labels))
        if not 2 <= classes <= MAX_LABEL_CLASSES:
            raise InputError(f"A classifier needs 2 to {MAX_LABEL_CLASSES} classes; these cases have {classes}")
        attributes, categories = list(examples.columns), examples.categories
        model: str | Forest
        if isinstance(classifier, ID3):
            classifier.attributes = attributes
            classifier.categorical = list(categories)
            model = classifier.fit(_mixed_rows(examples), examples.labels).to_json()
            names = []
        else:
            model = classifier.fit(_vectors(examples, categories), examples.labels).forest_
            names = examples.names
        return cls(
            source=source,
            encoder_version=encoder_version,
            attributes=attributes,
            categories=categories,
            case_names=names,
            model=model,
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        """Returns the classifier in a model file. Raises InputError if the file is not one."""
        try:
            return cls.from_bytes(path.read_bytes())
        except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(f"{path} is damaged, or was not written by `readroom classifier train`") from error

    def labels(self, examples: Examples) -> list[str]:
        """Returns the predicted label of each case."""
        classifier, rows = self._prepare(examples)
        labels: list[str] = classifier.predict(rows).tolist()
        return labels

    def explain(self, examples: Examples, similar: int) -> Iterator[dict[str, Any]]:
        """Yields each case's label and its share, with the deciding rule (ID3) or similar cases (KD-Tree)."""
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
        """Returns the lines that show one tree, counted from 1."""
        trees = 1 if isinstance(self.model, str) else len(self.model.weights)
        if tree > trees:
            raise InputError(f"There is no tree {tree}: this model has {trees}")
        if isinstance(self.model, str):
            return [str(rule) for rule in ID3.from_json(self.model).rules()]
        names = []
        for name in self.attributes:
            if name in self.categories:
                names += [f"[{name} = {value}]" for value in self.categories[name]]
            else:
                names.append(name)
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
    """Returns the cases as numbers, with one-hot categories. A category that training did not see is all 0."""
    if sum(map(len, categories.values())) > MAX_FEATURES:
        raise InputError(f"A KD-Tree takes at most {MAX_FEATURES} features, and each category counts as one")
    return np.column_stack(
        [
            column[:, None] == np.array(categories[name]) if name in categories else column
            for name, column in examples.columns.items()
        ]
    ).astype(np.float64)
