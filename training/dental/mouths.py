"""The lesion network's examples: teeth as the product finds them, with the sets' labels attached to them."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import expand_labels

from services.segmentation.dental import INTRAORAL_LESION_SIDE_PX, TERRITORY_MARGIN_PX, find_teeth
from services.segmentation.tooth_maps import cropped
from shared.imaging.boxes import intersection_over_union
from shared.imaging.contrast import standardised
from shared.models.folder import Models
from shared.records.dental import CONDITIONS, WORK_PLANES, Box
from training.dental.pictures import ABSENT, PRESENT, UNKNOWN, Picture
from training.dental.tooth_training import ellipse
from training.dental.work_labels import PLANES_OF, PONTIC, RESTORATION, intraoral_work, panoramic_work

PLANES = len(CONDITIONS) + len(WORK_PLANES)


@dataclass
class Example:
    """One radiograph on the lesion network's grid, with labels for its regions and its pixels."""

    source: str
    kind: str  # panoramic or intraoral
    grey: np.ndarray  # in standard tones
    own_tones: np.ndarray
    teeth: np.ndarray  # labels from 1; none on an intraoral image
    depth: np.ndarray  # along each tooth, from 1 at the biting edge to 255 at the apex
    bags: np.ndarray  # labels from 1: regions that hold a condition somewhere, or nowhere
    labels: np.ndarray  # (bags + 1, PLANES)
    pixels: np.ndarray  # (rows, columns, PLANES): ABSENT, PRESENT or UNKNOWN

    def __post_init__(self) -> None:
        self.areas = np.bincount(self.bags.ravel(), minlength=len(self.labels))
        windows = ndimage.find_objects(self.bags, len(self.labels) - 1)
        self.centres = {
            bag: np.array([(window[1].start + window[1].stop) / 2, (window[0].start + window[0].stop) / 2])
            for bag, window in enumerate(windows, 1)
            if window
        }


def intraoral_example(picture: Picture) -> Example:
    """Returns an intraoral image, with a bag for each box of caries or work, and one for the rest."""
    source, side = picture.grey(), INTRAORAL_LESION_SIDE_PX
    grey, own_tones = (
        cv2.resize(levels, (side, side), interpolation=cv2.INTER_AREA)
        for levels in (standardised(source, "intraoral"), picture.in_own_tones())
    )

    def mask_of(box: Box) -> np.ndarray:
        x0, y0, x1, y1 = (np.array(box) * side / (source.shape[::-1] * 2)).astype(int)
        mask = np.zeros(grey.shape, bool)
        mask[y0:y1, x0:x1] = True
        return mask

    cavities = [mask_of(box) for condition, box in picture.lesions if condition == 0]  # only caries is read here
    work = [(label, mask_of(box)) for label, box in picture.work or []]
    pixels = np.full((*grey.shape, PLANES), UNKNOWN, np.uint8)
    pixels[..., : len(CONDITIONS)] = picture.unboxed
    if picture.work is not None:
        pixels[..., len(CONDITIONS) :] = intraoral_work(work, own_tones, grey)
    # Seldom is every lesion boxed. A bag without work is judged on its pixels that are known to have none.
    rest = [UNKNOWN if cavities else picture.unboxed[0], *picture.unboxed[1:], *(ABSENT for _ in WORK_PLANES)]
    bags, labels = np.ones(grey.shape, np.uint8), [[UNKNOWN] * PLANES, rest]
    boxes = [(mask, [len(CONDITIONS) + plane for plane in PLANES_OF[label]]) for label, mask in work]
    boxes += [(mask, [0]) for mask in cavities]
    for bag, (mask, _) in enumerate(boxes, len(labels)):
        bags[mask] = bag
    for mask, planes in boxes:
        is_hidden = planes != [0] and 2 * np.count_nonzero(bags == len(labels)) < mask.sum()
        held = UNKNOWN if is_hidden else PRESENT
        labels.append([held if plane in planes else label for plane, label in enumerate(rest)])
    for mask in cavities:
        pixels[cv2.dilate(mask.astype(np.uint8), np.ones((9, 9))) > 0, 0] = UNKNOWN
    no_teeth = np.zeros_like(grey)
    return Example(picture.source, picture.kind, grey, own_tones, no_teeth, no_teeth, bags, np.array(labels), pixels)


