import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage.measure import regionprops

from services.classification.regions.chain_codes import ChainCode, chain_codes
from services.classification.regions.scanlines import label_runs
from services.classification.regions.shapes import Shape, describe_shape, describe_shapes, radial_distances

RUNS = [(5, 7, 9), (1, 5, 6), (2, 4, 7), (3, 3, 8), (4, 3, 9), (5, 4, 7), (6, 4, 6), (6, 8, 8), (7, 5, 5)]
MOVES = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]
label_arrays = arrays(np.uint8, (7, 9), elements=st.integers(0, 2), fill=st.nothing())


def near(value):
    return pytest.approx(value, abs=1e-6)


def paint(points, shape=(9, 15)):
    mask = np.zeros(shape, bool)
    mask[tuple(np.array(list(points)).T)] = True
    return mask


def pixels_of(runs):
    return [(row, column) for row, first, last in runs for column in range(first, last + 1)]


def walk(chain):
    return np.cumsum([chain.start, *(MOVES[int(digit) * 8 // chain.directions] for digit in chain.code)], axis=0)


def test_a_filled_chain_code_traces_to_itself():
    chain = ChainCode((0, 3), "5655670001712133443", 8)
    mask = ndimage.binary_fill_holes(paint(walk(chain)))
    shape = describe_shape(mask)
    assert chain_codes(mask) == {1: [chain]}
    assert (shape.area, shape.perimeter, *shape.centroid) == near((41, 23.556349, 3.487805, 3.853659))
    assert (shape.major_axis, shape.minor_axis) == near((8.498097, 6.380095))


def test_overlapping_runs_are_merged():
    runs, _ = label_runs(paint(pixels_of(RUNS)))
    assert runs.tolist() == [[1, 5, 6], [2, 4, 7], [3, 3, 8], [4, 3, 9], [5, 4, 9], [6, 4, 6], [6, 8, 8], [7, 5, 5]]


def test_descriptors_of_a_region_given_by_runs():
    mask = paint(pixels_of(RUNS))
    shape = describe_shape(mask)
    assert chain_codes(mask) == {1: [ChainCode((1, 5), "556767117123334", 8)]}
    assert (shape.area, shape.perimeter, *shape.centroid) == near((30, 19.556349, 3.9, 5.833333))
    assert (shape.major_axis, shape.minor_axis) == near((6.767520, 5.977421))
    other = describe_shape(paint([(1, 12), (1, 13), (2, 12), (2, 13)]))
    distance = radial_distances([shape, other])[0]
    assert (distance.pixels, distance.normalised) == near((0.833589, 0.253389))


def test_four_directions_run_anticlockwise_and_part_at_corners():
    assert chain_codes(np.ones((2, 3), bool), 4) == {1: [ChainCode((0, 0), "300122", 4)]}
    assert chain_codes(np.eye(2, dtype=bool), 4) == {1: [ChainCode((0, 0), "", 4), ChainCode((1, 1), "", 4)]}


def test_one_pixel_several_pieces_and_nothing():
    assert describe_shape(paint([(2, 3)])) == Shape(1, 0, (2, 3), 0, 0, 0)
    assert describe_shape([[1, 1, 0, 1, 1]]) == Shape(4, 4, (0, 2), near(4 * 2.5**0.5), 0, 0)
    assert describe_shapes(np.zeros((3, 3), int)) == {}
    assert radial_distances([]) == []
    with pytest.raises(ValueError, match="empty"):
        describe_shape(np.zeros((3, 3)))


@pytest.mark.parametrize(("mask", "angle"), [(np.eye(5)[::-1], 45), (np.ones((5, 2)), 90), (np.eye(5), 135)])
def test_orientation_is_anticlockwise_from_east(mask, angle):
    assert describe_shape(mask).orientation_degrees == angle


@given(label_arrays)
def test_moments_agree_with_scikit_image(labels):
    shapes = describe_shapes(labels)
    for peer in regionprops(labels):
        shape = shapes[peer.label]
        expected = (peer.area, *peer.centroid, peer.axis_major_length, peer.axis_minor_length)
        assert (shape.area, *shape.centroid, shape.major_axis, shape.minor_axis) == near(expected)


@given(label_arrays, st.sampled_from([4, 8]))
def test_every_piece_has_a_closed_code_that_encloses_it(labels, directions):
    for value, chains in chain_codes(labels.T, directions).items():
        pieces, count = ndimage.label(value == labels.T, ndimage.generate_binary_structure(2, directions // 4))
        assert len(chains) == count
        for chain in chains:
            points, piece = walk(chain), pieces == pieces[chain.start]
            assert tuple(points[-1]) == chain.start
            assert piece[tuple(points.T)].all()
            assert ndimage.binary_fill_holes(paint(points, piece.shape))[piece].all()
