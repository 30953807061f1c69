"""When the chosen series proves to be no plain CT, the result is wholly that of the series read in its place."""

import json

import numpy as np
import pydicom
import pytest
from typer.testing import CliRunner

from services.cli.main import app
from services.ingestion.head_ct import select
from shared.cases.listing import list_cases
from shared.records.report import Reason, Skipped
from tests.support.changed_scans import with_hu
from tests.support.front_doors import FrontDoors
from tests.support.reading import report_on
from tests.support.scans import another_series, encoded, head, headers, save
from tests.support.storage_forms import files_of, hu_of

UNFIT = Reason(code="not_plain_ct", message="a map")


@pytest.fixture
def scan():
    return another_series(head()[14:18], AcquisitionTime="120000", SeriesNumber=9)


def unlabelled_map(scan, number=1):
    """Its lower number puts it first."""
    computed = another_series(scan, SeriesNumber=number, SeriesDescription=f"Result {number}")
    return [with_hu(image, np.where(np.abs(hu := hu_of(image)) < 120, hu / 12, hu)) for image in computed]


def test_analyze_names_and_refers_to_the_series_that_it_read(scan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(unlabelled_map(scan), tmp_path / "study/map")
    save(scan, tmp_path / "study/plain")
    printed = CliRunner().invoke(app, ["analyze", "study", "--out", "out", "--all-formats"]).stdout
    assert "SUSPECTED  study/plain" in printed
    assert json.loads((tmp_path / "out/study/report.json").read_text())["source"]["name"] == "study/plain"
    [referenced] = pydicom.dcmread(tmp_path / "out/study/segmentation.dcm").ReferencedSeriesSequence
    assert referenced.SeriesInstanceUID == scan[0].SeriesInstanceUID


def test_a_case_is_listed_with_the_series_that_it_read(scan, tmp_path):
    series = {"map": unlabelled_map(scan), "plain": scan}
    files = {f"{name}-{at}.dcm": encoded(image) for name, images in series.items() for at, image in enumerate(images)}
    with FrontDoors(tmp_path) as doors:
        for _ in ("first", "again"):
            doors.upload(files)
            doors.work()
            [case] = list_cases(doors.database)
            assert (case.name, case.report["outcome"]) == ("plain-0.dcm", "suspected")
            assert [(entry.files[0], entry.reason.code) for entry in case.skipped] == [("map-0.dcm", "not_plain_ct")]


def test_slices_with_a_series_uid_each_are_read_together_after_two_maps(scan):
    images = [*unlabelled_map(scan, 1), *unlabelled_map(scan, 2), *scan]
    report = report_on(files_of([another_series([image])[0] for image in images]))
    assert (report.outcome, report.source.images) == ("suspected", len(scan))


def test_each_series_is_tried_once(scan):
    [selection] = select(headers([*unlabelled_map(scan, 1), *unlabelled_map(scan, 2), *scan])).selections
    third = selection.next_best(UNFIT).next_best(UNFIT)
    assert (third.source.series_uid, third.next_best(UNFIT)) == (scan[0].SeriesInstanceUID, None)


def test_a_damaged_file_still_counts_against_the_series_that_is_read_instead(scan):
    damaged = Reason(code="damaged", message="it has no pixels")
    lost = Skipped(files=["top.dcm"], series_uid=scan[0].SeriesInstanceUID, reason=damaged)
    [selection] = select(headers(unlabelled_map(scan) + scan)).selections
    assert selection.replace(skipped=[lost]).next_best(UNFIT).lost_slices == [lost]
