"""Numbered teeth for the sets that have none, as an earlier tooth network finds them."""

import cv2
import numpy as np

from services.classification.teeth.numbers import number_teeth
from services.classification.teeth.shapes import tooth_shapes
from services.segmentation.dental import LESION_NETWORK_ZOOM, find_teeth, per_tooth
from shared.models.folder import Models
from shared.records.dental import ARCHES, UNNUMBERED

MIN_PROBABILITY = 0.4  # of the number that the order along the arch gives


def found_teeth(grey: np.ndarray, models: Models) -> tuple[np.ndarray, np.ndarray, float]:
    """Returns FDI numbers on the picture's grid, the pixels in doubt, and the zoom to teeth of standard size."""
    box, grid, maps, teeth = find_teeth(grey, models)
    probabilities = np.reshape([cells.mean(1) for cells in per_tooth(maps.numbers, teeth)], (-1, 32))
    numbers = number_teeth(probabilities, np.array([shape.centre[0] for shape in tooth_shapes(teeth)])).numbers
    trusted = [
        number if number != UNNUMBERED and row[ARCHES.index(number)] > MIN_PROBABILITY else UNNUMBERED
        for number, row in zip(numbers, probabilities, strict=True)
    ]
    mask = np.array([0, *trusted], np.uint8)[teeth]
    doubt = (mask == UNNUMBERED) | (
        (cv2.resize(maps.tooth, grid.shape[::-1]) > 0.3) & (cv2.dilate(mask, np.ones((5, 5))) == 0)
    )
    step = np.subtract(box[2:], box[:2]) / grid.shape[::-1]
    matrix = np.column_stack([np.diag(step), box[:2] + step / 2 - 0.5])
    mask, doubt = (
        cv2.warpAffine(m, matrix, grey.shape[::-1], flags=cv2.INTER_NEAREST) for m in (mask, doubt.view(np.uint8))
    )
    return mask, doubt > 0, 1 / (LESION_NETWORK_ZOOM * step.mean())
