"""The viewer and marks preprocess a case again, which may go otherwise than when an earlier version read it."""

import pytest

from services.preprocessing import head_ct as preprocessing
from services.reporting import head_ct as reporting
from services.reporting.viewing.head_ct import open_view
from shared.cases.listing import list_cases
from shared.errors import DeclinedError, InputError
from tests.support.front_doors import FrontDoors
from tests.support.results import bleed
from tests.support.scans import volume_of
from tests.support.storage_forms import files_of


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """The doors, and the address of a case that has been read."""
    with FrontDoors(tmp_path_factory.mktemp("data")) as doors:
        doors.upload(files_of(bleed()))
        doors.work()
        [case] = list_cases(doors.database)
        yield doors, f"/api/v1/cases/{case.id}"


def test_outlines_are_not_drawn_on_slices_in_another_order(read):
    (doors, case), volume = read, volume_of(bleed())
    mask = doors.http.get(f"{case}/files/{reporting.MASK_FILE}").data
    assert any(frame.contours for frame in open_view(volume, mask).view.frames)
    reversed_geometry = volume.geometry.replace(positions_mm=volume.geometry.positions_mm[::-1])
    with pytest.raises(InputError, match="Read the case again"):
        open_view(volume.replace(geometry=reversed_geometry), mask)


def test_a_mark_on_a_scan_that_is_now_declined_is_refused_with_the_cause(read, monkeypatch):
    def decline(_):
        raise DeclinedError("not_plain_ct", "It is a map.")

    doors, case = read
    monkeypatch.setattr(preprocessing, "check_brain", decline)
    mark = {"action": "missed", "label": "subdural", "point": {"slice": 1, "row": 128, "column": 128}}
    answer = doors.http.post(f"{case}/marks", json=mark)
    assert (answer.status_code, "It is a map." in answer.text) == (422, True)
