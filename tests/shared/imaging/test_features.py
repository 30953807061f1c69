import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.stats import entropy

from shared.imaging.features import feature_mean, local_binary_pattern, pixel_features
from shared.imaging.filters import gradient_magnitude, sobel

PATCH = np.array([[1.0, 2, 3], [4, 9, 6], [7, 8, 20]])


def test_worked_example():
    assert [part[1, 1] for part in sobel(PATCH)] == [19, 35]
    assert gradient_magnitude(PATCH)[1, 1] == pytest.approx(39.824616)
    assert local_binary_pattern(PATCH)[1, 1] == 128


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 12), st.sampled_from([1, 4, 256]))
def test_features_agree_with_their_definitions(seed, rows, columns, levels):
    grey = np.random.default_rng(seed).integers(0, levels, (rows, columns)).astype(float)

    def gradients(image):
        return [ndimage.sobel(image, axis, mode="nearest") for axis in (0, 1)]

    def in_window(image, function=np.sum):
        return ndimage.generic_filter(image.astype(float), function, 5, mode="nearest")

    edges, directions = np.hypot(*gradients(grey)), np.rint(np.arctan2(*gradients(grey)) / (np.pi / 4)) % 8
    entropies = in_window(grey, lambda window: entropy(np.bincount(window.astype(int)), base=2))
    smooth = np.hypot(*gradients(ndimage.gaussian_filter(grey, 1, mode="nearest", radius=3)))
    strongest = np.max([in_window(edges * (directions == direction)) for direction in range(8)], axis=0)
    features = pixel_features(grey)
    assert features[0] == pytest.approx(
        (entropies + in_window(edges > edges.mean()) + in_window(grey) / 25) / 3, abs=1e-4
    )
    assert np.array_equal(features[2], grey)
    assert features[3] == pytest.approx(smooth / (smooth.max() or 1), abs=1e-4)
    assert features[4] == pytest.approx(strongest / np.sqrt(in_window(edges**2) + 1e-6), abs=1e-4)
    assert feature_mean(grey) == pytest.approx(
        np.mean([plane / (plane.max() or 1) for plane in features], axis=0), abs=1e-6
    )


def test_the_colour_feature_is_the_mean_of_the_channels():
    assert (pixel_features(np.zeros((2, 2)), np.full((2, 2, 3), (250, 200, 0), np.uint8))[2] == 150).all()
