"""One revision of a case, on its way through the stages."""

import time
from typing import Self

from pydantic import Field

from shared.imaging.protocols import shows_head
from shared.records.base import Record
from shared.records.comparison import Comparison
from shared.records.images import Selection
from shared.records.report import TWO_PATIENTS, Reason, Verdict

CANCELLED = Reason(code="cancelled", message="An operator cancelled the reading of these images.")


class Case(Record):
    """One revision of a case: its images, and what the stages have decided about them so far."""

    id: str
    revision: int = 1
    replaces: int | None = None
    selection: Selection
    reason: Reason | None = None  # once set, the case goes straight to reporting
    other_exam: bool = False
    restarted: bool = False  # its stages' records were lost once, so it began again
    corrections: int = 0  # how often the case's patient or accession number had changed by this revision
    suspicion: Verdict | None = None  # an emergency that has been found; from then on the revision is always reported
    prior_id: str | None = None  # the case that this one was compared with
    prior_digest: str | None = None  # of that case's images, to tell when they have changed
    comparison: Comparison | None = None
    timings: dict[str, float] = Field(default_factory=dict)

    @property
    def revision_id(self) -> str:
        """Returns the id of this revision, such as `3f2a-1`."""
        return f"{self.id}-{self.revision}"

    @property
    def from_dicom(self) -> bool:
        """Returns whether the images are DICOM files."""
        return any(image.format == "dicom" for image in self.selection.images[:1])

    @property
    def is_unsorted(self) -> bool:
        """Returns whether ingestion failed or was cancelled, so that the images may be of any exam."""
        return bool(self.selection.reason and self.selection.reason.code in ("failed", "cancelled"))

    @property
    def is_quarantined(self) -> bool:
        """Returns whether the case is held back because another patient's images have its Study Instance UID."""
        return bool(self.selection.reason and self.selection.reason.code == TWO_PATIENTS.code)

    @property
    def is_cancelled(self) -> bool:
        """Returns whether an operator cancelled this revision."""
        return self.reason == CANCELLED

    def cancelled(self) -> Self:
        """Returns the revision as cancelled. Its pixels will not be read, so its tags decide its exam."""
        is_other_part = any(
            image.modality == "CT" and shows_head(image) is False for image in self.selection.images[:1]
        )
        return self.replace(reason=CANCELLED, other_exam=self.other_exam or is_other_part)

    def timed(self, stage: str, started: float) -> Self:
        """Returns the revision with the seconds since `started`, a `time.perf_counter()`, noted for `stage`."""
        return self.replace(timings=self.timings | {stage: round(time.perf_counter() - started, 4)})

    def failed(self, stage: str) -> Self:
        """Returns the revision with the failure of `stage` as its reason for not being analysed."""
        return self.replace(reason=Reason(code="failed", message=f"Readroom's {stage} stage failed on these images."))