def depth_along_teeth(teeth: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Returns each tooth pixel's depth, from 1 at the biting edge to 255 at the apex."""
    depth = np.zeros(teeth.shape, np.uint8)
    for label in range(1, teeth.max() + 1):
        points = np.argwhere(teeth == label)
        axis = np.linalg.eigh(np.cov(points.T) + np.diag([60, 0]))[1][:, 1]
        along = points @ axis * np.sign(axis[0]) * (-1 if upper[tuple(points.T)].mean() > 0.5 else 1)
        depth[tuple(points.T)] = 1 + 254 * (along - along.min()) / np.ptp(along)
    return depth


def panoramic_example(picture: Picture, models: Models) -> Example:
    """Returns a panoramic, with a bag for each tooth that the models find, each box that they miss, and each pontic."""
    box, grey, maps, teeth = find_teeth(standardised(picture.grey(), "panoramic"), models)
    depth = depth_along_teeth(teeth, cv2.resize(maps.numbers[:16].sum(0), grey.shape[::-1]))
    bags, labels, pixels = _conditions(picture, box, teeth, depth)
    labels = np.pad(labels, ((0, 0), (0, len(WORK_PLANES))), constant_values=UNKNOWN)
    pixels = np.pad(pixels, ((0, 0), (0, 0), (0, len(WORK_PLANES))), constant_values=UNKNOWN)
    if picture.work is not None:
        work = [(label, _on_grid(place, box, grey.shape)) for label, place in picture.work]
        unclipped = cropped(picture.grey(), box, grey.shape)
        of_teeth, of_pixels = panoramic_work(work, unclipped, grey, teeth, depth)
        labels[: len(of_teeth), len(CONDITIONS) :], pixels[..., len(CONDITIONS) :] = of_teeth, of_pixels
        is_metal = (of_pixels[..., [RESTORATION, PONTIC]] == PRESENT).any(2)
        pixels[is_metal & (pixels[..., 0] == UNKNOWN), 0] = ABSENT
        pontics, count = ndimage.label(of_pixels[..., PONTIC] == PRESENT)
        bags = np.where(pontics > 0, pontics + len(labels) - 1, bags).astype(np.uint8)
        labels = np.vstack([labels, *[[UNKNOWN] * (PLANES - 1) + [PRESENT]] * count])
    own_tones = cropped(picture.in_own_tones(), box, grey.shape)
    return Example(picture.source, picture.kind, grey, own_tones, teeth, depth, bags, labels, pixels)


def _on_grid(box: Box, mouth: Box, shape: tuple[int, ...]) -> np.ndarray:
    """Returns a box on the picture as one on the grid, of this shape, that covers the mouth's box."""
    return ((np.reshape(box, (2, 2)) - mouth[:2]) * shape[::-1] / np.subtract(mouth[2:], mouth[:2])).ravel()


def _conditions(
    picture: Picture, box: Box, teeth: np.ndarray, depth: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a panoramic's bags, their labels of the conditions, and its pixels'."""
    scale = np.array(teeth.shape[::-1]) / np.subtract(box[2:], box[:2])
    bags = expand_labels(teeth, TERRITORY_MARGIN_PX)
    outlines = [np.array([x.start, y.start, x.stop, y.stop]) for y, x in ndimage.find_objects(teeth)]
    labels = [[UNKNOWN] * 3, *(list(picture.unboxed) for _ in outlines)]
    pixels = np.tile(np.array(picture.unboxed, np.uint8), (*teeth.shape, 1))
    pixels[cv2.dilate(teeth, np.ones((61, 61))) == 0] = ABSENT
    if picture.source == "dc1000":
        matrix = np.column_stack([np.diag(scale), (0.5 - np.array(box[:2])) * scale - 0.5])
        lesions = cv2.warpAffine((picture.mask("caries") > 0).astype(np.uint8), matrix, teeth.shape[::-1])
        pixels[cv2.dilate(lesions, np.ones((11, 11))) > 0, 0] = UNKNOWN
        pixels[cv2.dilate(lesions, np.ones((3, 3))) > 0, 0] = PRESENT
        for bag in np.unique(bags[pixels[..., 0] != ABSENT]):
            labels[bag][0] = UNKNOWN
        parts, count = ndimage.label(lesions)
        for part in range(1, count + 1):
            labels[np.bincount(bags[parts == part]).argmax()][0] = PRESENT
        return bags, np.array(labels), pixels
    for condition, lesion in picture.lesions:
        boxed = _on_grid(lesion, box, teeth.shape)
        overlaps = [intersection_over_union(boxed, outline) for outline in outlines]
        if max(overlaps, default=0) > 0.2:
            bag = int(np.argmax(overlaps)) + 1
        else:
            bag = len(labels)
            labels.append(list(picture.unboxed))
            bags[ellipse(teeth.shape, boxed, 0.8)] = bag
        region = bags == bag
        labels[bag][condition] = PRESENT
        near = cv2.dilate(region.astype(np.uint8), np.ones((9, 9))) > 0
        if condition == 0:
            pixels[near & (expand_labels(depth, 9) < 140), 0] = UNKNOWN
            continue
        pixels[near & (pixels[..., condition] == ABSENT), condition] = UNKNOWN
        pixels[cv2.erode(region.astype(np.uint8), np.ones((11, 11))) > 0, condition] = PRESENT
        if condition == 2:  # most broken teeth are decayed too
            pixels[near, 0], labels[bag][0] = UNKNOWN, labels[bag][0] or UNKNOWN
    return bags, np.array(labels), pixels
