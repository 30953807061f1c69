"""A case's report and files, whether it was read or not."""

import time
from dataclasses import dataclass, field
from datetime import datetime

from services.reporting.comparison_picture import with_matched_slices
from services.reporting.finished import FinishedCase
from services.reporting.formats.secondary_capture import secondary_capture
from services.reporting.overview import draw_overview
from services.reporting.rendering import Rendering
from shared.cases.unsorted import may_be_awaited
from shared.records.case import Case
from shared.records.images import Originals
from shared.records.report import Report, Verdict
from shared.stages import CaseRecords, Stage

DRAWING_FAILED = "Readroom failed to draw the findings. Look for them in the images."


@dataclass(frozen=True)
class Result:
    """A case's report, with the files that every read writes, by name."""

    case: Case  # as it ended, which may be with another series than it began with
    report: Report
    files: dict[str, bytes]
    without_prior: dict[str, bytes] = field(default_factory=dict)  # the pictures again, for when the prior is deleted


def build_result(
    case: Case, render: Stage[Rendering] | None, records: CaseRecords, verdict: Verdict | None = None
) -> Result:
    """Returns a case's report, overview and mask.

    `render` is the exam's reporting stage. A case that has a reason, or whose `verdict` is given, needs none.
    """
    started = time.perf_counter()
    rendering = render.run(records) if render and not case.reason else None
    report = report_of(case, rendering.verdict if rendering else verdict)
    without_prior = {}
    if report.comparison:
        without_prior = _overviews(case, report.compared(None), rendering, records)
        rendering = rendering and with_matched_slices(rendering, report.comparison, records)
    files = _overviews(case, report, rendering, records) | (rendering.files if rendering else {})
    report = report.replace(timings=case.timed("reporting", started).timings)
    return Result(case, report, files | {"report.json": report.model_dump_json(indent=2).encode()}, without_prior)


def _overviews(case: Case, report: Report, rendering: Rendering | None, records: CaseRecords) -> dict[str, bytes]:
    """Returns the overview as a PNG file, and as a DICOM object if a PACS may want one."""
    picture, png = draw_overview(report, rendering)
    files = {"overview.png": png}
    if case.from_dicom and (report.exam or may_be_awaited(case)):
        finished = FinishedCase(
            case, report, None, datetime.now().astimezone(), records.take(Originals), files.__getitem__
        )
        files["overview.dcm"] = secondary_capture(picture, finished)
    return files


def report_of(case: Case, verdict: Verdict | None = None) -> Report:
    """Returns the case's report with this verdict. Without one it gives an earlier suspicion, or `not_analysed`."""
    if verdict is None and case.suspicion:  # reporting has failed, which must not hide what was found
        verdict = case.suspicion.replace(warnings=[*case.suspicion.warnings, DRAWING_FAILED])
    if verdict is None:
        assert case.reason is not None
        verdict = Verdict(
            outcome="not_analysed", summary=case.reason.message, reason=case.reason, not_assessed=["everything"]
        )
    else:
        verdict = verdict.replace(warnings=[*verdict.warnings, *case.selection.warnings]).compared(case.comparison)
    return Report(
        **dict(verdict),
        exam=None if case.other_exam else case.selection.exam,
        source=case.selection.source,
        skipped=case.selection.skipped,
        revision=case.revision,
        replaces=case.replaces,
        timings=case.timings,
    )
