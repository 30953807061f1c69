import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shared.records.dental import Radiograph


@given(st.integers(0, 3), st.booleans(), st.integers(0, 20), st.integers(0, 10))
def test_boxes_and_masks_return_to_the_same_source_pixels(turns, mirrored, x, y):
    upright = np.zeros((20, 30), np.uint8)
    upright[y : y + 4, x : x + 7] = 1
    shape = np.rot90(upright, turns).shape
    radiograph = Radiograph(grey=upright, kind="panoramic", source_shape=shape, quarter_turns=turns, mirrored=mirrored)

    rows, columns = np.nonzero(radiograph.as_source(upright))

    assert radiograph.source_box((x, y, x + 7, y + 4)) == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    points = [(x, y), (x + 7, y + 4)]
    assert np.allclose(radiograph.upright_points(radiograph.source_points(points)), points)
