import pytest
from pydicom import Dataset

from tests.support.scans import encoded, head

RELATED = 'multipart/related; type="application/dicom"; boundary="a b"'


def stow(doors, *files, path="", content_type=RELATED, **options):
    body = b"".join(b"--a b\r\nContent-Type: application/dicom\r\n\r\n" + data + b"\r\n" for data in files)
    return doors.http.post(f"/dicom-web/studies{path}", data=body + b"--a b--", content_type=content_type, **options)


def test_a_study_in_several_requests_is_one_case(doors):
    scan = head()[:3]
    for images in (scan[:2], scan[1:]):
        answer = stow(doors, *map(encoded, images), headers={"Accept": "application/dicom+json"})
        stored = Dataset.from_json(answer.json).ReferencedSOPSequence
        assert (answer.status_code, answer.mimetype) == (200, "application/dicom+json")
        assert [entry.ReferencedSOPInstanceUID for entry in stored] == [image.SOPInstanceUID for image in images]
    assert [len(case.selection.images) for case in doors.chosen()] == [3]


def test_one_file_needs_no_multipart(doors):
    answer = doors.http.post("/dicom-web/studies", data=encoded(head()[0]), content_type="application/dicom")
    assert (answer.status_code, len(doors.chosen())) == (200, 1)


def test_each_failure_is_listed_and_costs_no_other_instance(doors):
    wanted, other = head()[0], head()[0]
    answer = stow(doors, b"junk", encoded(other), encoded(wanted), path=f"/{wanted.StudyInstanceUID}")
    failed = Dataset.from_json(answer.json).FailedSOPSequence
    assert answer.status_code == 202
    assert [(entry.ReferencedSOPInstanceUID or None, entry.FailureReason) for entry in failed] == [
        (None, 0xC000),
        (other.SOPInstanceUID, 0x0110),
    ]
    assert [case.selection.source.study_uid for case in doors.chosen()] == [wanted.StudyInstanceUID]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({}, 409),
        ({"content_type": "image/png"}, 415),
        ({"content_type": 'multipart/related; type="application/dicom+xml"; boundary=a'}, 415),
        ({"content_type": "multipart/related"}, 400),
        ({"headers": {"Accept": "application/dicom+xml"}}, 406),
        ({"headers": {"Authorization": "Bearer wrong"}}, 401),
    ],
)
def test_refusals(doors, options, status):
    assert stow(doors, b"junk", **options).status_code == status


def test_a_full_store_is_a_refusal_to_retry(doors):
    (doors.settings.data_dir / "objects").write_text("in the folder's way")
    assert stow(doors, encoded(head()[0])).status_code == 503


@pytest.mark.parametrize(
    ("before", "headers", "after"),
    [
        (b"\r\n", b"Content-Type: application/dicom\r\n", b""),
        (b"This is a MIME message.\r\n", b"Content-Type:application/dicom\r\nContent-Location:\r\n", b"\r\nThe end"),
        (b"", b"", b"\r\n"),
    ],
)
def test_a_body_may_have_a_preamble_an_epilogue_and_parts_without_headers(doors, before, headers, after):
    body = before + b"--a b\r\n" + headers + b"\r\n" + encoded(head()[0]) + b"\r\n--a b--" + after
    assert doors.http.post("/dicom-web/studies", data=body, content_type=RELATED).status_code == 200


def test_a_folded_header_is_read(doors):
    headers = b"--a b\r\nContent-Type: application/dicom;\r\n transfer-syntax=1.2.840.10008.1.2.1\r\n\r\n"
    body = headers + encoded(head()[0]) + b"\r\n--a b--"
    assert doors.http.post("/dicom-web/studies", data=body, content_type=RELATED).status_code == 200
