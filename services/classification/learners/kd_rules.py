"""One tree of a KD-Tree classifier as rules over its nodes' scores, and those scores as weighted sums."""

from collections.abc import Sequence

import numpy as np

from services.classification.learners.kd_tree import Forest
from services.classification.learners.rules import Condition, Rule


def tree_rules(forest: Forest, tree: int) -> tuple[list[Rule], list[int]]:
    """Returns a rule per leaf, or per node of a single class, and the nodes whose scores the rules test."""
    cuts = forest.cuts[tree]
    counts = forest.counts[tree]
    branches = forest.recipe.branches
    rules: list[Rule] = []
    tested: set[int] = set()

    def visit(node: int, path: tuple[Condition, ...], majority: int) -> None:
        if counts[node].any():
            majority = int(counts[node].argmax())
        if node >= len(cuts) or np.count_nonzero(counts[node]) <= 1:
            class_counts = dict(zip(forest.classes, counts[node].tolist(), strict=True))
            rules.append(Rule(path, forest.classes[majority], class_counts))
            return
        bounds = [-np.inf, *cuts[node].tolist(), np.inf]
        for branch in range(branches):
            if bounds[branch] < bounds[branch + 1]:
                conditions = _within(node, bounds[branch], bounds[branch + 1])
                if conditions:
                    tested.add(node)
                visit(branches * node + 1 + branch, path + conditions, majority)

    visit(0, (), 0)
    return rules, sorted(tested)


def score_formula(forest: Forest, tree: int, node: int, names: Sequence[str], most_terms: int) -> str:
    """Returns a node's score as a weighted sum in the features' own units, the most influential terms first."""
    standardised, offset = forest.weights[tree, node, :-1], forest.weights[tree, node, -1]
    weights = standardised / forest.scale
    order = np.argsort(-np.abs(standardised), kind="stable")
    terms = []
    for feature in order[:most_terms]:
        sign = "-" if weights[feature] < 0 else "+"
        terms.append(f"{sign} {abs(weights[feature]):.6g} * {names[feature]}")
    if len(order) > most_terms:
        terms.append(f"+ smaller terms ({len(order) - most_terms})")
    return f"score{node} = {offset - weights @ forest.mean:.6g} {' '.join(terms)}"


def _within(node: int, low: float, high: float) -> tuple[Condition, ...]:
    name = f"score{node}"
    match bool(np.isfinite(low)), bool(np.isfinite(high)):
        case True, True:
            return (Condition(name, "between", (round(low, 4), round(high, 4))),)
        case True, False:
            return (Condition(name, ">", round(low, 4)),)
        case False, True:
            return (Condition(name, "<=", round(high, 4)),)
    return ()
