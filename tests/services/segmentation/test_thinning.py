import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from services.segmentation.thinning import thin


def thin_by_definition(mask):
    image = np.pad(mask, 1).astype(int)
    while True:
        before = image.sum()
        for first_pass in (True, False):
            marks = []
            for r, c in np.argwhere(image):
                ring = image[r + np.array([-1, -1, 0, 1, 1, 1, 0, -1]), c + np.array([0, 1, 1, 1, 0, -1, -1, -1])]
                p2, p4, p6, p8 = ring[::2]
                products = p2 * p4 * p6 + p4 * p6 * p8 if first_pass else p2 * p4 * p8 + p2 * p6 * p8
                if 2 <= ring.sum() <= 6 and (np.roll(ring, -1) > ring).sum() == 1 and not products:
                    marks.append((r, c))
            for mark in marks:
                image[mark] = 0
        if image.sum() == before:
            return image[1:-1, 1:-1] == 1


def test_a_block_leaves_part_of_its_middle_row():
    assert np.argwhere(thin(np.ones((3, 7)))).tolist() == [[1, 1], [1, 2], [1, 3], [1, 4]]


def test_a_two_by_two_block_vanishes():
    assert not thin(np.ones((2, 2))).any()


def test_a_blob_leaves_two_pixels():
    mask = np.zeros((9, 11), bool)
    for row, first, last in [(1, 5, 6), (2, 4, 7), (3, 3, 8), (4, 3, 9), (5, 4, 9), (6, 4, 6), (6, 8, 8), (7, 5, 5)]:
        mask[row, first : last + 1] = True
    assert np.argwhere(thin(mask)).tolist() == [[4, 5], [4, 6]]
    assert mask.sum() == 30


def test_a_ring_stays_closed():
    radius = np.hypot(*np.ogrid[-30:31, -30:31])
    contour = thin((radius > 20) & (radius < 28))
    assert contour.sum() < 200
    assert ndimage.binary_fill_holes(contour)[30, 30]


@given(st.integers(0, 2**32), st.floats(0, 1))
def test_agrees_with_the_definition_in_any_memory_order(seed, density):
    mask = (np.random.default_rng(seed).random((11, 14)) < density**0.3).T
    assert np.array_equal(thin(mask), thin_by_definition(mask))


def test_a_mask_from_pillow_whose_true_is_255():
    mask = np.asarray(Image.new("1", (9, 5), 1))
    assert np.array_equal(thin(mask), thin(np.ones((5, 9), bool)))
