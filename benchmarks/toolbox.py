"""Every segmentation method, beside scikit-image or SimpleITK where they have it."""

import numpy as np
from skimage import filters, segmentation

from benchmarks.figures import Figures, Table
from benchmarks.inputs import Inputs
from benchmarks.timing import installed, least, seconds_of
from services.toolbox.methods import METHODS
from services.toolbox.segmentation import Request, segment
from shared.imaging.pictures import Picture

MEGAPIXELS = (0.25, 4)
FROM_START = "grow --start"
GROW_TOLERANCE = 40  # grey levels
ITK = installed("SimpleITK")


def sobel(grey):
    """Returns the edges that scikit-image's Sobel filter and Otsu's threshold find."""
    magnitude = filters.sobel(grey)
    return magnitude > filters.threshold_otsu(magnitude)


def laplace(grey):
    """Returns the zero crossings of SimpleITK's Laplacian."""
    return ITK.ZeroCrossing(ITK.Laplacian(ITK.GetImageFromArray(grey.astype(np.float32))))


def connected(grey):
    """Returns SimpleITK's regions of similar grey."""
    components = ITK.ScalarConnectedComponentImageFilter()
    components.SetDistanceThreshold(3)
    return components.Execute(ITK.GetImageFromArray(grey.astype(np.int16)))


def flood(grey):
    """Returns the region that scikit-image grows from the middle pixel."""
    return segmentation.flood(grey, middle(grey), connectivity=1, tolerance=GROW_TOLERANCE)


PEERS = {
    "sobel": ("scikit-image sobel, threshold_otsu", sobel),
    "laplace": ("SimpleITK Laplacian, ZeroCrossing", ITK and laplace),
    "otsu": ("scikit-image threshold_multiotsu", lambda grey: np.digitize(grey, filters.threshold_multiotsu(grey))),
    "valley": ("scikit-image threshold_minimum (2 classes)", lambda grey: grey > filters.threshold_minimum(grey)),
    "local": ("scikit-image threshold_local", lambda grey: grey > filters.threshold_local(grey, 15, "mean")),
    "grow": ("SimpleITK ScalarConnectedComponent", ITK and connected),
    FROM_START: ("scikit-image flood", flood),
}


def middle(grey):
    """Returns the row and column of the middle pixel."""
    return grey.shape[0] // 2, grey.shape[1] // 2


def own_seconds(name, grey):
    """Returns the seconds that one of Readroom's methods takes."""
    start = {"start": "{},{}".format(*middle(grey)), "tolerance": str(GROW_TOLERANCE), "against": "start"}
    return segment(Picture(grey), Request.parse(name.split()[0], start if name == FROM_START else {})).seconds


def peer_cells(name, images):
    """Returns the name of a method's peer and its milliseconds on each image, as table cells."""
    if name not in PEERS:
        return ["", "", ""]
    title, peer = PEERS[name]
    return [title, *(peer and 1000 * least(seconds_of, peer, grey) for grey in images)]


def run(inputs: Inputs) -> Figures:
    """Returns each method's time on a small and a large image."""
    images = [np.array(inputs.panoramic(size)) for size in MEGAPIXELS]
    names = list(METHODS)
    rows = []
    names.insert(names.index("grow") + 1, FROM_START)
    for name in names:
        small, large = (1000 * least(own_seconds, name, grey) for grey in images)
        rows.append([name, small, large, f"{large / small:.0f}x", *peer_cells(name, images)])
    text = f"""
        Each method labels {inputs.panoramic_name}, beside scikit-image or SimpleITK: the least of up to three runs."""
    sizes = [f"{size:g} MP, ms" for size in MEGAPIXELS]
    columns = ["Method", *sizes, "Growth", "Peer", *(f"Peer, {size}" for size in sizes)]
    return Figures(text, {"toolbox": Table(columns, rows)})
