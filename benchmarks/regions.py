"""Thinning and region descriptors beside scikit-image's, on blobs of about 40 pixels: python -m benchmarks.regions"""

import timeit
from functools import partial

import numpy as np
from scipy.ndimage import zoom
from skimage.measure import label, regionprops_table
from skimage.morphology import skeletonize

from services.classification.chain_codes import chain_codes
from services.classification.scanlines import label_runs
from services.classification.shapes import describe_shapes
from services.segmentation.thinning import thin

PROPERTIES = ("area", "perimeter", "centroid", "axis_major_length", "axis_minor_length", "orientation")
METHODS = {
    "Thinning": thin,
    "scikit-image `skeletonize`": lambda regions: skeletonize(regions > 0),
    "Descriptors": describe_shapes,
    "scikit-image `regionprops_table`": partial(regionprops_table, properties=PROPERTIES),
    "Chain codes": chain_codes,
    "Scanlines": label_runs,
}


def blobs(side):
    return label(zoom(np.random.default_rng(0).normal(size=(side // 20, side // 20)), 20) > 0.3)


if __name__ == "__main__":
    pictures = [blobs(500), blobs(2000)]
    print("| Method | 0.25 megapixels, ms | 4 megapixels, ms |\n|---|---|---|")
    for name, method in METHODS.items():
        seconds = [min(timeit.repeat(partial(method, picture), number=1, repeat=5)) for picture in pictures]
        print(f"| {name} |", " | ".join(f"{1000 * value:.1f}" for value in seconds), "|")
