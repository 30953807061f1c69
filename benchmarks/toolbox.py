"""Every segmentation method on 0.25 and 4 megapixels, beside scikit-image or SimpleITK where they have it.

python -m benchmarks.toolbox RADIOGRAPH [--megapixels 0.25 4]

Times run from pixels to labels, in one warm process: the least of three runs, or one run if it takes over a second.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK
from skimage import filters, segmentation

from benchmarks.fuzzy import resized
from services.cli.segmenting.methods import METHODS
from services.cli.segmenting.segmentation import Request, segment
from shared.imaging.pictures import Picture


def sobel(grey):
    magnitude = filters.sobel(grey)
    return magnitude > filters.threshold_otsu(magnitude)


def laplace(grey):
    return SimpleITK.ZeroCrossing(SimpleITK.Laplacian(SimpleITK.GetImageFromArray(grey.astype(np.float32))))


def connected(grey):
    components = SimpleITK.ScalarConnectedComponentImageFilter()
    components.SetDistanceThreshold(3)
    return components.Execute(SimpleITK.GetImageFromArray(grey.astype(np.int16)))


PEERS = {
    "sobel": ("scikit-image `sobel`, `threshold_otsu`", sobel),
    "laplace": ("SimpleITK `Laplacian`, `ZeroCrossing`", laplace),
    "otsu": ("scikit-image `threshold_multiotsu`", lambda grey: np.digitize(grey, filters.threshold_multiotsu(grey))),
    "valley": ("scikit-image `threshold_minimum` (2 classes)", lambda grey: grey > filters.threshold_minimum(grey)),
    "local": ("scikit-image `threshold_local`", lambda grey: grey > filters.threshold_local(grey, 15, "mean")),
    "grow": ("SimpleITK `ScalarConnectedComponent`", connected),
    "grow --start": (
        "scikit-image `flood`",
        lambda grey: segmentation.flood(grey, middle(grey), connectivity=1, tolerance=40),
    ),
}


def middle(grey):
    return grey.shape[0] // 2, grey.shape[1] // 2


def least(run):
    first = run()
    return first if first > 1 else min(first, run(), run())


def own_seconds(name, grey):
    start = {"start": "{},{}".format(*middle(grey)), "tolerance": "40", "against": "start"}
    request = Request.parse(name.split()[0], start if name == "grow --start" else {})
    return segment(Picture(grey), request).seconds


def peer_seconds(peer, grey):
    started = time.perf_counter()
    peer(grey)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("radiograph", type=Path)
    parser.add_argument("--megapixels", type=float, nargs=2, default=(0.25, 4))
    arguments = parser.parse_args()
    images = [np.array(resized(arguments.radiograph, size)) for size in arguments.megapixels]
    sizes = " | ".join(f"{size:g} MP, ms" for size in arguments.megapixels)
    print(f"| Method | {sizes} | Growth | Peer | {sizes} |\n{'|---' * 7}|")
    names = list(METHODS)
    names.insert(names.index("grow") + 1, "grow --start")
    for name in names:
        small, large = (least(partial(own_seconds, name, grey)) for grey in images)
        title, peer = PEERS.get(name, ("", None))
        theirs = [f"{1000 * least(partial(peer_seconds, peer, grey)):,.1f}" if peer else "" for grey in images]
        ours = f"{1000 * small:,.1f} | {1000 * large:,.1f} | {large / small:.0f}x"
        print(f"| `{name}` | {ours} | {title} | {' | '.join(theirs)} |", flush=True)


if __name__ == "__main__":
    main()
