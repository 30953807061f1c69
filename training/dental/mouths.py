"""The lesion network's examples: teeth as the product finds them, with the sets' labels attached to them."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import expand_labels

from services.segmentation.dental import INTRAORAL_LESION_SIDE_PX, TERRITORY_MARGIN_PX, find_teeth
from shared.imaging.boxes import intersection_over_union
from shared.imaging.contrast import stretched
from shared.models.folder import Models
from training.dental.pictures import ABSENT, PRESENT, UNKNOWN, Picture
from training.dental.tooth_training import ellipse


@dataclass
class Example:
    """One radiograph on the lesion network's grid, with labels for its regions and its pixels."""

    source: str
    kind: str  # panoramic or intraoral
    grey: np.ndarray
    teeth: np.ndarray  # labels from 1; none on an intraoral image
    depth: np.ndarray  # along each tooth, from 1 at the biting edge to 255 at the apex
    bags: np.ndarray  # labels from 1: regions that hold a condition somewhere, or nowhere
    labels: np.ndarray  # (bags + 1, conditions)
    pixels: np.ndarray  # (rows, columns, conditions): ABSENT, PRESENT or UNKNOWN

    def __post_init__(self) -> None:
        self.areas = np.bincount(self.bags.ravel(), minlength=len(self.labels))
        windows = ndimage.find_objects(self.bags, len(self.labels) - 1)
        self.centres = {
            bag: np.array([(window[1].start + window[1].stop) / 2, (window[0].start + window[0].stop) / 2])
            for bag, window in enumerate(windows, 1)
            if window
        }


def intraoral_example(picture: Picture) -> Example:
    """Returns an intraoral image, with a bag for each box of caries and one for the rest."""
    source, side = stretched(picture.grey()), INTRAORAL_LESION_SIDE_PX
    grey = cv2.resize(source, (side, side), interpolation=cv2.INTER_AREA)
    bags, labels = np.ones(grey.shape, np.uint8), [(UNKNOWN,) * 3, picture.unboxed]
    others = picture.unboxed[1:]  # only caries is read on intraoral images
    for condition, box in picture.lesions:
        if condition == 0:
            x0, y0, x1, y1 = (np.array(box) * side / (source.shape[::-1] * 2)).astype(int)
            bags[y0:y1, x0:x1] = len(labels)
            labels.append((PRESENT, *others))
    if len(labels) > 2:
        labels[1] = (UNKNOWN, *others)  # seldom is every lesion boxed
    pixels = np.array([picture.unboxed, (UNKNOWN, *others)], np.uint8)[
        cv2.dilate((bags > 1).astype(np.uint8), np.ones((9, 9)))
    ]
    return Example(
        picture.source, picture.kind, grey, np.zeros_like(grey), np.zeros_like(grey), bags, np.array(labels), pixels
    )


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
    """Returns a panoramic, with a bag for each tooth that the models find and each box that they miss."""
    source = stretched(picture.grey())
    box, grey, maps, teeth = find_teeth(source, models)
    scale = np.array(grey.shape[::-1]) / np.subtract(box[2:], box[:2])
    depth = depth_along_teeth(teeth, cv2.resize(maps.numbers[:16].sum(0), grey.shape[::-1]))
    bags = expand_labels(teeth, TERRITORY_MARGIN_PX)
    outlines = [np.array([x.start, y.start, x.stop, y.stop]) for y, x in ndimage.find_objects(teeth)]
    labels = [[UNKNOWN] * 3, *(list(picture.unboxed) for _ in outlines)]
    pixels = np.tile(np.array(picture.unboxed, np.uint8), (*grey.shape, 1))
    pixels[cv2.dilate(teeth, np.ones((61, 61))) == 0] = ABSENT
    if picture.source == "dc1000":
        matrix = np.column_stack([np.diag(scale), (0.5 - np.array(box[:2])) * scale - 0.5])
        lesions = cv2.warpAffine((picture.mask("caries") > 0).astype(np.uint8), matrix, grey.shape[::-1])
        pixels[cv2.dilate(lesions, np.ones((11, 11))) > 0, 0] = UNKNOWN
        pixels[cv2.dilate(lesions, np.ones((3, 3))) > 0, 0] = PRESENT
        for bag in np.unique(bags[pixels[..., 0] != ABSENT]):
            labels[bag][0] = UNKNOWN
        parts, count = ndimage.label(lesions)
        for part in range(1, count + 1):
            labels[np.bincount(bags[parts == part]).argmax()][0] = PRESENT
        return Example(picture.source, picture.kind, grey, teeth, depth, bags, np.array(labels), pixels)
    for condition, lesion in picture.lesions:
        boxed = ((np.reshape(lesion, (2, 2)) - box[:2]) * scale).ravel()
        overlaps = [intersection_over_union(boxed, outline) for outline in outlines]
        if max(overlaps, default=0) > 0.2:
            bag = int(np.argmax(overlaps)) + 1
        else:
            bag = len(labels)
            labels.append(list(picture.unboxed))
            bags[ellipse(grey.shape, boxed, 0.8)] = bag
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
    return Example(picture.source, picture.kind, grey, teeth, depth, bags, np.array(labels), pixels)
