"""Turns labels of existing work into the lesion network's targets.

A label only says which tooth or box holds the work. Its pixels are taken to be the densest ones there.
"""

import cv2
import numpy as np
from skimage.segmentation import expand_labels

from shared.records.dental import WORK_PLANES, Box
from training.dental.pictures import ABSENT, PRESENT, UNKNOWN

RESTORATION, ROOT_FILLING, CROWN, PONTIC = range(len(WORK_PLANES))
# The planes that each label shows in. A crown is a restoration too.
PLANES_OF = {"filling": [RESTORATION], "crown": [RESTORATION, CROWN], "root_filling": [ROOT_FILLING]}
# Lengths are in pixels of the lesion network's grid, and depths run from 1 at the biting edge to 255 at the apex.
NEAREST_TOOTH_PX = 10  # a molar's middle may lie between its roots
BLURRED_EDGE_PX = 5
PONTIC_CORE_PX, PONTIC_REACH_PX = 11, 26
CROWN_UNTIL_DEPTH, NECK_DEPTH, ROOT_FROM_DEPTH = 100, 125, 160
WIDEST_CANAL_PX = 9
NEVER_DENSE_GREY, SURELY_DENSE_GREY = 180, 245  # in standard tones


def _grown(mask: np.ndarray, reach_px: int) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach_px + 1,) * 2)
    return cv2.dilate(mask.astype(np.uint8), disc) > 0


def _densest(levels: np.ndarray, region: np.ndarray, share: float) -> np.ndarray:
    """Returns the region's pixels above this share of the way from its darkest levels to its brightest."""
    if not region.any():
        return region
    low, high = np.percentile(levels[region], (15, 99.5))
    return region & (levels >= low + share * (high - low))


def panoramic_work(
    work: list[tuple[str, Box]], source: np.ndarray, standard: np.ndarray, teeth: np.ndarray, depth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the labels of a panoramic whose work is all labelled, as (teeth + 1, planes) and (rows, columns, planes).

    All arguments are on one grid. `source` is the picture in its own tones, where metal stands out most.
    """
    nearest = expand_labels(teeth, NEAREST_TOOTH_PX)
    labels = np.full((teeth.max() + 1, len(WORK_PLANES)), ABSENT)
    pixels = np.full((*teeth.shape, len(WORK_PLANES)), ABSENT, np.uint8)
    present = np.zeros(pixels.shape, bool)
    pixels[(teeth == 0) & (standard > NEVER_DENSE_GREY), :PONTIC] = UNKNOWN  # it may be an implant's crown
    canals = cv2.morphologyEx(source, cv2.MORPH_TOPHAT, np.ones((WIDEST_CANAL_PX,) * 2))
    for label, box in sorted(work, key=lambda entry: entry[0] not in PLANES_OF):
        x, y = np.reshape(box, (2, 2)).mean(0).clip(0, np.subtract(teeth.shape[::-1], 1)).astype(int)
        point = np.zeros(teeth.shape, bool)
        point[y, x] = True
        number = teeth[y, x] if label == "pontic" else nearest[y, x]
        tooth = teeth == number if number else np.zeros_like(point)
        near = _grown(tooth, BLURRED_EDGE_PX) if number else _grown(point, PONTIC_REACH_PX)
        if label == "pontic":
            pixels[near | _grown(point, PONTIC_REACH_PX)] = labels[number] = UNKNOWN
            present[_grown(point, PONTIC_CORE_PX), PONTIC] = True
        elif label == "unsure":
            pixels[near] = labels[number, [RESTORATION, CROWN, PONTIC]] = UNKNOWN
        else:
            labels[number, PLANES_OF[label]] = PRESENT
            dense = _dense_part(label, source, canals, tooth, depth)
            is_clear = (depth > ROOT_FROM_DEPTH) & (label != "root_filling")
            for plane in PLANES_OF[label]:
                pixels[near & ~is_clear, plane] = UNKNOWN
                present[dense, plane] = True
    labels[0] = UNKNOWN
    pixels[present] = PRESENT
    return labels, pixels


def _dense_part(label: str, source: np.ndarray, canals: np.ndarray, tooth: np.ndarray, depth: np.ndarray) -> np.ndarray:
    if label == "root_filling":
        return _densest(canals, tooth & (depth > NECK_DEPTH), 0.55)
    if label == "crown":
        return _densest(source, tooth, 0.6) & (depth < CROWN_UNTIL_DEPTH)
    return _densest(source, tooth & (depth < NECK_DEPTH), 0.8)


def intraoral_work(work: list[tuple[str, np.ndarray]], source: np.ndarray, standard: np.ndarray) -> np.ndarray:
    """Returns an intraoral image's labels as (rows, columns, planes), given the mask of each box of work.

    Much of the work is not boxed, so what is bright stays unknown wherever the image has any.
    """
    pixels = np.full((*source.shape, len(WORK_PLANES)), ABSENT, np.uint8)
    kinds = {label for label, _ in work}
    pixels[standard > (NEVER_DENSE_GREY if work else SURELY_DENSE_GREY), RESTORATION] = UNKNOWN
    if "crown" in kinds:
        pixels[standard > NEVER_DENSE_GREY, CROWN:] = UNKNOWN
    if kinds & {"root_filling", "crown"}:
        pixels[standard > NEVER_DENSE_GREY / 2, ROOT_FILLING] = UNKNOWN
    for label, box in work:
        for plane in PLANES_OF[label]:
            pixels[box & (pixels[..., plane] == ABSENT), plane] = UNKNOWN
            if label != "root_filling":
                pixels[_densest(source, box, 0.95), plane] = PRESENT
    return pixels
