import numpy as np
from scipy import ndimage

from services.clustering import dental as clustering
from services.segmentation import dental as segmentation
from shared.models.folder import Models
from shared.records.dental import Mouth, Radiograph
from tests.dental import healthy


def test_clustering_pulls_a_vague_outline_towards_the_edge_in_the_image():
    true = np.zeros((80, 80), bool)
    true[15:65, 25:55] = True
    vague = np.rint(255 * ndimage.gaussian_filter(np.roll(true, 2, axis=1).astype(float), 4)).astype(np.uint8)

    outlined = clustering.tooth_pixels(np.where(true, 180, 110).astype(np.uint8), vague)

    assert (outlined != true).sum() < ((vague > 127) != true).sum()


def test_the_shipped_settings_change_the_networks_outlines_but_only_where_it_doubts():
    radiograph = Radiograph(grey=healthy().grey, kind="panoramic", source_shape=healthy().grey.shape)
    mouth = Mouth.from_bytes(segmentation.run(radiograph, Models(threads=1)).to_bytes())

    outlines = clustering.run(mouth)

    changed = ((outlines.teeth > 0) != (mouth.tooth_probability > 127)) & (mouth.territories > 0)
    assert changed.sum() > 200
    assert np.abs(mouth.tooth_probability[changed] / 255 - 0.5).max() <= clustering.UNCERTAIN_BAND
    assert outlines.features.shape == (32, 5)
