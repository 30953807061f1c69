"""The files that `analyze --all-formats` adds."""

from datetime import datetime

from services.pipeline.exams import coding_of
from services.pipeline.reading import Reading
from services.reporting.finished import FinishedCase
from services.reporting.on_demand import WRITERS, possible_files
from services.reporting.result import Result
from shared.redaction import fault


def finished_of(reading: Reading, result: Result) -> FinishedCase:
    """Returns a case that has just been read, as the writers of DICOM, PDF and FHIR take it."""
    coding = coding_of(result.report.exam)
    now = datetime.now().astimezone()
    return FinishedCase(result.case, result.report, coding, now, reading.originals, result.files.__getitem__)


def further_files(reading: Reading, result: Result) -> tuple[dict[str, bytes], list[str]]:
    """Returns the SEG, SR, PDF and FHIR files that could be made, by name, and a complaint for each that could not."""
    finished = finished_of(reading, result)
    files = {}
    complaints = []
    for name in possible_files(result.case, result, finished.coding):
        try:
            files[name] = WRITERS[name](finished)
        except Exception as error:  # a bug costs this file, and no other
            complaints.append("{} could not be made. Please report: {error} at {at}".format(name, **fault(error)))
    return files, complaints
