"""What every format is made from. None needs a pixel of the source, or any stage to run again."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from pydicom import Dataset

from services.reporting.coded_changes import with_change
from services.reporting.coding import CodedFinding, Coding, Quantity, Regions
from services.reporting.patient import Patient
from shared.exams import EXAMS
from shared.imaging.dicom import read_dataset
from shared.records.case import Case
from shared.records.images import Originals
from shared.records.report import Report

NOT_A_NEGATIVE = {
    "not_analysed": "This is not a negative result. The images have not been assessed.",
    "inconclusive": "This is not a negative result.",
}


@dataclass(frozen=True)
class FinishedCase:
    """A case with its report and stored files, which is all that a format writer needs."""

    case: Case
    report: Report
    coding: Coding | None  # None if the images are no exam that Readroom reads
    made_at: datetime
    originals: Originals
    file: Callable[[str], bytes]  # one of those that the reporting stage wrote

    def source(self) -> Dataset:
        """Returns the typical image's header, read afresh so that its text is still bytes. Empty if not DICOM."""
        if not self.case.from_dicom:
            return Dataset()
        image = self.case.selection.typical_image
        return read_dataset(self.originals.read(image), header_only=True, encoding=image.encoding)

    @cached_property
    def patient(self) -> Patient:
        """Returns the patient and study that the source names."""
        return Patient.of(self.source())

    @cached_property
    def findings(self) -> list[CodedFinding]:
        """Returns the report's findings, and then its other findings, with their codes."""
        if not self.coding:
            return []
        findings = (*self.report.findings, *self.report.other_findings)
        coded = [self.coding.describe(finding, self.report) for finding in findings]
        return [with_change(each, self.report, index) for index, each in enumerate(coded)]

    @cached_property
    def regions(self) -> Regions | None:
        """Returns the mask and the findings' outlines on the source's frames, or None if nothing is outlined."""
        if not self.coding or not (self.report.findings or self.coding.has_segments(self.report)):
            return None
        return self.coding.locate(self.report, self.case.selection.images, self.file(self.coding.mask_file))

    @property
    def overall(self) -> list[Quantity]:
        """Returns what was measured on the exam as a whole."""
        return self.coding.overall(self.report) if self.coding else []

    @property
    def exam_title(self) -> str | None:
        """Returns the exam's name for people, or None if the images are no exam that Readroom reads."""
        return EXAMS[self.report.exam].title if self.report.exam else None

    @property
    def conclusion(self) -> str:
        """Returns the summary, worded so that it cannot pass for a negative where it is shown by itself."""
        report = self.report
        if report.outcome not in NOT_A_NEGATIVE:
            return report.summary
        return f"{report.outcome.replace('_', ' ').capitalize()}. {report.summary} {NOT_A_NEGATIVE[report.outcome]}"
