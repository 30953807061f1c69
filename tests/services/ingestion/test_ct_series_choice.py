import pytest
from pydicom.uid import SecondaryCaptureImageStorage

from services.ingestion import head_ct
from services.ingestion.study import plan
from tests.support.scans import another_series, head, headers


def planned(*series):
    return plan(headers([image for one in series for image in one]), [head_ct.select])


@pytest.mark.parametrize(
    ("tags", "code"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localizer"),
        ({"SOPClassUID": SecondaryCaptureImageStorage}, "screen_capture"),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}, "not_axial"),
        ({"ConvolutionKernel": ["Hr68h", "2"]}, "bone_kernel"),
        ({"SeriesDescription": "Head +C"}, "contrast"),
        ({"SeriesDescription": "Chest"}, "other_body_part"),
        ({"SliceThickness": 1, "ImageType": ["DERIVED", "SECONDARY", "AXIAL"]}, "other_reconstruction"),
        ({"Manufacturer": "Readroom"}, "own_result"),
        ({"Modality": "MR", "SOPClassUID": "1.2.840.10008.5.1.4.1.1.4"}, "other_exam"),
    ],
)
def test_the_plain_axial_soft_series_is_read_and_the_other_has_its_reason(tags, code):
    wanted = head()
    other = another_series(wanted, **tags)
    [selection] = planned(other, wanted)
    assert selection.source.series_uid == wanted[0].SeriesInstanceUID
    assert [(entry.series_uid, entry.reason.code) for entry in selection.skipped] == [
        (other[0].SeriesInstanceUID, code)
    ]


def test_a_repeat_scan_is_a_second_case_even_within_one_series():
    first = another_series(head(), AcquisitionNumber=1, AcquisitionTime="120000")
    again = {"AcquisitionNumber": 2, "AcquisitionTime": "120300"}
    for series_uid in ("1.2.3", first[0].SeriesInstanceUID):
        cases = planned(first, another_series(first, SeriesInstanceUID=series_uid, **again))
        assert [len(selection.images) for selection in cases] == [29, 29]


def test_rising_acquisition_numbers_do_not_shred_a_scan():
    scan = head()
    for at, image in enumerate(scan):
        image.AcquisitionNumber = at // 2
    assert [len(selection.images) for selection in planned(scan)] == [29]


def test_one_study_under_two_patients_is_quarantined():
    scan = head()
    [selection] = planned(scan, another_series(scan, PatientID="OTHER"))
    assert (selection.exam, selection.reason.code) == (None, "identity_conflict")
