"""Thickness, midline shift and coverage, on drawn heads whose answers are known. No network runs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.classification.bleeds.coverage import cautions, missing_parts
from services.classification.bleeds.midline_shift import measure_shift
from services.classification.bleeds.thickness import greatest_thickness
from services.segmentation.skull import find_anatomy
from shared.phantoms.head_ct import Collection, Head, inside_collection_mm
from tests.support.scans import HEIGHTS_MM, head, real_series, set_pixels, volume_of


def seen(scan):
    volume = volume_of(scan)
    return volume, find_anatomy(volume)


def with_tall_pixels(scan):
    for image in scan:
        set_pixels(image, image.pixel_array[::2])
        image.PixelSpacing = [2 * image.PixelSpacing[0], image.PixelSpacing[1]]
    return scan


def stored_transposed(scan):
    for image in scan:
        set_pixels(image, image.pixel_array.T)
        image.ImageOrientationPatient = np.roll(image.ImageOrientationPatient, 3).tolist()
    return scan


def patient_points(volume):
    geometry = volume.geometry
    slices, rows, columns = np.indices(geometry.as_stored(volume.hu).shape)[..., None]
    across, down = np.reshape(geometry.orientation, (2, 3))
    points = np.array(geometry.positions_mm)[slices[..., 0]]
    points += rows * down * geometry.spacing_mm[0] + columns * across * geometry.spacing_mm[1]
    return geometry.upright(np.moveaxis(points, -1, 0))


@pytest.mark.parametrize(
    ("thickness_mm", "toward", "tilt", "stored"),
    [
        (4, (1, 0, 0), 0, list),
        (12, (-1, 0.5, 0), 0, list),
        (12, (0, -1, 0), 0, with_tall_pixels),
        (12, (1, 0, 0), 0, with_tall_pixels),
        (10, (1, 0, 1), 0, list),  # its sections are 14 mm wide and more
        (10, (0, -1, 0.5), 25, list),
        (10, (0, 1, 0.5), 25, list),
        (10, (0, 1, 0.5), 25, stored_transposed),
    ],
)
def test_a_crescent_is_measured_at_right_angles_to_the_skull(thickness_mm, toward, tilt, stored):
    volume, anatomy = seen(stored(head(None, (*HEIGHTS_MM, 72.5, 77.5) if tilt else HEIGHTS_MM, tilt_degrees=tilt)))
    blood = inside_collection_mm(patient_points(volume), Collection(thickness_mm, toward)) > 0
    assert greatest_thickness(np.nonzero(blood), volume, anatomy).mm == pytest.approx(thickness_mm, abs=1.5)


@pytest.fixture(scope="module")
def usual():
    return seen(head(None))


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.floats(2, 14), st.floats(0, np.pi))
def test_a_layer_away_from_the_skull_is_measured_across(usual, thickness_mm, turn):
    volume, anatomy = usual
    x, y = (np.indices((256, 256)) - 127.3) * volume.spacing_mm[0]
    layer = (np.abs(x * np.cos(turn) + y * np.sin(turn)) < thickness_mm / 2) & (np.hypot(x, y) < 40)
    layer[127, 127] = False  # a speck of unclotted blood
    rows, columns = np.nonzero(layer)
    thickness = greatest_thickness((np.full_like(rows, 15), rows, columns), volume, anatomy)
    assert thickness.mm == pytest.approx(thickness_mm, abs=1.5 * volume.spacing_mm[0])  # one pixel is the drawing's
    across = np.subtract(*thickness.ends_px)
    assert abs(across @ (np.cos(turn), np.sin(turn))) > 0.8 * np.linalg.norm(across)


@pytest.mark.parametrize("pixels", [4, 5])
@pytest.mark.parametrize("spacing_mm", [(0.3, 3.0), (3.0, 0.3), (0.3, 0.3)])
def test_a_thin_layer_is_measured_in_the_pixels_that_cross_it(usual, spacing_mm, pixels):
    volume, anatomy = usual
    volume = volume.replace(geometry=volume.geometry.replace(spacing_mm=spacing_mm))
    layer = np.zeros(volume.hu.shape, bool)
    (layer if spacing_mm[0] == 0.3 else layer.swapaxes(1, 2))[15, 120 : 120 + pixels, 110:140] = True
    assert greatest_thickness(np.nonzero(layer), volume, anatomy).mm == pytest.approx(0.3 * pixels, abs=0.16)


@pytest.mark.parametrize(
    ("drawn", "tilt", "stored"),
    [
        (Head(), 0, list),
        (Head(0, turn_degrees=22, roll_degrees=8, noise_hu=6), 9, list),
        (Head(3, turn_degrees=-33, roll_degrees=-7), 6, stored_transposed),
        (Head(-5, turn_degrees=-25, noise_hu=8), -18, list),
        (Head(8, turn_degrees=15), 0, with_tall_pixels),
        (Head(-11, turn_degrees=-4, roll_degrees=6), 20, list),
        (Head(15, turn_degrees=8, noise_hu=8), 0, list),
        (Head(-15, turn_degrees=30, collection=Collection(14)), -10, list),
    ],
)
def test_midline_shift(drawn, tilt, stored):
    volume, anatomy = seen(stored(head(None, head=drawn, tilt_degrees=tilt)))
    shift, words, _ = measure_shift(volume, anatomy)
    assert np.degrees(np.arctan2(*anatomy.leftward)) == pytest.approx(drawn.turn_degrees, abs=4)
    assert shift.value * (-1 if shift.toward == "right" else 1) == pytest.approx(drawn.shift_mm, abs=1)
    assert 0 < HEIGHTS_MM[shift.key_slice] < 28  # where the ventricles are
    assert f"{shift.value} mm" in words
    assert not shift.validated


@pytest.mark.parametrize(
    ("drawn", "part", "why"),
    [
        (Head(), slice(17, 18), "does not span"),
        (Head(), slice(21, None), "does not span"),
        (Head(), slice(12), "does not span"),
        (Head(has_ventricles=False, noise_hu=9), slice(None), "not seen"),
    ],
)
def test_a_shift_that_cannot_be_measured_is_not_zero(drawn, part, why):
    shift, words, rulers = measure_shift(*seen(head(None, head=drawn)[part]))
    assert (shift, rulers) == (None, [])
    assert why in words


def without_bone(scan, where):
    for image in scan:
        set_pixels(image, np.where((image.pixel_array > 1124) & where, 1059, image.pixel_array).astype(np.uint16))
    return scan


@pytest.mark.parametrize(
    "gap",
    [
        lambda rows, columns: (np.abs(rows - 128) < 40) & (columns > 128),  # a craniectomy
        lambda rows, columns: (np.abs(rows - 128) < 68) & (columns > 128),  # of a whole side
        lambda _, columns: np.abs(columns - 128) < 16,  # both fontanelles
    ],
)
def test_the_brain_behind_a_gap_in_the_skull_is_cavity(usual, gap):
    scan = head(None)
    without_bone(scan[12:25], gap(*np.indices((256, 256))))
    volume, anatomy = seen(scan[:27])
    assert anatomy.cavity_cm2[12:25] == pytest.approx(usual[1].cavity_cm2[12:25], rel=0.2)
    assert missing_parts(volume, anatomy) == []


@pytest.mark.parametrize(("top_mm", "whole"), [(57.5, True), (47.5, False), (22.5, False)])
def test_a_scan_may_stop_two_slices_short_of_the_vertex(top_mm, whole):
    doubts = missing_parts(*seen(head(None)[: HEIGHTS_MM.index(top_mm) + 1]))
    assert [doubt.message for doubt in doubts] == ([] if whole else ["The scan does not reach the vertex."])


@pytest.mark.parametrize(
    ("lowest", "highest", "lacking", "warned_of"),
    [
        ([0, 0.1], [0.1, 0], None, None),
        ([0.27, 0.1], [0.1, 0], None, None),  # from the floor of the mouth
        ([0.32, 0.33], [0.1, 0], None, "posterior fossa"),
        ([0, 0.1], [0.45, 0.33], None, "vertex"),
        ([0.38, 0.42], [0.1, 0], "the skull base", None),
        ([0.7, 0], [0.1, 0], "the skull base", None),  # no cavity was found in one slab of the brain
        ([0, 0.1], [0.42, 0.38], "the vertex", None),
    ],
)
def test_the_ends_of_a_whole_scan_by_their_shares_of_the_widest_section(usual, lowest, highest, lacking, warned_of):
    volume, anatomy = usual
    anatomy = anatomy.replace(
        cavity_cm2=[160.0 * share for share in (*lowest, 0.4, 0.7, *[1] * 21, 0.7, 0.46, *highest)]
    )
    volume = volume.replace(hu=volume.hu[[14] * 28 + [28]], blank_slices=[])
    doubts = [doubt.message for doubt in missing_parts(volume, anatomy)]
    assert doubts == ([f"The scan does not reach {lacking}."] if lacking else [])
    assert [warned_of in warning for warning in cautions(volume, anatomy, partial=bool(doubts))] == [True] * bool(
        warned_of
    )


def test_a_cavity_that_is_lost_in_wide_top_slices_is_not_the_vertex(usual):
    volume, anatomy = usual
    anatomy = anatomy.replace(cavity_cm2=[*anatomy.cavity_cm2[:20], 0, 0])
    volume = volume.replace(hu=volume.hu[:22], thickness_mm=[5.0] * 22, slab_of_slice=list(range(22)))
    assert [doubt.message for doubt in missing_parts(volume, anatomy)] == ["The scan does not reach the vertex."]


def test_a_cavity_that_breaks_off_is_not_whole(usual):
    volume, anatomy = usual
    anatomy = anatomy.replace(cavity_cm2=[*anatomy.cavity_cm2[:20], *[0] * 9])
    assert [doubt.message for doubt in missing_parts(volume, anatomy)] == ["The cranial cavity breaks off at image 21."]


@pytest.mark.parametrize(
    ("scan", "low_mm", "high_mm"),
    [("head-bleed", 2, 8), ("head-jpeg-lossless", -1.5, 1.5), ("head-tilt-uneven", -2, 2)],
)
def test_only_the_real_head_with_a_swollen_right_side_is_shifted_left(real_data, scan, low_mm, high_mm):
    shift, _, _ = measure_shift(*seen(real_series(real_data / "dicom" / scan)))
    assert low_mm <= shift.value * (-1 if shift.toward == "right" else 1) <= high_mm


def with_fluid(volume, *bands):
    """Each band is its slabs, and the mm to the left between which it lies."""
    hu = volume.hu.copy()
    left_mm = (np.arange(256) - 127.5) * volume.spacing_mm[1]
    hu[10:24, 80:150, np.abs(left_mm) < 20] = 28
    for slabs, start, end in bands:
        hu[slabs, 98:128, (left_mm > start) & (left_mm < end)] = 6
    return volume.replace(hu=hu)


@pytest.mark.parametrize(("third_mm", "expected_mm"), [(0, 0), (3.5, 3.5)])
def test_a_bowed_septum_is_a_shift_only_if_the_third_ventricle_has_moved_too(usual, third_mm, expected_mm):
    lateral = (slice(16, 19), -8, 2.5), (slice(16, 19), 4.5, 11)
    volume = with_fluid(usual[0], *lateral, (slice(12, 16), third_mm - 1.2, third_mm + 1.2))
    assert measure_shift(volume, usual[1])[0].value == pytest.approx(expected_mm, abs=0.5)


def test_one_of_two_slit_ventricles_is_no_shifted_midline(usual):
    volume = with_fluid(usual[0], (slice(15, 18), -17, -15), (slice(15, 18), 15, 17))
    shift, _, _ = measure_shift(volume, usual[1])
    assert shift is None or not shift.is_notable
