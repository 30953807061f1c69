"""What a section's `run(inputs)` returns: its method, its tables, and the targets that it judges."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

NOT_TIMED = "not timed"

Cell = str | int | float | None  # None is a peer that is not installed


def shown(cell: Cell) -> str:
    """A float gets three significant digits, or all those before the point."""
    if cell is None:
        return NOT_TIMED
    if isinstance(cell, str):
        return cell
    decimals = 0 if isinstance(cell, int) or not cell else max(0, 2 - math.floor(math.log10(abs(cell))))
    return f"{cell:,.{decimals}f}"


def row(cells: Sequence[Cell]) -> str:
    return f"| {' | '.join(map(shown, cells))} |"


def table(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    return "\n".join([row(columns), "|---" * len(columns) + "|", *map(row, rows)])


def ratio(larger: float | None, smaller: float | None) -> float | None:
    return None if larger is None or smaller is None else larger / smaller


@dataclass(frozen=True)
class Limit:
    """A target: our figure is to stay at or under a fixed one."""

    measure: str
    ours: float
    unit: str
    at_most: float

    def cells(self) -> list[Cell]:
        met = "yes" if self.ours <= self.at_most else "**no**"
        return [f"{shown(self.ours)} {self.unit}", "", "", f"{self.at_most:,g} {self.unit}", met]


@dataclass(frozen=True)
class Lead:
    """A target: our figure is to be so many times as good as a peer's, timed in the same run."""

    measure: str
    ours: float
    unit: str
    peer: str
    theirs: float | None
    times: float
    more_is_better: bool = False

    def cells(self) -> list[Cell]:
        ours, goal = f"{shown(self.ours)} {self.unit}", f"{self.times:,g} times"
        if self.theirs is None:
            return [ours, f"{self.peer}: {NOT_TIMED}", "", goal, "not judged"]
        lead = self.ours / self.theirs if self.more_is_better else self.theirs / self.ours
        met = "yes" if lead >= self.times else "**no**"
        return [ours, f"{self.peer}: {shown(self.theirs)} {self.unit}", lead, goal, met]


@dataclass(frozen=True)
class Figures:
    blocks: Sequence[str]  # paragraphs and tables in Markdown; a paragraph's lines are refilled
    targets: Sequence[Limit | Lead] = ()
