import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import JPEGLSLossless, RLELossless

from services.preprocessing.slabs import find_holes, group_into_slabs, slice_thickness
from shared.errors import DeclinedError, OtherExamError
from tests.support.scans import head, set_pixels, volume_of
from tests.support.storage_forms import enhanced


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("row_step", [1, -1])
@pytest.mark.parametrize("column_step", [1, -1])
def test_any_storage_order_gives_the_same_upright_volume(transposed, row_step, column_step):
    scan = head()[15:18]
    expected = volume_of(scan).hu
    for image in scan:
        pixels, axes = image.pixel_array[::row_step, ::column_step], [[column_step, 0, 0], [0, row_step, 0]]
        set_pixels(image, pixels.T if transposed else pixels)
        image.ImageOrientationPatient = axes[transposed] + axes[not transposed]
    volume = volume_of(scan)
    assert np.array_equal(volume.hu, expected)
    assert np.array_equal(volume.geometry.as_stored(volume.hu)[0], scan[0].pixel_array.astype(int) - 1024)


@pytest.mark.parametrize("syntax", [RLELossless, JPEGLSLossless])
def test_signed_compressed_pixels(syntax):
    scan = head()[15:16]
    expected = volume_of(scan).hu
    set_pixels(scan[0], expected[0])
    scan[0].RescaleIntercept = 0
    scan[0].compress(syntax)
    assert np.array_equal(volume_of(scan).hu, expected)


def test_thin_slices_become_slabs_of_their_mean():
    scan = head(heights_mm=np.arange(15.0), thickness_mm=1)
    volume = volume_of(scan)
    assert (volume.thickness_mm, volume.slab_of_slice) == ([5, 5, 5], [0] * 5 + [1] * 5 + [2] * 5)
    assert np.allclose(volume.hu[1], np.mean([image.pixel_array for image in scan[5:10]], 0) - 1024, atol=0.5)


@pytest.mark.parametrize("multi_frame", [False, True])
def test_threads_change_nothing(multi_frame):
    scan = head(heights_mm=np.arange(24) * 2.5, thickness_mm=2.5)
    for image in scan[3:20:4]:
        set_pixels(image, np.zeros_like(image.pixel_array))
    if multi_frame:
        scan = [enhanced(scan)]
    else:
        scan[2].PixelData = scan[9].PixelData = bytes(2)
    one, many = volume_of(scan, threads=1), volume_of(scan, threads=4)
    assert np.array_equal(many.hu, one.hu)
    assert (many.blank_slices, many.gaps) == ([3, 7, 11, 15, 19], one.gaps)


def test_values_that_are_not_hu_are_declined_to_the_pacs():
    scan = head()[15:17]
    for image in scan:
        del image.RescaleIntercept
    with pytest.raises(DeclinedError, match="not Hounsfield units") as caught:
        volume_of(scan)
    assert not isinstance(caught.value, OtherExamError)


def test_a_torso_is_declined_whatever_its_tags_say():
    scan = head()[15:17]
    for image in scan:
        image.PixelSpacing = [1.8, 1.8]
        pixels = image.pixel_array.copy()
        pixels[:200] = pixels[:200].clip(max=1024 + 60)  # bone only at the back
        set_pixels(image, pixels)
    with pytest.raises(OtherExamError, match="too wide"):
        volume_of(scan)


@pytest.mark.parametrize(
    ("steps", "stated_mm", "holes"),
    [
        ([5, 10, 5], None, [1]),
        ([5, 5, 5, 10], None, [3]),
        ([5, 5, 10, 10, 10, 10, 5, 5], 5, [2, 3, 4, 5]),
        ([3, 3, 3, 3, 6, 6, 6, 6], None, []),
        ([4.2, 4.2, 4.2, 1.1, 7.4, 7.4, 7.4], None, []),
        ([15, 15, 15], None, [0, 1, 2]),
    ],
)
def test_a_hole_is_told_from_a_change_of_thickness(steps, stated_mm, holes):
    heights = np.cumsum([0.0, *steps])
    assert np.flatnonzero(find_holes(heights, [stated_mm] * len(heights))).tolist() == holes


@given(st.lists(st.floats(0.3, 10), min_size=1, max_size=60))
def test_slabs_cover_the_scan_once_and_in_order(steps):
    heights, no_holes = np.cumsum([0.0, *steps]), np.zeros(len(steps), bool)
    thickness = slice_thickness(heights, no_holes, 5)
    slabs = group_into_slabs(thickness, no_holes)
    assert thickness.sum() == pytest.approx(sum(steps) + (steps[0] + steps[-1]) / 2)
    assert set(np.diff(slabs)) <= {0, 1}
    assert np.bincount(slabs, thickness).max() <= 10 + 1e-9
