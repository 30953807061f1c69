"""What is drawn over a radiograph: tinted lesions, a small cross for a gap, and a line for a toothless jaw."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shared.charting.existing_work import existing_work
from shared.records.dental import JAWS, Position, ToothFinding
from shared.records.report import Verdict

Colour = tuple[int, int, int]

EXISTING_WORK: Colour = (90, 130, 255)  # blue, as on a paper chart
COLOURS: dict[str, Colour] = {
    "caries": (255, 92, 82),
    "impacted_tooth": (70, 200, 255),
    "missing_tooth": (215, 140, 255),
    "root_fracture": (255, 190, 40),
    "bone_loss": (225, 245, 110),
    **dict.fromkeys(("filling", "crown", "root_filling", "pontic", "implant"), EXISTING_WORK),
}
LESION_TINT = 0.25
GAP_MARK_SHARE = 0.06  # half of the cross's width, as a share of the absent tooth's length


@dataclass(frozen=True)
class Shape:
    """A line through points, which is closed and filled if it has a `tint`."""

    points: list[Position]
    colour: Colour
    tint: float | None = None  # the opacity of the fill, from 0 to 1

    @classmethod
    def through(cls, points: ArrayLike, colour: Colour, tint: float | None = None) -> "Shape":
        """Returns the shape through an array of x and y."""
        return cls([(x, y) for x, y in np.round(np.asarray(points, float), 1).tolist()], colour, tint)


def marks_on_image(verdict: Verdict) -> list[Shape]:
    """Returns the shapes of a verdict's findings, in the source's pixels."""
    findings = [ToothFinding.of(finding) for finding in verdict.findings]
    gaps = {finding.tooth: finding for finding in findings if finding.label == "missing_tooth"}
    shapes = []
    for jaw in verdict.details.get("toothless_jaws", []):
        centres = [_corners(gaps.pop(number)).mean(0) for number in JAWS[jaw] if number in gaps]
        places = np.arange(len(centres))
        arch = np.vander(places, 3) @ np.polyfit(places, centres, 2)  # a parabola, since teeth differ in length
        shapes.append(Shape.through(arch, COLOURS["missing_tooth"]))
    for gap in gaps.values():
        shapes += [] if gap.replaced_by else _cross(gap)
    shapes += [Shape.through(one.outline, COLOURS[one.replaced_by], LESION_TINT) for one in findings if one.replaced_by]
    # Work is plain on a radiograph, so it is outlined only where the diagram has no place for it.
    is_charted = bool(verdict.details.get("tooth_chart"))
    uncharted = [work for work in existing_work(verdict) if work.outline and not (is_charted and work.tooth)]
    shapes += [Shape.through(work.outline, EXISTING_WORK, 0) for work in uncharted]
    lesions = [finding for finding in findings if finding.label != "missing_tooth"]
    for lesion in sorted(lesions, key=lambda finding: finding.label == "caries"):  # a cavity lies on top of its tooth
        shapes.append(Shape.through(lesion.outline or _corners(lesion), COLOURS[lesion.label], LESION_TINT))
    return shapes


def image_caption(image: Mapping[str, Any]) -> str:
    """Returns the number and name of one of a mount's images, from its entry in the report's details."""
    name = "not read" if image["not_read"] else image.get("view", "")
    return f"{image['image']} {name.capitalize()}"


def _corners(finding: ToothFinding) -> np.ndarray:
    x0, y0, x1, y1 = finding.box
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], float)


def _cross(gap: ToothFinding) -> list[Shape]:
    corners = _corners(gap)
    arm = GAP_MARK_SHARE * np.ptp(corners, axis=0).max()
    diagonals = np.array([[(-1, -1), (1, 1)], [(-1, 1), (1, -1)]])
    return [Shape.through(corners.mean(0) + arm * diagonal, COLOURS["missing_tooth"]) for diagonal in diagonals]
