import io
import os
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from services.web import multipart
from tests.support.scans import another_series, encoded, head
from tests.support.storage_forms import files_of, zipped

CASES = "/api/v1/cases"


def study(**tags):
    return files_of(another_series(head(heights_mm=[0.0]), **tags))


def post(doors, body, **options):
    return doors.http.post(CASES, data=body, content_type="multipart/form-data; boundary=B", **options)


def test_a_file_too_damaged_to_place_is_never_a_negative_until_it_is_sent_again(doors):
    files = files_of(head(None))
    answer = doors.upload(files | {"028.dcm": files["028.dcm"][:200]}).json
    doors.work()
    report = doors.http.get(f"{CASES}/{answer['cases'][0]['id']}").json["report"]
    assert (report["outcome"], report["reason"]["code"]) == ("inconclusive", "unreadable_slices")
    assert "028.dcm" in report["reason"]["message"]

    doors.upload({"028.dcm": files["028.dcm"]})
    doors.work()
    report = doors.http.get(f"{CASES}/{answer['cases'][0]['id']}").json["report"]
    assert (report["outcome"], report["replaces"]) == ("nothing_detected", 1)


@pytest.mark.parametrize(
    ("name", "data", "is_lost"),
    [
        ("1.dcm", b"", True),
        ("rest.zip", zipped({"IM1": bytes(1000)})[:-10], True),
        ("rest.zip", zipped({"IM1": b"sound"}, method=0).replace(b"sound", b"wrong"), True),
        ("notes.txt", b"text", False),
        (".keep", b"", False),
    ],
)
def test_what_may_be_a_slice_stays_with_the_study_until_the_study_is_sent_again(doors, name, data, is_lost):
    first, second = files_of(head()[:2]).values()
    for files, expected in (({"a": first, name: data}, is_lost), ({"b": second}, is_lost), ({"a": first}, False)):
        doors.upload(files)
        [case] = doors.chosen()
        assert bool(case.selection.lost_slices) is expected


def test_a_damaged_file_that_may_be_anybodys_is_named_to_the_uploader_alone_and_can_be_made_good(doors):
    first, second = files_of(head()[:2]).values()
    [skipped] = doors.upload({"a": first, "Abara.dcm": b""}).json["skipped"]
    [case] = doors.chosen()
    assert (skipped["files"], len(case.selection.lost_slices), "Abara" in str(case)) == (["Abara.dcm"], 1, False)
    doors.upload({"Abara.dcm": second})
    assert doors.chosen()[0].selection.lost_slices == []


def test_a_repeated_upload_gives_the_same_case_and_starts_nothing(doors):
    files = study()
    [first] = doors.upload(files).json["cases"]
    [before] = doors.chosen()
    [again] = doors.upload({"renamed.zip": zipped(files)}).json["cases"]
    assert (again["id"], doors.chosen()) == (first["id"], [before])


def test_an_upload_of_its_own_results_says_so(doors):
    answer = doors.upload(study(Manufacturer="Readroom"))
    assert (answer.status_code, "a result made by Readroom" in answer.json["detail"]) == (422, True)


def test_filters_and_pages(doors):
    def listed(**query):
        return [case["accession_number"] for case in doors.http.get(CASES, query_string=query).json["cases"]]

    doors.upload(study(AccessionNumber="A%", Modality="MR", SOPClassUID="1.2.3", StudyInstanceUID="1.2.4"))
    doors.work(["ingestion", "reporting"])
    between = datetime.now(UTC).isoformat()
    for number in "BCD":
        doors.upload(study(AccessionNumber=number, PatientID="P' OR 1=1 --"))

    assert listed() == ["D", "C", "B", "A%"]
    for query in ({"accession_number": "A%"}, {"study_uid": "1.2.4"}, {"outcome": "not_analysed"}, {"until": between}):
        assert listed(**query) == ["A%"]
    for query in ({"patient_id": "P' OR 1=1 --"}, {"state": "receiving"}, {"since": between}):
        assert listed(**query) == ["D", "C", "B"]
    assert listed(accession_number="%") == listed(exam="head_ct") == listed(state="done", since=between) == []

    first = doors.http.get(CASES, query_string={"limit": 2, "since": between}).json
    doors.upload(study(AccessionNumber="E"))
    second = doors.http.get(first["next"]).json
    assert [case["accession_number"] for case in first["cases"] + second["cases"]] == ["D", "C", "B"]
    assert (first["total"], second["next"]) == (3, None)


@pytest.mark.parametrize("query", ["outcom=suspected", "outcome=bad", "since=2026-01-01", "limit=0", "exam=a&exam=b"])
def test_a_bad_filter_is_named(doors, query):
    answer = doors.http.get(f"{CASES}?{query}")
    assert (answer.status_code, answer.mimetype) == (400, "application/problem+json")
    assert f"`{query.partition('=')[0]}`" in answer.json["detail"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.lists(st.sampled_from([b"\r\n", b"--", b"-B", b"\0", b"x"]), max_size=6).map(b"".join), min_size=1),
    st.sampled_from([1, 7, 1024]),
)
def test_parts_come_out_as_they_went_in(doors, monkeypatch, contents, chunk_bytes):
    monkeypatch.setattr(multipart, "CHUNK_BYTES", chunk_bytes)
    data = {"file": [(io.BytesIO(content), f"머리 {at}; x.dcm") for at, content in enumerate(contents)]}
    with doors.http.application.test_request_context(method="POST", data=data), multipart.request_parts() as parts:
        assert [(part.field, part.file.name, part.file.read()) for part in parts] == [
            ("file", f"머리 {at}; x.dcm", content) for at, content in enumerate(contents)
        ]


def test_many_parts_take_one_file_descriptor(doors):
    body = b"--B\r\n\r\nx\r\n" * 5000 + b"--B--"
    with doors.http.application.test_request_context(data=body, content_type="multipart/related; boundary=B"):
        before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
        with multipart.request_parts() as parts:
            assert len(parts) == 5000
    assert len(os.listdir("/proc/self/fd")) - before <= 1  # noqa: PTH208 - the collector may close others meanwhile


def test_an_upload_that_broke_off_or_is_past_a_limit_stores_nothing(doors):
    part = b'--B\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + encoded(head()[0]) + b"\r\n"
    too_deep = zipped({"2": zipped({"3": zipped({"4": zipped({})})})})
    answers = {
        "cut short": post(doors, part + part[:5000]),
        "more than 20,000 parts": post(doors, part + b"--B\r\n\r\n\r\n" * 20_000 + b"--B--"),
        "larger than 4 GB": post(doors, part, environ_overrides={"CONTENT_LENGTH": str(5 * 1024**3)}),
        "nested more than 3 deep": doors.upload(study() | {"1": too_deep}),
    }
    assert [answer.status_code for answer in answers.values()] == [400, 413, 413, 413]
    assert all(cause in answer.json["detail"] for cause, answer in answers.items())
    assert (doors.http.get(CASES).json["total"], list(doors.settings.data_dir.glob("objects/*"))) == (0, [])


def test_a_full_store_is_a_refusal_to_retry(doors):
    (doors.settings.data_dir / "objects").write_text("in the folder's way")
    answer = doors.upload(study())
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "5")
