"""A decision tree's root-to-leaf paths, as rules that a person can read."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

Label = str | int | float | bool
Range = tuple[float, float]  # above the first, up to the second
UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Condition:
    """A test on one attribute, such as `humidity <= 77.5`."""

    attribute: str
    operator: Literal["<=", ">", "between", "=", "not in"]
    value: float | str | tuple[float, float] | tuple[str, ...]
    """For `between`, (low, high), meaning low < attribute <= high. For `not in`, the categories seen in training."""

    @property
    def range(self) -> Range:
        """Returns the values that meet a condition on a continuous attribute, as (above, up to)."""
        match self.operator, self.value:
            case "between", (low, high):
                return float(low), float(high)
            case ">", float(low):
                return low, math.inf
            case "<=", float(high):
                return -math.inf, high
        raise ValueError(f"{self.attribute} is not continuous")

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
    """The label that a case gets when it meets every condition."""

    conditions: tuple[Condition, ...]
    label: Label
    class_counts: dict[Label, int]
    """The number of training cases of each class that meet the conditions, unweighted."""

    @property
    def cases(self) -> int:
        """Returns the number of training cases that meet the conditions."""
        return sum(self.class_counts.values())

    @property
    def errors(self) -> int:
        """Returns how many of those training cases have another label."""
        return self.cases - self.class_counts.get(self.label, 0)

    def covers(self, values: Mapping[str, float]) -> bool:
        """Returns whether the values meet every condition, each of which must be on a continuous attribute.

        An attribute that was not measured is not tested.
        """
        ranges = {condition.attribute: condition.range for condition in self.conditions}
        return all(low < values[name] <= high for name, (low, high) in ranges.items() if name in values)

    def __str__(self) -> str:
        conditions = " and ".join(map(str, self.conditions))
        premise = f"if {conditions} then" if conditions else "always"
        return f"{premise} {self.label} (cases: {self.cases}, errors: {self.errors})"


def intersection(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """Returns one condition per continuous attribute, which holds where all of those on that attribute do."""
    ranges: dict[str, Range] = {}
    for condition in conditions:
        low, high = ranges.get(condition.attribute, UNBOUNDED)
        ranges[condition.attribute] = max(low, condition.range[0]), min(high, condition.range[1])
    return tuple(_condition_for(attribute, *bounds) for attribute, bounds in ranges.items())


def _condition_for(attribute: str, low: float, high: float) -> Condition:
    if math.isinf(low):
        return Condition(attribute, "<=", high)
    if math.isinf(high):
        return Condition(attribute, ">", low)
    return Condition(attribute, "between", (low, high))


def merge_ranges(path: Iterable[Condition]) -> tuple[Condition, ...]:
    """Returns a path's conditions with one per attribute. A later bound on the same side is always tighter."""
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
