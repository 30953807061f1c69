"""Works out where absent teeth would stand."""

from collections.abc import Mapping

import numpy as np

from services.classification.teeth.shapes import ToothShape
from shared.records.dental import LOWER_ARCH, UPPER_ARCH, Box


def expected_boxes(found: Mapping[int, ToothShape], usual: Mapping[int, Box]) -> dict[int, Box]:
    """Returns a box for every FDI number: its usual place, moved as its neighbours in the arch are from theirs.

    `usual` gives centre x and y, width and height. At least one tooth must have been found.
    """
    shifts = {number: np.add(shape.box[:2], shape.box[2:]) / 2 - usual[number][:2] for number, shape in found.items()}
    boxes = {}
    for arch in (UPPER_ARCH, LOWER_ARCH):
        known = [place for place, number in enumerate(arch) if number in shifts]
        for place, number in enumerate(arch):
            shift = np.mean(list(shifts.values()), axis=0)
            if known:
                shift = np.array([np.interp(place, known, [shifts[arch[k]][axis] for k in known]) for axis in (0, 1)])
            x, y = (shift + usual[number][:2]).tolist()
            width, height = usual[number][2:]
            boxes[number] = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return boxes
