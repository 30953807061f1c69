import numpy as np

from services.clustering.cavities import EDGE_BELOW_SPOT, PATCH_RADIUS_PX, cavity_pixels

ROWS, COLUMNS = np.indices((2 * PATCH_RADIUS_PX + 1,) * 2) - PATCH_RADIUS_PX
LOGITS = (3 - EDGE_BELOW_SPOT * (ROWS**2 + COLUMNS**2) / 10**2).astype(np.float32)  # a round guess, 10 pixels in radius


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def test_the_edge_moves_from_the_networks_guess_to_the_dark_lesions():
    lesion = np.hypot(ROWS / 12, COLUMNS / 7) < 1
    grey = np.where(lesion, 110, 190) + np.random.default_rng(0).normal(0, 4, lesion.shape)

    found = cavity_pixels(grey.astype(np.float32), LOGITS)

    assert dice(found, lesion) > dice(np.hypot(ROWS, COLUMNS) < 10, lesion) + 0.05


def test_without_contrast_the_networks_guess_stands():
    found = cavity_pixels(np.full(LOGITS.shape, 150, np.float32), LOGITS)

    assert dice(found, np.hypot(ROWS, COLUMNS) < 10) > 0.9
