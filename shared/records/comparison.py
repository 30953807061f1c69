"""How a head CT differs from the same patient's prior one: the report's field `comparison`."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from shared.records.base import Record
from shared.records.viewing import Window

Change = Literal["larger", "new", "not_compared", "smaller", "gone", "unchanged"]  # the gravest first
COMPARED_EXAM = "head_ct"
PICTURE_FILE = "comparison.png"


class PriorScan(Record):
    """Which scan was compared with."""

    case_id: str | None = Field(default=None, description="Null if it was given as a path.")
    study_uid: str | None = None
    series_uid: str | None = None
    studied_at: str | None = None
    hours_earlier: float | None = None

    @property
    def in_words(self) -> str:
        """Returns a name such as "the CT 5 h earlier". It has no date, since alerts quote it that name no patient."""
        if self.hours_earlier is None:
            return "the prior CT"
        if self.hours_earlier < 1:
            return f"the CT {60 * self.hours_earlier:.0f} min earlier"
        if self.hours_earlier < 48:
            return f"the CT {self.hours_earlier:.0f} h earlier"
        return f"the CT {self.hours_earlier / 24:.0f} days earlier"

    @property
    def date_in_words(self) -> str:
        """Returns the study's date and time as far as they are known, such as "2026-03-01 14:05"."""
        return (self.studied_at or "")[:16].replace("T", " ")


class LesionChange(Record):
    """One lesion of this scan, or one that only the prior's read outlined."""

    change: Change
    label: str
    side: Literal["left", "right", "midline"] | None
    finding: int | None = Field(description="Index into `findings`. Null if this read did not outline it.")
    volume_ml: float | None = Field(description="Null if this scan does not show its place.")
    prior_volume_ml: float | None = Field(description="Measured again, as this scan was. Null if not compared.")
    prior_reported_ml: float = Field(description="What the prior's own read outlined there.")
    key_slice: int = Field(description="Index into `slice_scores`.")
    prior_key_slice: int = Field(description="The prior's nearest slice.")
    explanation: str


class Comparison(Record):
    """The change since the prior scan, or why there is none to give."""

    change: Change = Field(description="Of the scan as a whole: the gravest among its lesions.")
    summary: str = Field(description="The sentence that ends the report's summary.")
    reason: str | None = Field(default=None, description="A code, if the scans could not be compared at all.")
    prior: PriorScan | None = Field(description="Null once it has been deleted, or corrected to another patient.")
    lesions: list[LesionChange] = Field(default_factory=list, description="The gravest first.")
    skull_correlation: float | None = Field(default=None, description="After registration; 1 is a perfect fit.")

    @property
    def doubts_a_negative(self) -> bool:
        """Returns whether a lesion of the prior, which this read did not outline, cannot be said to have gone."""
        return any(lesion.finding is None and lesion.change != "gone" for lesion in self.lesions)

    @classmethod
    def refused(cls, prior: PriorScan | None, reason: str, why: str) -> "Comparison":
        """Returns the comparison of scans that could not be compared. `why` is a clause without patient data."""
        name = (prior or PriorScan()).in_words
        return cls(change="not_compared", summary=f"Not compared with {name}: {why}.", reason=reason, prior=prior)


WITHDRAWN = Comparison.refused(None, "withdrawn", "it was deleted, or has proved to be another patient's")


class MatchedSlice(Record):
    """A slab of this scan, and the prior resliced in the same plane. Arrays are (2, row, column), the prior's first."""

    hu: NDArray[np.int16]
    outlined: NDArray[np.bool_]
    spacing_mm: tuple[float, float]
    names: tuple[str, str]  # such as "image 17"
    caption: str
    window: Window = "brain"


class MatchedSlices(Record):
    """The slices that the picture shows side by side."""

    pairs: list[MatchedSlice]
