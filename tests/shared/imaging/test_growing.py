import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label
from skimage.segmentation import flood

from shared.errors import InputError
from shared.imaging.growing import grow, grow_everywhere, grow_region, start_marks

ROW = np.array([[10, 12, 15, 19, 20]])


def test_worked_example():
    assert grow_region(ROW, (0, 0), 3).tolist() == [[1, 1, 1, 0, 0]]
    assert grow_region(ROW, (0, 0), 3, from_start=True).tolist() == [[1, 1, 0, 0, 0]]


def test_a_mask_bars_the_way():
    assert grow_region(ROW, (0, 0), 9, ROW != 15).tolist() == [[1, 1, 0, 0, 0]]
    assert not grow_region(ROW, (0, 2), 9, ROW != 15).any()


def test_the_first_claim_wins():
    assert grow(ROW, start_marks(ROW.shape, [(0, 4), (0, 0)]), 9).tolist() == [[2, 2, 1, 1, 1]]
    assert grow_everywhere(ROW, np.array([2]), 4, from_start=True).tolist() == [[2, 1, 1, 1, 3]]


@pytest.mark.parametrize("point", [(1, 0), (0, -1)])
def test_a_point_outside_is_refused(point):
    with pytest.raises(InputError, match="outside"):
        grow_region(ROW, point, 3)


@given(st.integers(0, 999), st.booleans())
def test_growing_agrees_with_scikit_image(seed, diagonal):
    image = np.random.default_rng(seed).integers(0, 4, (9, 11))
    grown = grow(image, start_marks(image.shape, [(4, 5)]), 1, from_start=True, diagonal=diagonal)
    assert np.array_equal(grown, flood(image, (4, 5), tolerance=1, connectivity=1 + diagonal))
    everywhere = grow_everywhere(image, np.empty(0, np.intp), 0, diagonal=diagonal)
    assert np.array_equal(everywhere, label(image + 1, connectivity=1 + diagonal))


@pytest.mark.parametrize("count", [127, 128, 300])
def test_every_start_keeps_its_number(count):
    image = np.tile(np.arange(count, dtype=np.uint16) * 10, (2, 1))
    regions = grow(image, start_marks(image.shape, [(0, column) for column in range(count)]), 5)
    assert regions[1].tolist() == list(range(1, count + 1))
