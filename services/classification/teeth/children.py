"""Numbers a child's permanent teeth. The tooth network knows only adults, and counts a primary molar as the first."""

import numpy as np
from numpy.typing import NDArray

from services.classification.teeth.shapes import ToothShape
from shared.records.dental import ARCHES, UNNUMBERED, jaw_of, side_of

INCISORS, CANINE, FIRST_MOLAR, LAST_MOLAR = 2, 3, 6, 8  # places from the midline
MOLARS_APART_PX = 18  # across, at least: a nearer region is a root of the same tooth
# As shares of the first molar's area:
SMALLEST_MOLAR = 0.25  # a smaller region is a fragment
SMALLEST_SUCCESSOR = 0.45  # a smaller canine or premolar may be a primary tooth


def permanent_numbers(
    numbers: list[int],
    probabilities: NDArray[np.floating],
    shapes: list[ToothShape],
    areas: NDArray[np.integer],
) -> list[int]:
    """Returns the numbers of the permanent teeth, given those that all would have in an adult, and the network's.

    The first permanent molar is the largest of its quadrant, since the roots of the second are still growing, and the
    others follow it in order. Lower premolars stay unnumbered: their outlines run into the primary molars above them.
    """
    kept = [number if number % 10 <= INCISORS else UNNUMBERED for number in numbers]
    quadrants, places = np.divmod(ARCHES, 10)
    for quadrant in range(1, 5):
        is_molar = probabilities[:, (quadrants == quadrant) & (places >= FIRST_MOLAR)].sum(1) > 0.5
        if not is_molar.any():
            continue
        first = int(np.argmax(areas * is_molar))
        first_number = 10 * quadrant + FIRST_MOLAR
        distal = np.array([shape.centre[0] for shape in shapes]) - shapes[first].centre[0]
        if side_of(first_number) == "right":
            distal = -distal
        molars = np.flatnonzero(is_molar & (distal >= 0) & (areas > SMALLEST_MOLAR * areas[first]))
        last_successor = FIRST_MOLAR - 1 if jaw_of(first_number) == "upper" else CANINE
        for tooth, number in enumerate(numbers):
            is_successor = number // 10 == quadrant and CANINE <= number % 10 <= last_successor
            if is_successor and areas[tooth] > SMALLEST_SUCCESSOR * areas[first]:
                kept[tooth] = number
        molars = molars[distal[molars].argsort()]
        molars = molars[np.diff(distal[molars], prepend=-np.inf) > MOLARS_APART_PX]
        for place, tooth in zip(range(FIRST_MOLAR, LAST_MOLAR + 1), molars, strict=False):
            kept[tooth] = 10 * quadrant + place
    return kept
