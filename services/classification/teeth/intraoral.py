"""Places the teeth of an intraoral image: whether it is a bitewing, each tooth's jaw, and its number from the tags."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from services.classification.teeth.shapes import ToothShape
from shared.records.dental import JAWS, UNNUMBERED, IntraoralTags, Jaw, jaw_of

FEWEST_IN_A_ROW = 2
WIDEST_TOOTH_SHARE = 0.5  # of a row's length: longer teeth lie along the row, as in a periapical on its side
MOST_OVERLAP = 0.25  # of two teeth that face each other, as a share of the shorter
EVEN_SHARE = 0.6  # of the longest tooth of one row in a bitewing, which the other row's longest reaches
FRAGMENT_SHARE = 0.4  # of the median tooth's box: a smaller one is a sliver at the image's edge


@dataclass(frozen=True)
class IntraoralImage:
    """What is known of one image, with an entry for each of its teeth."""

    is_bitewing: bool
    jaws: list[Jaw | None]
    numbers: list[int]


def place_teeth(shapes: list[ToothShape], tags: IntraoralTags) -> IntraoralImage:
    """Returns the places of one image's teeth. Jaws and numbers are given only where the tags leave no doubt."""
    boxes = np.reshape([shape.box for shape in shapes], (-1, 2, 2))
    rows_by_axis = [_two_rows(boxes, axis) for axis in (0, 1)]
    shows_two_rows = any(rows is not None for rows in rows_by_axis)
    are_even = any(rows is not None and _are_even(boxes, rows, axis) for axis, rows in enumerate(rows_by_axis))
    is_bitewing = tags.is_bitewing or (are_even and tags.jaw is None)
    # A periapical may show the biting edges of the other jaw.
    jaws = [None if shows_two_rows else tags.jaw] * len(shapes)
    upright_axes = [axis for axis, direction in enumerate(tags.directions or ()) if direction in "FH"]
    if len(upright_axes) != 1 or not tags.directions:
        return IntraoralImage(is_bitewing, jaws, [UNNUMBERED] * len(shapes))
    [axis] = upright_axes
    if (in_second_row := rows_by_axis[axis]) is not None:
        second_is_lower = tags.directions[axis] == "F"
        jaws = ["lower" if second == second_is_lower else "upper" for second in in_second_row.tolist()]
    return IntraoralImage(is_bitewing, jaws, _numbers(boxes, jaws, tags, along=1 - axis))


def _two_rows(boxes: NDArray[np.float64], axis: int) -> NDArray[np.bool_] | None:
    """Returns which teeth are in the second of two rows that face each other along an axis, or None without such."""
    if len(boxes) < 2 * FEWEST_IN_A_ROW:
        return None
    centres, sizes = boxes.mean(1), np.ptp(boxes, axis=1)
    along = 1 - axis
    if np.median(sizes[:, along]) > WIDEST_TOOTH_SHARE * np.ptp(boxes[..., along]):
        return None
    overlaps = np.minimum(boxes[:, None, 1], boxes[:, 1]) - np.maximum(boxes[:, None, 0], boxes[:, 0])
    shares = overlaps / np.minimum(sizes[:, None], sizes)
    facing = (shares[..., along] > MOST_OVERLAP) & (shares[..., axis] < MOST_OVERLAP)
    first, second = np.nonzero(facing & (centres[:, None, axis] < centres[:, axis]))
    if min(len(set(first)), len(set(second))) < FEWEST_IN_A_ROW or set(first) & set(second):
        return None
    # The bite runs between the facing teeth, and may slope.
    between = (centres[first, along] + centres[second, along]) / 2
    bite = np.polyfit(between, (boxes[first, 1, axis] + boxes[second, 0, axis]) / 2, 1)
    return np.asarray(centres[:, axis] > np.polyval(bite, centres[:, along]))


def _are_even(boxes: NDArray[np.float64], in_second_row: NDArray[np.bool_], axis: int) -> bool:
    """Returns whether about as much shows of one row's teeth as of the other's."""
    lengths = np.ptp(boxes[..., axis], axis=1)
    shorter, longer = sorted(lengths[row].max(initial=0) for row in (in_second_row, ~in_second_row))
    return bool(shorter >= EVEN_SHARE * longer)


def _numbers(boxes: NDArray[np.float64], jaws: list[Jaw | None], tags: IntraoralTags, along: int) -> list[int]:
    """Returns the coded numbers in order along each jaw in which as many teeth were found as are coded."""
    assert tags.directions is not None
    numbers = [UNNUMBERED] * len(boxes)
    leftwards = {"right": "A", "left": "P"}.get(tags.side or "")
    direction = tags.directions[along]
    if not len(boxes) or (direction not in "LR" and not (direction in "AP" and leftwards)):
        return numbers
    step = 1 if direction in ("L", leftwards) else -1
    areas = np.ptp(boxes, axis=1).prod(1)
    is_whole = areas > FRAGMENT_SHARE * np.median(areas)
    in_order = np.argsort(step * boxes.mean(1)[:, along]).tolist()
    for jaw in JAWS:
        found = [tooth for tooth in in_order if jaws[tooth] == jaw and is_whole[tooth]]
        coded = [number for number in tags.teeth if jaw_of(number) == jaw]
        if len(found) == len(coded):
            for tooth, number in zip(found, coded, strict=True):
                numbers[tooth] = number
    return numbers
