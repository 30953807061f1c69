"""A decision tree's root-to-leaf paths, as rules that a person can read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Label = str | int | float | bool


@dataclass(frozen=True)
class Condition:
    attribute: str
    operator: Literal["<=", ">", "between", "=", "not in"]
    value: float | str | tuple[float, float] | tuple[str, ...]
    """For `between`, (low, high), meaning low < attribute <= high. For `not in`, the categories seen in training."""

    def __str__(self) -> str:
        match self.operator, self.value:
            case "between", (low, high):
                return f"{low:.10g} < {self.attribute} <= {high:.10g}"
            case _, tuple(categories):
                return f"{self.attribute} is none of {', '.join(map(str, categories))}"
            case _, str(category):
                return f"{self.attribute} = {category}"
        return f"{self.attribute} {self.operator} {self.value:.10g}"


@dataclass(frozen=True)
class Rule:
    conditions: tuple[Condition, ...]
    label: Label
    class_counts: dict[Label, int]
    """Training cases that meet the conditions, unweighted."""

    @property
    def cases(self) -> int:
        return sum(self.class_counts.values())

    @property
    def errors(self) -> int:
        return self.cases - self.class_counts.get(self.label, 0)

    def __str__(self) -> str:
        premise = f"if {' and '.join(map(str, self.conditions))} then" if self.conditions else "always"
        return f"{premise} {self.label} (cases: {self.cases}, errors: {self.errors})"


def merge_ranges(path: Iterable[Condition]) -> tuple[Condition, ...]:
    """One condition per attribute. Further down a path, a bound on the same side is always tighter."""
    tests: dict[str, dict[str, Condition]] = {}
    for condition in path:
        tests.setdefault(condition.attribute, {})[condition.operator] = condition
    merged: list[Condition] = []
    for attribute, by_operator in tests.items():
        match by_operator:
            case {">": Condition(value=float(low)), "<=": Condition(value=float(high))}:
                merged.append(Condition(attribute, "between", (low, high)))
            case _:
                merged.extend(by_operator.values())
    return tuple(merged)
