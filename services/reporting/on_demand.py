"""The files that are made only when a destination or a caller wants them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import select

from services.reporting.coding import Coding
from services.reporting.finished import FinishedCase
from services.reporting.formats.fhir import diagnostic_report
from services.reporting.formats.measurements import measurement_report
from services.reporting.formats.printed import encapsulated_pdf, printed_report
from services.reporting.formats.segmentation import segmentation
from services.reporting.formats.slices import zipped_slices
from services.reporting.result import Result, report_of
from shared.cases.arrivals import originals_in
from shared.cases.database import Database
from shared.cases.deletion import clear_if_deleted
from shared.cases.revisions import result_key, results_folder
from shared.cases.tables import revisions
from shared.errors import MissingObjectError
from shared.objects import ObjectStore
from shared.records.case import Case
from shared.records.report import Report, Verdict

WRITERS: dict[str, Callable[[FinishedCase], bytes]] = {
    "segmentation.dcm": segmentation,
    "measurements.dcm": measurement_report,
    "pdf.dcm": encapsulated_pdf,
    "slices.zip": zipped_slices,
    "report.pdf": printed_report,
    "fhir.json": diagnostic_report,
}


def possible_files(case: Case, result: Result, coding: Coding | None) -> list[str]:
    """Returns the names of the files that can be made for this result.

    A scan without outlines gets no SEG, since an empty one would pass for a negative whatever the outcome, and no
    slices, which would only copy the source.
    """
    for_pacs = coding is not None and case.from_dicom
    has_overview = "overview.png" in result.files
    has_mask = coding is not None and coding.mask_file in result.files
    has_segments = coding is not None and coding.has_segments(result.report)
    is_scan = coding is not None and coding.draw_slice is not None
    needs_mask = bool(result.report.findings) or has_segments
    possible = {
        "segmentation.dcm": for_pacs and has_mask and has_segments,
        "measurements.dcm": for_pacs and (has_mask or not needs_mask),
        "pdf.dcm": for_pacs and has_overview,
        "slices.zip": for_pacs and has_mask and has_segments and is_scan,
        "report.pdf": has_overview,
        "fhir.json": True,
    }
    return [name for name in WRITERS if possible[name]]


@dataclass(frozen=True)
class StoredResults:
    """Reads the results of stored revisions, and makes their other formats when first asked."""

    database: Database
    store: ObjectStore
    coding_of: Callable[[str | None], Coding | None]

    def file(self, revision_id: str, name: str) -> bytes:
        """Returns one of a revision's files. What is made here is kept, so that every caller gets the same bytes."""
        with suppress(MissingObjectError):
            return self.store.get(result_key(revision_id, name))
        finished = self.finished(revision_id)
        data = WRITERS[name](finished)
        self.store.put(result_key(revision_id, name), data)
        clear_if_deleted(self.database, self.store, revision_id)
        if finished.case.prior_id and not self.finished(revision_id).case.prior_id:  # it was withdrawn meanwhile
            self.store.delete_under(results_folder(revision_id), only={name})
            return self.file(revision_id, name)
        return data

    def finished(self, revision_id: str, verdict: Verdict | None = None) -> FinishedCase:
        """Returns a revision for the format writers. With a `verdict`, it need not have been reported yet."""
        with self.database.reading() as connection:
            row = connection.execute(select(revisions).where(revisions.c.id == revision_id)).one()
        case = Case.model_validate(row.record)
        report = report_of(case, verdict) if verdict else Report.model_validate(row.report)
        return FinishedCase(
            case,
            report,
            self.coding_of(report.exam),
            datetime.fromtimestamp(row.changed_at, UTC).astimezone(),
            originals_in(self.store),
            lambda name: self.store.get(result_key(revision_id, name)),
        )
