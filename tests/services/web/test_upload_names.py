"""An upload's cases come back in the order of its files, under their names."""

import io
import random
import re

import pytest
from PIL import Image

from shared.cases import listing
from tests.support.scans import another_series, encoded, head
from tests.support.storage_forms import files_of, zipped

CASES = "/api/v1/cases"


@pytest.fixture(autouse=True)
def without_waiting_for_ingestion(monkeypatch):
    monkeypatch.setattr(listing, "SORTING_WAIT_S", 0)


def picture(grey):
    Image.new("L", (40, 30), grey).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def upload(doors, files, path=CASES, **fields):
    return doors.http.post(path, data={"file": [(io.BytesIO(data), name) for name, data in files], **fields})


def test_cases_are_named_and_in_order_before_ingestion_before_their_reports_and_after(doors):
    series = zipped(files_of(head()[:2]))
    files = [*((f"{grey}.png", picture(grey)) for grey in range(6)), ("ct.zip", series)]
    random.Random(0).shuffle(files)
    names = [name for name, _ in files]
    assert [case["name"] for case in upload(doors, files).json["cases"]] == names

    doors.work(["ingestion"])
    assert sorted(case["name"] for case in doors.http.get(CASES).json["cases"]) == sorted(names)
    doors.work()
    stored = {case["id"]: case["report"]["source"]["name"] for case in doors.http.get(CASES).json["cases"]}
    assert [stored[case["id"]] for case in upload(doors, files[::-1]).json["cases"]] == names[::-1]


def test_no_file_is_lost_to_its_name_its_bytes_or_damage(doors):
    files = [("a.png", picture(1)), ("cut.png", picture(2)[:50]), ("a.png", picture(3)), ("copy.png", picture(1))]
    upload(doors, files)
    doors.work()
    answer = upload(doors, files).json
    first, second, copy = answer["cases"]
    assert [case["report"]["source"]["name"] for case in answer["cases"]] == ["a.png", "a.png", "copy.png"]
    assert first["id"] == copy["id"] != second["id"]
    assert [entry["files"] for entry in answer["skipped"]] == [["cut.png"]]


def test_a_file_that_gives_way_to_another_of_its_uid_is_named(doors):
    [image] = head()[:1]
    earlier, image.SeriesDescription = encoded(image), "changed"
    answer = upload(doors, [("earlier.dcm", earlier), ("later.dcm", encoded(image))]).json
    assert [case["name"] for case in answer["cases"]] == ["later.dcm"]
    assert [(entry["files"], entry["reason"]["code"]) for entry in answer["skipped"]] == [
        (["earlier.dcm"], "duplicate")
    ]


def test_the_worklist_names_a_case_that_has_no_patient(doors):
    [nameless] = another_series(head()[:1], PatientName="", PatientID="")
    upload(doors, [("x/<i>a=b.png", picture(1)), ("nameless.dcm", encoded(nameless))])
    page = doors.http.get("/").text
    assert ">x/&lt;i&gt;a=b.png</a>" in page
    assert ">nameless.dcm</a>" in page


@pytest.mark.parametrize("field", [{"wait": "60"}, {"image": (io.BytesIO(picture(2)), "b.png")}])
def test_an_unknown_field_is_refused_and_nothing_is_stored(doors, field):
    answer = upload(doors, [("a.png", picture(1))], **field)
    assert (answer.status_code, doors.http.get(CASES).json["total"]) == (400, 0)
    assert f"`{next(iter(field))}`" in answer.json["detail"]


def test_a_misspelt_option_is_refused(doors):
    answer = upload(doors, [("a.png", picture(1))], f"{CASES}?urgncy=urgent")
    assert (answer.status_code, "`urgncy`" in answer.json["detail"]) == (400, True)


@pytest.mark.parametrize("path", ["/sign-in", "/set-up", "/sign-out"])
def test_the_dashboards_forms_refuse_an_unknown_field(doors, path):
    csrf = re.search(r'name="csrf" content="(\w+)"', doors.http.get("/sign-in").text)[1]
    answer = doors.http.post(path, data={"csrf": csrf, "role": "viewer"})
    assert (answer.status_code, "`role`" in answer.text) == (400, True)
