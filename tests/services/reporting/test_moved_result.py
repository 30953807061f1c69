"""A result that moves to a corrected patient without a new read has no mask."""

from services.cli.exams import coding_of
from services.reporting.on_demand import possible_files
from services.reporting.result import Result
from shared.records.case import Case
from shared.records.images import ImageHeader, Selection
from shared.records.report import Report, Source


def test_a_radiograph_without_its_mask_lists_no_file_that_needs_one():
    selection = Selection(exam="dental_xray", images=[ImageHeader(name="1", digest="1", format="dicom")])
    case = Case(id="1", selection=selection)
    common = {"source": Source(), "skipped": [], "revision": 2, "replaces": 1, "timings": {}, "summary": ""}
    report = Report(exam="dental_xray", outcome="nothing_detected", details={"teeth_found": 28}, **common)
    files = possible_files(case, Result(case, report, {"overview.png": b""}), coding_of("dental_xray"))
    assert files == ["pdf.dcm", "report.pdf", "fhir.json"]
