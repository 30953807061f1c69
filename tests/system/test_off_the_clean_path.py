"""A real bleed, pushed by DCMTK turned or damaged, puts the right result in the PACS."""

import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import generate_frames

from tests.support import storage_forms as forms
from tests.support.changed_scans import declared_unsigned, turned, unpacked, with_hu
from tests.support.scans import another_series, real_series
from tests.support.waiting import until

WITH_BLOOD = slice(12, 28)  # with a margin


def series_for_each_slice(scan):
    return [another_series([image])[0] for image in scan]


def cut_jpeg(scan):
    for image in scan:
        forms.in_syntax(image, uid.JPEGLosslessSV1)
    for image in scan[WITH_BLOOD]:
        [stream] = generate_frames(image.PixelData, number_of_frames=1)
        forms.with_codestream(image, uid.JPEGLosslessSV1, stream[: len(stream) // 8 * 2])
    return scan


def ending_in_zeros(scan):
    for image in scan[WITH_BLOOD]:
        image.PixelData = image.PixelData[: len(image.PixelData) // 8].ljust(len(image.PixelData), b"\0")
    return scan


def iodine_map(scan):
    return [with_hu(image, np.where(np.abs(hu := forms.hu_of(image)) < 120, hu / 12, hu)) for image in scan]


@pytest.mark.parametrize(
    ("change", "outcome", "side", "code"),
    [
        pytest.param(lambda scan: turned(scan, 75), "suspected", "right", None, id="turned"),
        pytest.param(lambda scan: turned(scan, 180), "suspected", None, None, id="face down"),
        pytest.param(lambda scan: list(map(declared_unsigned, scan)), "suspected", "right", None, id="wrong sign"),
        pytest.param(series_for_each_slice, "suspected", "right", None, id="a series for each slice"),
        pytest.param(cut_jpeg, "inconclusive", None, "unreadable_slices", id="cut JPEG"),
        pytest.param(ending_in_zeros, "inconclusive", None, "unreadable_slices", id="zeros"),
        pytest.param(iodine_map, "not_analysed", None, "not_plain_ct", id="iodine map"),
    ],
)
def test_the_pacs_gets_the_right_result(embedded, pacs, real_data, change, outcome, side, code):
    study = uid.generate_uid()
    scan = change(another_series(unpacked(real_series(real_data / "dicom/head-bleed")), StudyInstanceUID=study))
    assert embedded.push(scan, *["--propose-lossless"] * (change is cut_jpeg)) == 0

    report = embedded.await_case(study)["report"]
    assert (len(embedded.cases(study)), report["outcome"]) == (1, outcome)
    if code:
        assert report["reason"]["code"] == code
    else:
        assert (report["findings"][0]["side"], report["partial"]) == (side, False)
        assert report["details"]["total_volume_ml"] == pytest.approx(22, rel=0.1)
        assert {result.Modality for result in pacs.await_results(study, 4)} == {"CT", "OT", "SEG", "SR"}
    [picture] = until(lambda: [result for result in pacs.results(study) if result.Modality == "OT"], "the picture")
    assert outcome.replace("_", " ") in picture.SeriesDescription.lower()
