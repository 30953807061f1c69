"""A PACS talks to `readroom serve`."""

import io
import subprocess

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.data import get_testdata_file
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian
from pynetdicom import AE

from tests.support.programs import program
from tests.support.scans import BLEED, head, real_series
from tests.support.waiting import until


def overviews(pacs, study):
    return [result for result in pacs.results(study) if result.Modality == "OT"]


def delivered(case):
    return case["deliveries"] and all(delivery["state"] != "waiting" for delivery in case["deliveries"])


@pytest.mark.parametrize(("called", "exit_code"), [("READROOM", 0), ("SOMEONE_ELSE", 1)])
def test_echo_is_answered_under_its_own_title_only(embedded, called, exit_code):
    echo = [program("dcmtk", "echoscu"), "-aec", called, "127.0.0.1", str(embedded.dicom_port)]
    assert subprocess.run(echo).returncode == exit_code


def test_a_bleed_comes_back_as_a_picture_in_the_same_study(embedded, pacs):
    scan = head()
    study = scan[0].StudyInstanceUID
    assert embedded.push(scan) == 0

    case = embedded.await_case(study, delivered)
    [finding] = case["report"]["findings"]
    assert (finding["label"], finding["side"]) == ("intraparenchymal", "left")
    assert finding["volume_ml"] == pytest.approx(BLEED.volume_ml, rel=0.1)
    result, *rest = pacs.await_results(study, 3 + len(scan))
    assert [one.Modality for one in (result, *rest)] == ["OT", "SEG", "SR", *["CT"] * len(scan)]
    assert (result.PatientID, result.PatientName, result.AccessionNumber) == ("PHANTOM", "Phantom^Head", "DEMO")
    assert result.SeriesInstanceUID != scan[0].SeriesInstanceUID
    png = embedded.http("GET", f"/api/v1/cases/{case['id']}/files/overview.png").content
    assert np.array_equal(result.pixel_array, Image.open(io.BytesIO(png)))
    assert "Phantom" not in embedded.log

    assert embedded.push([*scan[:3], result, *rest], "--required") == 0  # a resend, and its own results routed back
    assert embedded.await_case(study)["report"] == case["report"]
    assert len(overviews(pacs, study)) == 1


def test_a_scan_in_pieces_sends_each_larger_part_of_its_bleed_and_then_the_whole(embedded, pacs):
    scan = head()
    study = scan[0].StudyInstanceUID
    for revision, piece in enumerate((scan[13:17], scan[17:19], scan[:13] + scan[19:]), 1):
        assert embedded.push(piece) == 0
        case = embedded.await_case(study, lambda case, n=revision: case["report"]["revision"] == n and delivered(case))
        assert (case["report"]["outcome"], case["report"]["partial"]) == ("suspected", revision < 3)
    assert case["report"]["replaces"] == 2
    assert len(embedded.cases(study)) == 1
    assert [result.SeriesNumber for result in overviews(pacs, study)] == [9001, 9002, 9003]


def test_nothing_is_read_while_an_association_is_open(embedded):
    scan, other = head(None), head(None)[14:15]
    sender = AE()
    sender.add_requested_context(CTImageStorage, ExplicitVRLittleEndian)
    association = sender.associate("127.0.0.1", embedded.dicom_port, ae_title="READROOM")
    assert association.send_c_store(scan[0]).Status == 0
    embedded.push(scan[1:10])  # a second association of the same study ends first
    embedded.push(other)
    embedded.await_case(other[0].StudyInstanceUID)  # so more than the quiet time has passed
    assert [association.send_c_store(image).Status for image in scan[10:]] == [0] * 19
    association.release()

    report = embedded.await_case(scan[0].StudyInstanceUID)["report"]
    assert (report["outcome"], report["revision"]) == ("nothing_detected", 1)


def test_an_inconclusive_result_is_held_back_and_then_sent(embedded, pacs):
    scan = head(None)[12:15]
    embedded.push(scan)
    case = embedded.await_case(scan[0].StudyInstanceUID, delivered)
    assert case["report"]["outcome"] == "inconclusive"
    [result] = overviews(pacs, scan[0].StudyInstanceUID)
    assert "inconclusive" in result.SeriesDescription


def test_the_pacs_hears_of_an_unreadable_head_but_not_of_another_exam(embedded, pacs):
    contrast, other = head(), pydicom.dcmread(get_testdata_file("MR_small.dcm"))
    for image in contrast:
        image.SeriesDescription, image.ContrastBolusAgent = "Head", "Iohexol"
    assert embedded.push([other, *contrast]) == 0

    until(lambda: overviews(pacs, contrast[0].StudyInstanceUID), "the picture")
    assert "not analysed" in overviews(pacs, contrast[0].StudyInstanceUID)[0].SeriesDescription
    case = embedded.await_case(other.StudyInstanceUID)
    assert (case["report"]["outcome"], case["report"]["exam"], case["deliveries"]) == ("not_analysed", None, [])


def test_a_real_bleed(embedded, pacs, real_data):
    scan = real_series(real_data / "dicom/head-bleed")
    assert embedded.push(scan) == 0
    case = embedded.await_case(scan[0].StudyInstanceUID, delivered)
    assert {finding["label"] for finding in case["report"]["findings"]} >= {"intraparenchymal", "intraventricular"}
    assert "suspected" in overviews(pacs, scan[0].StudyInstanceUID)[0].SeriesDescription


def test_a_real_compressed_scan(embedded, real_data):
    scan = real_series(real_data / "dicom/head-jpeg-lossless")
    assert embedded.push(scan, "--propose-lossless") == 0
    report = embedded.await_case(scan[0].StudyInstanceUID)["report"]
    assert (len(report["slice_scores"]), report["partial"]) == (30, False)
