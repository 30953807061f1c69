"""Works out where absent teeth would stand, and reports each gap with what stands in it."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import linear_sum_assignment

from services.classification.teeth.assessment import FINDING_THRESHOLD, Assessment
from services.classification.teeth.shapes import ToothShape
from shared.records.dental import LOWER_ARCH, UNNUMBERED, UPPER_ARCH, WISDOM, Box, Position, Replacement, side_of

REACH_PX = (90, 150)  # on the grid, across and down, from a gap to its replacement: a toothless jaw is placed roughly
ABUTMENT_PX = 30  # at most, from an implant to its crown; a pontic of the other jaw is further
WHAT_STANDS_THERE: dict[Replacement | None, str] = {
    "implant": "An implant stands about there.",
    "pontic": "A bridge's pontic stands about there.",
    None: "No implant or pontic was found there, though some are missed.",
}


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


def find_gaps(assessment: Assessment, vacancy: dict[int, float], usual: Mapping[int, Box]) -> dict[int, Box]:
    """Charts each place without a tooth, and returns the boxes of those whose tooth counts as missing."""
    gaps = {}
    found = {
        number: shape
        for number, shape in zip(assessment.numbers, assessment.shapes, strict=True)
        if number != UNNUMBERED
    }
    rows, columns = assessment.radiograph.grey.shape
    for number, box in expected_boxes(found, usual).items():
        x0, y0, x1, y1 = assessment.mouth.radiograph_box(box)
        if number in found:
            assessment.score(
                "missing_tooth", 0 if number % 10 == WISDOM else min(vacancy[number], FINDING_THRESHOLD - 0.01)
            )
        elif not (0 < (x0 + x1) / 2 < columns and 0 < (y0 + y1) / 2 < rows):
            assessment.chart[number] = "out_of_view"
        elif number % 10 == WISDOM:
            assessment.chart[number] = "absent" if vacancy[number] >= FINDING_THRESHOLD else "uncertain"
        elif assessment.score("missing_tooth", vacancy[number]):
            assessment.chart[number] = "missing"
            gaps[number] = box
    return gaps


def places_of(outlines: list[list[Position]], gaps: dict[int, Box]) -> dict[int, list[Position]]:
    """Returns the outline in each gap that has one. An outline without a gap of its own nearby is left out."""
    centres = np.reshape([np.mean(outline, axis=0) for outline in outlines], (len(outlines), 1, 2))
    middles = np.reshape(list(gaps.values()), (1, len(gaps), 2, 2)).mean(2)
    distances = np.square((centres - middles) / REACH_PX).sum(2)
    numbers = list(gaps)
    pairs = zip(*linear_sum_assignment(np.minimum(distances, 1)), strict=True)
    return {numbers[gap]: outlines[outline] for outline, gap in pairs if distances[outline, gap] < 1}


def replacements_in(
    gaps: dict[int, Box], implants: list[list[Position]], pontics: list[list[Position]]
) -> dict[Replacement, dict[int, list[Position]]]:
    """Returns the implants and the pontics by their gaps. An implant's crown looks like a pontic, but is none."""
    with_implant = places_of(implants, gaps)
    hanging = [pontic for pontic in pontics if not any(_stands_on(pontic, implant) for implant in implants)]
    others = {number: box for number, box in gaps.items() if number not in with_implant}
    return {"implant": with_implant, "pontic": places_of(hanging, others)}


def _stands_on(crown: list[Position], implant: list[Position]) -> bool:
    (left, top), (right, bottom) = np.min(implant, axis=0), np.max(implant, axis=0)
    x, y = np.transpose(crown)
    return bool(left <= x.mean() <= right and max(top - y.max(), y.min() - bottom) <= ABUTMENT_PX)


def add_gaps(
    assessment: Assessment, gaps: dict[int, Box], vacancy: dict[int, float], implants: list[list[Position]]
) -> None:
    """Adds a finding for each gap, given the implants' outlines."""
    placed = replacements_in(gaps, implants, assessment.mouth.pontics)
    for number, box in gaps.items():
        kind = next((kind for kind, outlines in placed.items() if number in outlines), None)
        assessment.add(
            "missing_tooth",
            vacancy[number],
            number,
            side_of(number),
            box,
            explanation=(
                "Missing tooth: with the arch's teeth numbered in order, none takes this place"
                f" (probability {vacancy[number]:.2f}). {WHAT_STANDS_THERE[kind]}"
            ),
            replaced_by=kind,
            outline=assessment.in_source(placed[kind][number]) if kind else [],
        )
