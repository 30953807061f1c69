import numpy as np
from skimage import data

from services.preprocessing.dental import _has_many_hues
from shared.phantoms.dental import Dentition, draw_panoramic


def test_a_tinted_film_has_one_hue_and_a_photograph_many():
    grey = draw_panoramic(Dentition()).grey[..., None] / 255
    noise = np.random.default_rng(0).normal(0, 2, (*grey.shape[:2], 3))
    assert not _has_many_hues((255 * grey ** np.array([1.5, 1.1, 0.8]) + noise).clip(0, 255).astype(np.uint8))
    assert _has_many_hues(data.astronaut())
