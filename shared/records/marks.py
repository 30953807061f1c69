"""What an expert says of a finding, and what is learnt from it."""

import hashlib
import math
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from shared.records.base import Record
from shared.records.report import Side

HELD_OUT_SHARE = 0.3
SAME_LESION_PX = 10  # between two points on a slice: about the ring that the viewer draws round one
Name = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]+$")]


def is_held_out(patient: str) -> bool:
    """Returns whether a patient's examples are kept for testing.

    The answer for a pseudonym never changes, so no later model has learnt from the patients that it is compared on.
    """
    return hashlib.sha256(patient.encode()).digest()[0] < 256 * HELD_OUT_SHARE


class Point(Record):
    """A place on the source's pixel grid, counted from 0. Slices count from the foot."""

    model_config = ConfigDict(extra="forbid")

    column: int = Field(ge=0)
    row: int = Field(ge=0)
    slice: int = Field(0, ge=0)


class MarkRequest(Record):
    """An expert's statement that a finding is right, wrong or mislabelled, or that a lesion was missed."""

    model_config = ConfigDict(
        extra="forbid", str_strip_whitespace=True, json_schema_extra={"examples": [{"action": "confirm", "finding": 0}]}
    )

    action: Literal["confirm", "reject", "relabel", "missed"]
    by: Name | None = Field(None, description="Who says so, if not the caller. It may not be a user's name")
    finding: int | None = Field(None, ge=0, description="Index into the report's findings; not for `missed`")
    label: str | None = Field(None, description="The right label; for `relabel` and `missed`")
    point: Point | None = Field(None, description="Inside the lesion; for `missed`")
    revision: int | None = Field(None, description="If given, the mark is refused once the case has a newer one")

    @model_validator(mode="after")
    def _check_fields_of_action(self) -> Self:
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
    """The examples that come with Readroom: those that its rules learnt from, and those that test them."""

    learning: list[Example]
    held_out: list[Example]


class MarkedFinding(Record):
    """The finding or lesion that a mark is about, as it was in the revision that was marked."""

    label: str = ""
    side: Side | None = None
    tooth: int | None = None
    image: int | None = None  # of a mount, from 1
    key_slice: int | None = None
    key_image: int | None = None  # the PACS's number for that slice
    volume_ml: float | None = None
    box: tuple[int, int, int, int] | None = None  # x0, y0, x1, y1 in source pixels

    @property
    def identity(self) -> tuple[object, ...]:
        """Returns what tells the finding from the others of its case, in any revision."""
        return self.label, self.side, self.tooth or self.box

    def __str__(self) -> str:
        parts = [self.label, f"tooth {self.tooth}" if self.tooth else self.side]
        if self.image is not None:
            parts.append(f"image {self.image}")
        if self.volume_ml is not None:
            parts.append(f"{self.volume_ml:.1f} mL")
        if self.key_image is not None:
            parts.append(f"image {self.key_image}")
        elif self.key_slice is not None:
            parts.append(f"slice {self.key_slice + 1}")
        return ", ".join(filter(None, parts))


class Mark(MarkRequest):
    """A stored mark, with its author and the examples that it gives."""

    model_config = ConfigDict(json_schema_extra=None)

    by: str = Field(description="Who says so")
    token: str | None = Field(None, description="The name of the API token that sent it, which alone vouches for `by`")
    about: MarkedFinding | None = None
    replaced_by: str | None = Field(None, description="The id of the same author's later mark on the same thing")
    id: str
    case_id: str
    at: str  # ISO 8601, in UTC
    exam: str
    models: dict[str, str]  # the models that computed the descriptors
    examples: list[Example]

    @property
    def author(self) -> tuple[str | None, str]:
        """Returns the token's name and the author's. A token that gives someone's name is not that person."""
        return self.token, self.by.casefold()

    def replaces(self, earlier: "Mark") -> bool:
        """Returns whether the two marks, of one case, are one author's on the same finding or the same added lesion."""
        if self.author != earlier.author:
            return False
        if self.point and earlier.point:
            if self.exam == "head_ct":
                apart_px = math.hypot(self.point.column - earlier.point.column, self.point.row - earlier.point.row)
                return self.point.slice == earlier.point.slice and apart_px <= SAME_LESION_PX
            return self.about == earlier.about  # the same condition of the same tooth
        if self.point or earlier.point:
            return False
        if self.revision == earlier.revision:
            return self.finding == earlier.finding
        return bool(self.about and earlier.about and self.about.identity == earlier.about.identity)


class ModelCounts(Record):
    """How one model does on examples that it did not learn from."""

    found: int
    named_rightly: int
    false_alarms: int


class ModelComparison(Record):
    """How the old and the new model do on one set of held-out examples."""

    source: str
    patients: int
    lesions: int
    other_regions: int
    old: ModelCounts
    new: ModelCounts
    lost: int  # lesions that the old model finds and the new one does not


class ConflictingMark(Record):
    """One of several marks that give the same region different labels."""

    mark_id: str
    case_id: str  # empty once the case is deleted
    by: str
    label: str | None  # None: it is not disease


class LearningResult(Record):
    """The outcome of `readroom learn`."""

    marks: int
    replaces: str  # the version that it was compared with
    removed: list[str]
    added: list[str]
    comparisons: list[ModelComparison]
    learnt_from: list[str] = Field(default_factory=list, description="The ids of the marks that shaped the model")
    retracted: int = Field(
        default=0, description="How many of those have since been withdrawn, replaced or contradicted"
    )
    contradictions: list[list[ConflictingMark]] = Field(default_factory=list, description="Marks that were left out")

    @property
    def loses_sensitivity(self) -> bool:
        """Returns whether the new model misses any held-out lesion that the old one finds."""
        return any(comparison.lost for comparison in self.comparisons)
