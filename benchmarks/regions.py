"""Thinning and region descriptors beside scikit-image's."""

from functools import partial

import numpy as np
from scipy.ndimage import zoom
from skimage.measure import label, regionprops_table
from skimage.morphology import skeletonize

from benchmarks.figures import Figures, Table
from benchmarks.inputs import Inputs
from benchmarks.timing import least, seconds_of
from services.classification.regions.chain_codes import chain_codes
from services.classification.regions.scanlines import label_runs
from services.classification.regions.shapes import describe_shapes
from services.segmentation.thinning import thin

PROPERTIES = ("area", "perimeter", "centroid", "axis_major_length", "axis_minor_length", "orientation")
METHODS = {
    "Thinning": thin,
    "scikit-image skeletonize": lambda regions: skeletonize(regions > 0),
    "Descriptors": describe_shapes,
    "scikit-image regionprops_table": partial(regionprops_table, properties=PROPERTIES),
    "Chain codes": chain_codes,
    "Scanlines": label_runs,
}


def blobs(side):
    """Returns a square picture of numbered random blobs."""
    return label(zoom(np.random.default_rng(0).normal(size=(side // 20, side // 20)), 20) > 0.3)


def run(_: Inputs) -> Figures:
    """Returns each method's time on a small and a large picture."""
    pictures = [blobs(500), blobs(2000)]
    rows = []
    for name, method in METHODS.items():
        method(pictures[0])  # compiles
        rows.append([name, *(1000 * least(seconds_of, method, picture) for picture in pictures)])
    text = "Thinning and descriptors run beside scikit-image's on random blobs: the least of three runs."
    return Figures(text, {"regions": Table(["Method", "0.25 megapixels, ms", "4 megapixels, ms"], rows)})
