"""What a head CT's pixels show outweighs its header: its pose, its size, its values and any contrast."""

import copy
from functools import cache

import nibabel
import numpy as np
import pytest
from pydicom import Dataset

from services.ingestion.head_ct import select
from services.preprocessing import head_ct
from shared.errors import DeclinedError, OtherExamError
from shared.imaging.protocols import MULTI_ENERGY_MAPS, OTHER_UNITS
from shared.intake.headers import identify
from shared.records.images import Originals
from tests.support.changed_scans import declared_unsigned, nifti_of, turned, unpacked, upside_down, with_hu
from tests.support.reading import report_on, reports_of
from tests.support.scans import another_series, head, headers, real_series, set_pixels, volume_of
from tests.support.storage_forms import enhanced, files_of, hu_of


@cache
def _real(folder):
    return unpacked(real_series(folder))


@pytest.fixture
def bleed(real_data):
    """A haematoma on the right, in a head that is turned clockwise by 21 degrees."""
    return copy.deepcopy(_real(real_data / "dicom/head-bleed"))


def volume_of_nifti(nifti):
    data = nifti.to_bytes()
    return head_ct.run(select([identify("scan.nii", data)]).selections[0], Originals(lambda _: data))


def refusal(read, scan):
    with pytest.raises(DeclinedError) as caught:
        read(scan)
    assert not isinstance(caught.value, OtherExamError)  # so the PACS is told
    return caught.value.code, str(caught.value)


def changed(scan, change):
    return [with_hu(image, change(hu_of(image))) for image in scan]


@pytest.mark.parametrize(("degrees", "sides_known"), [(90, True), (-90, True), (180, False)])
def test_a_head_that_lies_otherwise_than_its_header_says_is_stood_upright(bleed, degrees, sides_known):
    expected = volume_of(bleed).hu
    volume = volume_of(turned(bleed, degrees))
    assert np.array_equal(volume.hu, expected)
    assert np.array_equal(volume.geometry.as_stored(volume.hu)[9], hu_of(bleed[9]))
    assert volume.sides_known is sides_known


def test_a_head_that_is_upside_down_is_read_whole_and_without_a_side(bleed):
    report = report_on(files_of(upside_down(bleed)))
    assert (report.outcome, report.partial, {finding.side for finding in report.findings}) == (
        "suspected",
        False,
        {None},
    )
    assert report.details["total_volume_ml"] == pytest.approx(22, rel=0.1)
    assert any("No side is given" in warning for warning in report.warnings)
    assert not any(side in report.findings[0].explanation for side in ("on the left", "on the right"))
    assert (report.measurements[0].toward, report.details["patient_left"]) == (None, None)


def test_a_head_without_a_face_that_lies_on_its_side_gets_no_side():
    [finding] = report_on(files_of(turned(head(), 90))).findings
    assert finding.side is None


def test_a_nifti_whose_header_names_the_wrong_axis_is_cut_along_the_right_one(bleed):
    voxels = np.asarray(nifti_of(bleed).dataobj)[::4, ::4].repeat(2, 2)
    upright = nibabel.Nifti1Image(voxels, np.diag([-1.95, -1.95, 2.6, 1]))
    pitched = nibabel.Nifti1Image(
        voxels, np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]) @ upright.affine
    )
    volume = volume_of_nifti(pitched)
    assert np.array_equal(volume.hu, volume_of_nifti(upright).hu)
    assert volume.sides_known


@pytest.mark.parametrize(
    ("qform_scale", "sides_known", "warned"),
    [((1, 1, 1), True, False), ((-1, 1, 1), False, True), ((-1, -1, 1), True, True), ((1, 1, 0.5), True, True)],
)
def test_a_qform_is_held_against_the_sform(qform_scale, sides_known, warned):
    nifti = nifti_of(head()[10:20])
    nifti.set_qform(nifti.affine @ np.diag([*qform_scale, 1]), "scanner", update_affine=False)
    volume = volume_of_nifti(nifti)
    assert volume.sides_known is sides_known
    assert any("qform and sform" in warning for warning in volume.warnings) is warned


@pytest.mark.parametrize("bits", [12, 13, 16])
def test_signed_values_that_are_declared_unsigned(bits):
    scan = head()[15:18]
    expected = volume_of(scan).hu
    assert np.array_equal(volume_of([declared_unsigned(image, bits) for image in scan]).hu, expected)


def test_unsigned_values_that_are_declared_signed():
    scan = head()[15:18]
    expected = volume_of(scan).hu
    for image in scan:
        image.PixelRepresentation = 1
    assert np.array_equal(volume_of(scan).hu, expected)


