import pytest
from pydicom.uid import SecondaryCaptureImageStorage

from services.ingestion import head_ct
from services.ingestion.study import plan_study
from shared.imaging.protocols import has_contrast
from shared.settings import SeriesRules
from tests.support.scans import another_series, head, headers


def planned(*series, **rules):
    images = headers([image for one in series for image in one])
    return plan_study(images, [head_ct.select], SeriesRules(**rules), lambda _: [])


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


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"PatientID": "OTHER"}),
        ({}, {"PatientName": "Another^Name"}),
        ({"PatientID": ""}, {"PatientID": "", "PatientName": "Another^Name"}),
        ({"PatientID": ""}, {"PatientID": "", "PatientName": ""}),
        ({"IssuerOfPatientID": "A"}, {"IssuerOfPatientID": "B"}),
        ({"PatientBirthDate": "19500101"}, {"PatientBirthDate": "19600101"}),
    ],
)
def test_one_study_under_two_patients_is_quarantined_for_each(one, other):
    scan = head()[:2]
    selections = planned(another_series(scan, **one), another_series(scan, **other))
    assert [(selection.exam, selection.reason.code) for selection in selections] == [(None, "identity_conflict")] * 2


@pytest.mark.parametrize("name", ["PHANTOM^HEAD^^^", "Phantom^Head^M", "Phäntom head", "Phantom^Head=幻^頭", ""])
def test_a_name_that_is_spelt_otherwise_or_left_out_is_the_same_patients(name):
    scan = head()[:4]
    for image in scan[:2]:
        image.update({"SpecificCharacterSet": "ISO_IR 192", "PatientName": name})
    assert [len(selection.images) for selection in planned(scan)] == [4]


def test_another_patients_dose_report_holds_up_no_scan():
    scan = head()[:2]
    report = another_series(scan[:1], Modality="SR", SOPClassUID="1.2.840.10008.5.1.4.1.1.88.67", PatientID="OTHER")
    read, stray = planned(scan, report)
    assert (read.exam, read.skipped, stray.reason.code) == ("head_ct", [], "identity_conflict")


def skipped_codes(selection):
    return [entry.reason.code for entry in selection.skipped]


def test_two_passes_under_one_acquisition_number_are_not_mixed():
    first = head()
    again = another_series(first, SeriesInstanceUID=first[0].SeriesInstanceUID)
    for image in again:
        image.InstanceNumber += 100
    passes = [{image.instance_uid for image in selection.images} for selection in planned(again[::-1], first)]
    assert passes == [{image.SOPInstanceUID for image in scan} for scan in (first, again)]


def test_a_localizer_or_a_dose_page_without_its_label_is_not_a_slice():
    scan = head()
    among = another_series(scan[:1], SeriesInstanceUID=scan[0].SeriesInstanceUID)
    among[0].ImageOrientationPatient = [0, 1, 0, 0, 0, -1]
    [page] = another_series(scan[:1], ImageType=["DERIVED", "SECONDARY", "OTHER"])
    del page.ImagePositionPatient, page.ImageOrientationPatient
    [selection] = planned(among, [page], scan)
    assert (len(selection.images), skipped_codes(selection)) == (29, ["not_axial", "screen_capture"])


def test_perfusion_is_one_skipped_series_and_not_a_case_a_second():
    scan = head()
    perfusion = [another_series(scan[14:17], SeriesInstanceUID="1.2.3", AcquisitionNumber=at) for at in range(6)]
    [selection] = planned(*perfusion, scan)
    assert (len(selection.images), skipped_codes(selection)) == (29, ["time_series"])
    [alone] = planned(*perfusion)
    assert (alone.exam, alone.reason.code) == ("head_ct", "time_series")


@pytest.mark.parametrize("tags", [{"ConvolutionKernel": "BONE"}, {"SeriesDescription": "Head +C"}])
def test_a_series_from_further_down_does_not_silence_a_flawed_head(tags):
    flawed = another_series(head(), **tags)
    below = another_series(flawed, SeriesDescription="Axial 5", ConvolutionKernel="SOFT")
    for image in below:
        image.ImagePositionPatient[2] -= 200
    assert flawed[0].SeriesInstanceUID in [selection.source.series_uid for selection in planned(flawed, below)]


@pytest.mark.parametrize(
    ("description", "agent", "is_contrast"),
    [
        ("HEAD W/O", "Omnipaque", False),
        ("Brain without", "Omnipaque", False),
        ("Crânio sem contraste", "", False),
        ("Schedel zonder contrast", "", False),
        ("Head non_contrast", "", False),
        ("HEAD W/WO CONTRAST", "Omnipaque", True),
        ("Head wo + w contrast", "", None),
        ("Head with and without", "Omnipaque", True),
        ("Head post contrast", "", True),
        ("Head", "", None),
        ("Head without intravenous contrast", "", False),
        ("Head w/out contrast", "", False),
        ("Head w.o. contrast", "", False),
        ("Head (-) contrast", "", False),
        ("Brain pre CTA", "Iohexol", False),
        ("Non-enhanced brain", "", False),
        ("CTA w/o bone", "", True),
        ("Head W CON", "", True),
        ("Brain enhanced", "", True),
    ],
)
def test_contrast_is_told_as_sites_name_it(description, agent, is_contrast):
    [image] = headers(another_series(head()[:1], SeriesDescription=description, ContrastBolusAgent=agent))
    assert has_contrast(image) is is_contrast


@pytest.mark.parametrize(
    ("tags", "rules"),
    [
        ({"SeriesDescription": "Thin [MAR]", "ImageType": ["DERIVED"]}, {"prefer": ["thin [mar]"]}),
        ({"SeriesDescription": "Head +C", "ConvolutionKernel": "BONE"}, {"prefer": ["*+c"]}),
        ({"ImageType": ["DERIVED"], "SeriesDescription": "Other"}, {"never_read": ["HEAD*"]}),
        ({"ImageType": ["DERIVED"], "SeriesDescription": "Other"}, {"contrast": ["head plai?"]}),
        ({"ImageType": ["DERIVED"], "ConvolutionKernel": "J30"}, {"bone_kernels": ["soft"]}),
        ({"ConvolutionKernel": ["Hr68", "3"]}, {"soft_kernels": ["hr68"], "bone_kernels": ["SOFT"]}),
        ({"SeriesDescription": "VNC +C"}, {"plain": ["VNC*"], "contrast": ["*"]}),
        ({"SeriesDescription": "Trauma chest"}, {"head": ["trauma*"], "bone_kernels": ["SOFT"]}),
    ],
)
def test_a_site_overrules_the_choice(tags, rules):
    usual = head()
    other = another_series(usual, SliceThickness=5.5, **{"ConvolutionKernel": "STANDARD"} | tags)
    for given, chosen in (({}, usual), (rules, other)):
        assert [selection.source.series_uid for selection in planned(usual, other, **given)] == [
            chosen[0].SeriesInstanceUID
        ]
