"""What an expert says of a finding, and what is learnt from it."""

import hashlib
from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from shared.records.base import Record

HELD_OUT_SHARE = 0.3


def is_held_out(patient: str) -> bool:
    """For good, so that no later model has learnt from the patients that it is compared on."""
    return hashlib.sha256(patient.encode()).digest()[0] < 256 * HELD_OUT_SHARE


class Point(Record):
    """On the source's pixel grid, counted from 0. Slices count from the foot."""

    model_config = ConfigDict(extra="forbid")

    column: int = Field(ge=0)
    row: int = Field(ge=0)
    slice: int = Field(0, ge=0)


class MarkRequest(Record):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    action: Literal["confirm", "reject", "relabel", "missed"]
    by: str = Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]+$", description="Who says so")
    finding: int | None = Field(None, ge=0, description="Index into the report's findings; not for `missed`")
    label: str | None = Field(None, description="The right label; for `relabel` and `missed`")
    point: Point | None = Field(None, description="Inside the lesion; for `missed`")
    revision: int | None = Field(None, description="If given, the mark is refused once the case has a newer one")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needed = {"relabel": {"finding", "label"}, "missed": {"label", "point"}}.get(self.action, {"finding"})
        if needed != {name for name in ("finding", "label", "point") if getattr(self, name) is not None}:
            raise ValueError(f"{self.action} takes {' and '.join(sorted(needed))}, and nothing else")
        return self


class Example(Record):
    """One region with a known answer."""

    patient: str  # a pseudonym, by which examples are split
    label: str | None  # None: it is not disease
    claimed: str | None = None  # the label that was in question
    descriptors: dict[str, float]
    offered: bool = True  # False for a lesion that never reached the rules, so that no rule can find it


class ShippedExamples(Record):
    learning: list[Example]
    held_out: list[Example]


class Mark(MarkRequest):
    id: str
    case_id: str
    at: str  # ISO 8601, in UTC
    exam: str
    models: dict[str, str]  # that computed the descriptors
    examples: list[Example]


class Tally(Record):
    """How one model does on examples that it did not learn from."""

    found: int
    named_rightly: int
    false_alarms: int


class Comparison(Record):
    source: str
    patients: int
    lesions: int
    other_regions: int
    old: Tally
    new: Tally
    lost: int  # lesions that the old model finds and the new one does not


class Lesson(Record):
    """The outcome of `readroom learn`."""

    marks: int
    replaces: str  # the version that it was compared with
    removed: list[str]
    added: list[str]
    comparisons: list[Comparison]

    @property
    def loses_sensitivity(self) -> bool:
        return any(comparison.lost for comparison in self.comparisons)
