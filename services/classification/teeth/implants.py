"""Finds implants on a panoramic: dense upright bars, which a decision tree tells from root fillings and bone."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from skimage.measure import regionprops

from services.classification.learners.id3 import ID3
from shared.imaging.polygons import outline_of
from shared.records.dental import Mouth, Outlines, Position, Radiograph

IMPLANTS_FILE = "dental_implants.json"
IMPLANT = "implant"

# Lengths are in pixels of a view at half the scale of the mouth's grid, where an implant measures about 12 by 45.
GRID_PX_PER_VIEW_PX = 2
MARGINS_PX = (30, 50)  # across and down, round the mouth's box, which holds only the teeth
WIDEST_PX = 23  # a wider dense thing is a bridge, or background
SMALLEST_BAR_PX = (9, 5)  # rows, columns
SHORTEST_PX = 20
LEAST_CONTRAST = 28  # in standard grey levels, above what lies on both sides
LEAST_GREY = 150
MOST_ON_TEETH = 0.6  # a bar with more of its area on a tooth is that tooth, or its post
DESCRIPTORS = ("length", "width", "tilt", "grey", "contrast", "edge", "solidity", "on_teeth", "off_centre", "off_bite")


@dataclass(frozen=True)
class Bar:
    """A dense region that may be an implant. Positions are on the mouth's grid, and may lie outside it."""

    centre: Position
    outline: list[Position]
    descriptors: tuple[float, ...]  # in the order of DESCRIPTORS


def find_implants(radiograph: Radiograph, mouth: Mouth, outlines: Outlines, tree_file: bytes) -> list[Bar]:
    """Returns the bars that the tree in this file takes for implants."""
    bars = dense_bars(radiograph, mouth, outlines)
    labels = _load_tree(tree_file).predict([bar.descriptors for bar in bars])
    return [bar for bar, label in zip(bars, labels, strict=True) if label == IMPLANT]


@cache
def _load_tree(content: bytes) -> ID3:
    return ID3.from_json(content)


def dense_bars(radiograph: Radiograph, mouth: Mouth, outlines: Outlines) -> list[Bar]:
    """Returns every region of a panoramic that is narrow, about upright, and denser than what lies beside it."""
    grey, teeth, corner = _view(radiograph, mouth, outlines)
    contrast = grey - ndimage.grey_opening(grey, (1, WIDEST_PX))
    dense = (contrast > LEAST_CONTRAST) & (grey > LEAST_GREY)
    labels, _ = ndimage.label(ndimage.grey_opening(dense, SMALLEST_BAR_PX))
    bars = []
    for region in regionprops(labels):
        top, left, bottom, right = region.bbox
        on_teeth = teeth[region.slice][region.image].mean()
        if bottom - top < SHORTEST_PX or on_teeth > MOST_ON_TEETH:
            continue
        window = np.s_[top:bottom, max(left - 2, 0) : right + 2]
        inside = labels[window] == region.label
        centre = corner + GRID_PX_PER_VIEW_PX * (np.array(region.centroid[::-1]) + 0.5)
        off_middle = np.abs(centre - np.array(mouth.grey.shape[::-1]) / 2) / GRID_PX_PER_VIEW_PX
        levels = grey[window].astype(np.int16)
        descriptors = (
            region.axis_major_length,
            np.median(inside.sum(1)),
            abs(np.degrees(region.orientation)),
            np.median(grey[window][inside]),
            np.median(contrast[window][inside]),
            np.median(np.abs(levels[:, 2:] - levels[:, :-2]).max(1)),
            region.area / (region.axis_major_length * region.axis_minor_length),
            on_teeth,
            *off_middle,
        )
        outline = corner + GRID_PX_PER_VIEW_PX * np.add(outline_of(region.image), (left, top))
        bars.append(Bar(tuple(centre.tolist()), [(x, y) for x, y in outline.tolist()], tuple(map(float, descriptors))))
    return bars


def _view(
    radiograph: Radiograph, mouth: Mouth, outlines: Outlines
) -> tuple[NDArray[np.uint8], NDArray[np.bool_], NDArray[np.float64]]:
    """Returns the jaws' grey levels, which pixels are teeth, and where the view's corner lies on the mouth's grid."""
    teeth = outlines.teeth[::GRID_PX_PER_VIEW_PX, ::GRID_PX_PER_VIEW_PX] > 0
    across, down = MARGINS_PX
    teeth = np.pad(teeth, ((down, down), (across, across)))
    corner = -GRID_PX_PER_VIEW_PX * np.array(MARGINS_PX, float)
    box = mouth.radiograph_points([corner, corner + GRID_PX_PER_VIEW_PX * np.array(teeth.shape[::-1])])
    standard = radiograph.grey if radiograph.standard is None else radiograph.standard
    view = Image.fromarray(standard).crop(tuple(box.ravel().tolist()))
    return np.asarray(view.resize(teeth.shape[::-1], Image.Resampling.BILINEAR)), teeth, corner