@pytest.mark.parametrize("background", [0, -1024])
def test_a_skull_stripped_volume_is_called_so(background):
    rows, columns = np.ogrid[-120:120:256j, -120:120:256j]
    scan = changed(head()[12:18], lambda hu: np.where(np.hypot(rows / 78, columns / 62) < 1, hu, background))
    for read, stripped in ((volume_of, scan), (volume_of_nifti, nifti_of(scan))):
        code, message = refusal(read, stripped)
        assert (code, "skull-stripped" in message) == ("no_skull", True)


def test_an_mr_image_of_eight_bits_is_not_called_skull_stripped():
    scan = nifti_of(head()[12:18])
    levels = np.interp(scan.dataobj, (-1000, 10, 30, 40, 300), (20, 40, 130, 170, 30)).astype(np.uint8)
    with pytest.raises(OtherExamError, match="may be an MR image"):
        volume_of_nifti(nibabel.Nifti1Image(levels, scan.affine))


@pytest.mark.parametrize(
    "change", [lambda hu: (hu + 1000).clip(0), lambda hu: (hu * 255 / 80).clip(0, 255)], ids=["shifted", "windowed"]
)
def test_rows_of_zeros_round_the_head_do_not_pass_for_air(change):
    scan = changed(head()[12:18], lambda hu: change(np.where(hu < -900, -1000, hu)))
    assert refusal(volume_of, scan)[0] == "no_hu"


@pytest.mark.parametrize("repeats", [1, 2], ids=["too flat", "too wide"])
def test_a_unit_affine_is_called_so(repeats):
    voxels = np.asarray(nifti_of(head()).dataobj).repeat(repeats, 0).repeat(repeats, 1)
    code, message = refusal(volume_of_nifti, nibabel.Nifti1Image(voxels, np.eye(4)))
    assert (code, "voxel size is wrong" in message, "affine" in message) == ("no_geometry", True, True)


def as_iodine_map(hu):
    return np.where(np.abs(hu) < 120, hu / 12, hu)


@pytest.mark.parametrize(
    "change",
    [
        as_iodine_map,
        lambda hu: hu + 35,
        lambda hu: hu - 24,
        lambda hu: hu + 100,
        lambda hu: np.where(abs(hu) < 120, 30, hu),
    ],
)
def test_a_brain_that_does_not_measure_like_brain_is_declined(change):
    assert refusal(volume_of, changed(head()[12:18], change))[0] == "not_plain_ct"


def at_energy(kev):
    energy = Dataset()
    energy.MonoenergeticEnergyEquivalent = kev
    return {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "VMI"], "MultienergyCTCharacteristicsSequence": [energy]}


@pytest.mark.parametrize(
    "tags",
    [
        *({"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL", kind]} for kind in sorted(MULTI_ENERGY_MAPS)),
        *({"RescaleType": unit} for unit in [*sorted(OTHER_UNITS), "100ug/cm3"]),
        at_energy(40.0),
    ],
)
def test_a_map_is_never_read(tags):
    scan = head()[14:17]
    computed = another_series(scan, SeriesNumber=0, **tags)
    [beside] = select(headers(computed + scan)).selections
    [alone] = select(headers(computed)).selections
    assert beside.source.series_uid == scan[0].SeriesInstanceUID
    assert (alone.exam, alone.reason.code) == ("head_ct", "not_plain_ct")


def test_an_enhanced_map_is_known_by_its_frames():
    whole = enhanced(head()[14:17])
    whole.PerFrameFunctionalGroupsSequence[0].PixelValueTransformationSequence[0].RescaleType = "MGML"
    assert select(headers([whole])).selections[0].reason.code == "not_plain_ct"


@pytest.mark.parametrize("tags", [at_energy(65.0), {"RescaleType": "US"}, {"RescaleType": "HU"}])
def test_what_looks_like_a_conventional_scan_is_read(tags):
    assert select(headers(another_series(head()[14:17], **tags))).selections[0].reason is None


def test_an_unlabelled_map_gives_way_to_the_scan_beside_it():
    scan = another_series(head()[12:20], AcquisitionTime="120000", SeriesNumber=2)
    report = report_on(files_of(changed(another_series(scan, SeriesNumber=1), as_iodine_map) + scan))
    assert (report.outcome, report.source.series_uid) == ("suspected", scan[0].SeriesInstanceUID)
    assert [entry.reason.code for entry in report.skipped] == ["not_plain_ct"]


