import numpy as np

from shared.records.head_ct import Outline


def test_a_mask_is_stored_small_and_comes_back_whole():
    blood = np.zeros((8, 256, 256), bool)
    blood[3, 100:120, 90:130] = True
    stored = Outline(blood=blood).to_bytes()
    assert len(stored) < blood.nbytes / 50
    assert np.array_equal(Outline.from_bytes(stored).blood, blood)
