import numpy as np

from services.clustering.head_ct import outline_patch


def test_clustering_moves_a_vague_outline_toward_the_true_edge_and_keeps_bone_out():
    rows, columns = np.ogrid[:80, :80]
    true = np.hypot(rows - 40, columns - 40) < 15
    hu = (np.where(true, 65, 30) + np.random.default_rng(0).normal(0, 3, true.shape)).astype(np.int16)
    hu[:, 55:] = 900
    probability = (1 / (1 + np.exp((np.hypot(rows - 43, columns - 42) - 13) / 4))).astype(np.float32)

    outline = outline_patch(hu, probability, np.ones_like(true))
    assert np.count_nonzero(outline ^ true) < 0.8 * np.count_nonzero((probability > 0.5) ^ true)
    assert not outline[:, 55:].any()