def with_vessels(scan, centres_mm, radius_mm, hu):
    """Tubes from foot to head, in soft tissue only."""
    rows, columns = np.ogrid[-120:120:256j, -120:120:256j]
    inside = np.any([np.hypot(rows - y, columns - x) < radius_mm for x, y in centres_mm], 0)
    return changed(scan, lambda values: np.where(inside & (np.abs(values - 30) < 40), values + hu - 35, values))


def with_sinus(scan, hu):
    for image in scan:
        back_mm = 84 * np.sqrt(max(0, 1 - (image.ImagePositionPatient[2] / 70) ** 2))
        with_vessels([image], [(0, back_mm - 3)], 5, hu)
    return scan


@pytest.mark.parametrize(
    "scan",
    [
        lambda: with_sinus(head(None), 130),
        lambda: with_vessels(head(None, np.arange(-130.0, -30, 5)), [(-38, 5), (38, 5), (-30, -8), (30, -8)], 4, 200),
        lambda: with_vessels(head(None), [(0, -40), (-40, -5), (40, -5), (0, 10)], 1.5, 280),
    ],
    ids=["the sagittal sinus", "the neck's vessels", "the brain's arteries"],
)
def test_contrast_is_seen_whatever_the_series_is_called(scan):
    assert refusal(volume_of, another_series(scan(), SeriesDescription="Head plain"))[0] == "contrast"


def test_tags_settle_only_what_the_pixels_leave_open():
    labelled = {"SeriesDescription": "Head +C", "ContrastBolusAgent": "Iohexol"}
    [warning] = volume_of(another_series(with_sinus(head(None), 52), **labelled)).warnings
    assert "labelled as a contrast scan" in warning
    assert refusal(volume_of, another_series(head(None)[14:16], **labelled))[0] == "contrast"


@pytest.mark.parametrize("name", ["Head + C-Spine", "CRANE SANS IV", "頭部 単純"])
def test_a_real_plain_scan_is_read_whatever_its_tags_say(bleed, name):
    tags = {"SpecificCharacterSet": "ISO_IR 192", "SeriesDescription": name, "ContrastBolusAgent": "Iohexol"}
    assert volume_of(another_series(bleed, **tags)).gaps == []


@pytest.mark.parametrize("thickness_mm", [5, None])
def test_every_other_slice_is_not_a_whole_scan(thickness_mm):
    [gap] = volume_of(head(None, thickness_mm=thickness_mm)[::2]).gaps
    assert (gap.code, "10.0 mm apart" in gap.message) == ("missing_slices", True)


def test_slices_that_are_as_thick_as_their_steps_are_whole():
    assert volume_of(another_series(head(None, thickness_mm=10)[::2])).gaps == []


@pytest.mark.parametrize("intercept", [-1024, 0])
@pytest.mark.parametrize("thickness_mm", [1, 5])
@pytest.mark.parametrize("rows", [np.s_[150:], np.s_[100:102], np.s_[240:]], ids=["the end", "a block", "only air"])
def test_zeroed_rows_in_one_slice_are_damage(rows, thickness_mm, intercept):
    scan = head(None, np.arange(15.0) * thickness_mm - 30, thickness_mm=thickness_mm)
    pixels = (hu_of(scan[7]) - intercept).astype(np.int16)
    pixels[rows] = 0
    set_pixels(scan[7], pixels)
    scan[7].RescaleIntercept = intercept
    [gap] = volume_of(scan).gaps
    assert (gap.code, gap.message.startswith("Image 8 is damaged")) == ("unreadable_slices", True)


def test_a_slice_with_another_rescale_is_left_out_and_not_taken_for_blood():
    scan = head(None)
    scan[16].RescaleIntercept = -1024 + 40
    [report] = reports_of(files_of(scan))
    assert (report.outcome, report.reason.code) == ("inconclusive", "unreadable_slices")


def test_no_single_slice_of_a_real_head_is_declined_or_called_damaged(bleed):
    """At the skull base bone parts the brain into small pieces, and walls in the face."""
    assert [volume_of([image]).gaps for image in bleed[:16]] == [[]] * 16


def test_a_brain_that_bone_parts_into_small_pieces_is_read():
    rows, columns = np.ogrid[-120:120:256j, -120:120:256j]
    walls = (np.abs(rows) < 2) | (np.abs(columns) < 2)
    assert volume_of(changed(head(None)[14:15], lambda hu: np.where(walls & (hu > 0), 900, hu))).gaps == []
