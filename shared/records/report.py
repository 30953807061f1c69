"""The report of a case, as `report.json` holds it, and its parts."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, SerializeAsAny

from shared.records.base import Record
from shared.records.comparison import Comparison

Outcome = Literal["suspected", "nothing_detected", "inconclusive", "not_analysed"]
Side = Literal["left", "right", "midline"]

NOTICE = "For research and evaluation only. Not a certified medical device. A clinician must read the images."
NO_BLOOD, BLOOD_NOT_RULED_OUT = "No haemorrhage detected.", "Haemorrhage cannot be ruled out."


class Reason(Record):
    """Why something was not read or not concluded: a code for programs, and a message for people."""

    code: str
    message: str


OWN_RESULT = Reason(code="own_result", message="a result made by Readroom")
DUPLICATE = Reason(code="duplicate", message="another file has the same SOP Instance UID")
MISSED_BLOOD = Reason(code="missed_blood", message="There may be blood that this read did not outline.")
TWO_PATIENTS = Reason(
    code="identity_conflict",
    message="Images of another patient have the same Study Instance UID, so these are quarantined.",
)


class Finding(Record):
    """One thing that a read suspects. Each exam adds fields of its own."""

    model_config = ConfigDict(extra="allow")

    label: str
    score: float  # 0 to 1
    side: Side | None  # the patient's
    explanation: str
    descriptors: list[dict[str, float]] = Field(default_factory=list)  # of each region, largest first; marks keep them

    @classmethod
    def of(cls, finding: "Finding") -> Self:
        """Returns a finding as this subclass. A stored report holds plain findings, with the exam's fields untyped."""
        return cls.model_validate(finding.model_dump())


class Measurement(Record):
    """A figure that has not been validated against clinical truth."""

    model_config = ConfigDict(extra="allow")

    name: str
    value: float
    unit: str
    validated: bool = False


class Verdict(Record):
    """What classification concludes about a case."""

    outcome: Outcome
    summary: str
    reason: Reason | None = None
    score: float | None = None
    slice_scores: list[float] | None = None
    findings: list[SerializeAsAny[Finding]] = Field(default_factory=list)
    # What was found besides that for which the exam is read. These change neither `outcome` nor `score`.
    other_findings: list[SerializeAsAny[Finding]] = Field(default_factory=list)
    condition_scores: dict[str, float] = Field(default_factory=dict)
    measurements: list[SerializeAsAny[Measurement]] = Field(default_factory=list)
    not_assessed: list[str] = Field(default_factory=list)  # what the read did not look for, in plain phrases
    partial: bool = False  # part of the exam is missing, so better images may follow
    details: dict[str, Any] = Field(default_factory=dict)  # particular to the exam
    warnings: list[str] = Field(default_factory=list)
    models: dict[str, str] = Field(default_factory=dict)
    comparison: Comparison | None = None  # with the patient's prior head CT, if there is one

    def compared(self, comparison: Comparison | None) -> Self:
        """Returns the verdict with this comparison in place of any other, in its field and at its summary's end.

        A negative becomes inconclusive if the prior's blood has not gone. Only a new read undoes that.
        """
        summary = self.summary.removesuffix(f" {self.comparison.summary}") if self.comparison else self.summary
        if not comparison:
            return self.replace(comparison=None, summary=summary)
        verdict = self.replace(comparison=comparison, summary=f"{summary} {comparison.summary}")
        if self.outcome == "nothing_detected" and comparison.doubts_a_negative:
            summary = verdict.summary.replace(NO_BLOOD, BLOOD_NOT_RULED_OUT)
            return verdict.replace(outcome="inconclusive", reason=MISSED_BLOOD, summary=summary)
        return verdict

    @property
    def not_assessed_in_words(self) -> str:
        """Returns the sentence to show beside the summary, so that "nothing detected" is not taken for "normal"."""
        return f"Not assessed: {', '.join(self.not_assessed)}." if self.not_assessed else ""

    @property
    def other_abnormalities(self) -> list[str]:
        """Returns the names of what is abnormal besides `findings`: the other findings, and a notable midline shift."""
        names = [finding.label.replace("_", " ") for finding in self.other_findings]
        return [*names, "midline shift"] if self.details.get("shift_is_notable") else names

    @property
    def has_only_other_findings(self) -> bool:
        """Returns whether the outcome is `nothing_detected` though something else is abnormal."""
        return self.outcome == "nothing_detected" and bool(self.other_abnormalities)

    @property
    def outcome_in_words(self) -> str:
        """Returns the outcome as people are shown it: another abnormality is named in place of "nothing detected"."""
        return self.other_abnormalities[0] if self.has_only_other_findings else self.outcome.replace("_", " ")

    @property
    def method_notes(self) -> list[str]:
        """Returns sentences on how the figures were made. Documents carry them; pictures do not."""
        return list(self.details.get("method_notes", []))

    @property
    def is_non_urgent(self) -> bool:
        """Returns whether what is suspected can wait for the usual read, so that it pages nobody."""
        return bool(self.details.get("non_urgent"))

    @property
    def measurement_notes(self) -> list[str]:
        """Returns sentences on what was measured beside the findings, and on how far the figures can be trusted."""
        return list(self.details.get("measurement_notes", []))


class Source(Record):
    """The images that were read."""

    name: str | None = None  # the file, or a series' folder or zip; may hold patient data
    study_uid: str | None = None
    series_uid: str | None = None
    description: str = ""
    images: int = 0


class Skipped(Record):
    """Files that were not read, and why."""

    files: list[str]
    series_uid: str | None = None
    reason: Reason

    @property
    def is_lost(self) -> bool:
        """Returns whether these may be images that should have been read."""
        return self.reason.code in ("damaged", "too_large")


class Report(Verdict):
    """The result of one read of a case: its verdict, with its source, revision and timings."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    schema_version: int = Field(default=1, alias="schema")
    exam: str | None
    source: Source
    skipped: list[Skipped]
    revision: int
    replaces: int | None
    timings: dict[str, float]
    notice: str = NOTICE
