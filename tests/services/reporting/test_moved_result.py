"""A result that moves to a corrected patient without a new read has no mask."""

from services.pipeline.exams import coding_of
from services.reporting.on_demand import possible_files
from services.reporting.result import Result
from shared.cases import listing
from shared.records.case import Case
from shared.records.images import ImageHeader, Selection
from shared.records.report import Report, Source
from tests.support.front_doors import FrontDoors
from tests.support.results import bleed
from tests.support.storage_forms import files_of


def test_a_radiograph_without_its_mask_lists_no_file_that_needs_one():
    selection = Selection(exam="dental_xray", images=[ImageHeader(name="1", digest="1", format="dicom")])
    case = Case(id="1", selection=selection)
    common = {"source": Source(), "skipped": [], "revision": 2, "replaces": 1, "timings": {}, "summary": ""}
    report = Report(exam="dental_xray", outcome="nothing_detected", details={"teeth_found": 28}, **common)
    files = possible_files(case, Result(case, report, {"overview.png": b""}), coding_of("dental_xray"))
    assert files == ["pdf.dcm", "report.pdf", "fhir.json"]


def test_the_viewer_says_that_the_outlines_are_missing_and_each_listed_file_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "SORTING_WAIT_S", 0)
    with FrontDoors(tmp_path) as doors:
        [case] = doors.upload(files_of(scan := bleed())).json["cases"]
        doors.work()
        for image in scan:
            image.PatientID = "CORRECTED"
        doors.upload(files_of(scan))
        api = f"/api/v1/cases/{case['id']}"
        doors.http.post(f"{api}/cancel")
        doors.work()
        files = {name: doors.http.get(f"{api}/files/{name}") for name in doors.http.get(api).json["files"]}
        assert {reply.status_code for reply in files.values()} == {200}
        assert b"CORRECTED" in files["pdf.dcm"].data
        assert "has no outlines to show" in doors.http.get(f"{api}/view").text
