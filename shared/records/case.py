"""One revision of a case, on its way through the stages."""

import time
from typing import Self

from pydantic import Field

from shared.records.base import Record
from shared.records.images import Selection
from shared.records.report import Reason


class Case(Record):
    id: str
    revision: int = 1
    replaces: int | None = None
    selection: Selection
    reason: Reason | None = None  # once set, the case goes straight to reporting
    other_exam: bool = False
    restarted: bool = False  # its stages' records were lost once, so it began again
    timings: dict[str, float] = Field(default_factory=dict)

    @property
    def revision_id(self) -> str:
        return f"{self.id}-{self.revision}"

    @property
    def from_dicom(self) -> bool:
        return any(image.format == "dicom" for image in self.selection.images[:1])

    @property
    def is_unsorted(self) -> bool:
        """Ingestion failed or was cancelled, so its images may be of any exam."""
        return bool(self.selection.reason and self.selection.reason.code in ("failed", "cancelled"))

    def timed(self, stage: str, started: float) -> Self:
        return self.replace(timings=self.timings | {stage: round(time.perf_counter() - started, 4)})

    def failed(self, stage: str) -> Self:
        return self.replace(reason=Reason(code="failed", message=f"Readroom's {stage} stage failed on these images."))
