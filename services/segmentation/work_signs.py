"""Reads the lesion network's planes of work: what they show in each tooth, and where pontics hang."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.segmentation import relabel_sequential, watershed

from services.segmentation.tooth_maps import Planes, resized
from shared.imaging.polygons import outline_of
from shared.records.dental import WORK_PLANES, WorkSign

PONTIC = WORK_PLANES.index("pontic")
PEAK_CELLS = 3  # a tooth is scored by this many of its strongest cells
EDGE_CELLS = 0.5  # this much of its edge is left out, since its neighbour's filling shines into it
FAINTEST_LOGIT = -2.0  # a fainter sign is not worth outlining
EDGE_BELOW_PEAK = 3.0  # in logits
# Lengths are in pixels of the mouth's grid.
PONTIC_LOGIT = 0.0
PONTICS_APART_PX = 22
SMALLEST_PONTIC_PX = 120  # in area
MOST_IN_A_TOOTH = 0.3  # of a region's area; with more of a pontic in it, it has no root, and is that pontic


def work_signs(planes: Planes, teeth: NDArray[np.uint8]) -> list[WorkSign] | None:
    """Returns the sign of each kind of work in each tooth. `planes` are logits in the order of WORK_PLANES.

    A site's own lesion network may have none, and then the answer is None.
    """
    if not len(planes):
        return None
    cell_px = teeth.shape[0] / planes.shape[1]
    edge_px = 2 * round(EDGE_CELLS * cell_px) + 1
    peak_px = round(PEAK_CELLS * cell_px**2)
    fine = {name: resized(plane, teeth.shape) for name, plane in zip(WORK_PLANES[:PONTIC], planes, strict=False)}
    signs = []
    for row, window in enumerate(ndimage.find_objects(teeth)):
        tooth = teeth[window] == row + 1
        inner = ndimage.minimum_filter(tooth, edge_px, mode="constant")
        for name, plane in fine.items():
            logit = float(np.sort(plane[window][inner if inner.any() else tooth])[-peak_px:].mean())
            outline = []
            if logit > FAINTEST_LOGIT:
                region = tooth & (plane[window] > min(logit - 1, max(logit - EDGE_BELOW_PEAK, 0)))
                outline = [(x + window[1].start, y + window[0].start) for x, y in outline_of(region)]
            signs.append(WorkSign(tooth=row, plane=name, logit=logit, outline=outline))
    return signs


def pontics_in(planes: Planes, shape: tuple[int, ...]) -> list[NDArray[np.bool_]]:
    """Returns a mask of this shape for each pontic. Those of one bridge are parted between the plane's peaks."""
    if not len(planes) or planes[PONTIC].max() <= PONTIC_LOGIT:
        return []
    logits = resized(planes[PONTIC], shape)
    inside = logits > PONTIC_LOGIT
    peaks = peak_local_max(logits, PONTICS_APART_PX, PONTIC_LOGIT, exclude_border=False)
    seeds = np.zeros(shape, np.int32)
    seeds[tuple(peaks.T)] = np.arange(len(peaks)) + 1
    parts = watershed(-logits, seeds, mask=inside)
    areas = np.bincount(parts.ravel())
    return [parts == part for part in range(1, len(areas)) if areas[part] >= SMALLEST_PONTIC_PX]


def without_pontics(teeth: NDArray[np.uint8], pontics: list[NDArray[np.bool_]]) -> NDArray[np.uint8]:
    """Returns the teeth, labelled from 1 again, less the regions that are pontics."""
    if not pontics:
        return teeth
    areas = np.bincount(teeth.ravel())
    covered = np.bincount(teeth[np.any(pontics, axis=0)], minlength=len(areas))
    is_pontic = covered > MOST_IN_A_TOOTH * areas
    return np.asarray(relabel_sequential(np.where(is_pontic[teeth], 0, teeth))[0], np.uint8)
