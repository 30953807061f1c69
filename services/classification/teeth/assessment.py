"""What the steps of one dental read have concluded so far."""

from dataclasses import dataclass, field
from typing import Any

from services.classification.teeth.shapes import ToothShape
from shared.records.dental import (
    UNNUMBERED,
    Box,
    ExistingWork,
    Jaw,
    Mouth,
    PixelBox,
    Position,
    Radiograph,
    ToothFinding,
)
from shared.records.report import Measurement, Side

FINDING_THRESHOLD = 0.5


@dataclass
class Assessment:
    """One read under way. `shapes`, `numbers` and `sides` have an entry for each tooth of the mouth."""

    radiograph: Radiograph
    mouth: Mouth
    shapes: list[ToothShape]
    numbers: list[int]
    sides: list[Side | None]
    jaws: dict[int, Jaw | None] = field(default_factory=dict)  # by the tooth's row, on intraoral images
    bitewings: set[int] = field(default_factory=set)  # the images' numbers; a single image is 1
    findings: list[ToothFinding] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    not_assessed: dict[str, str] = field(default_factory=dict)
    chart: dict[int, str] = field(default_factory=dict)
    work: list[ExistingWork] | None = None  # None if it was not assessed
    work_scores: dict[str, float] = field(default_factory=dict)
    measurements: list[Measurement] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def score(self, label: str, score: float) -> bool:
        """Counts a score toward the condition's, and returns whether it makes a finding."""
        self.scores[label] = max(self.scores.get(label, 0), round(score, 4))
        return score >= FINDING_THRESHOLD

    def add(self, label: str, score: float, number: int, side: Side | None, box: Box, **fields: Any) -> None:
        """Adds a finding, with these further fields, at the tooth with this FDI number. `box` is on the grid."""
        finding = ToothFinding(
            label=label,
            score=round(score, 4),
            side=side,
            tooth=None if number == UNNUMBERED else number,
            box=self.box_in_source(box),
            **fields,
        )
        if finding.image:
            finding = finding.replace(box_in_file=self.radiograph.mounted[finding.image - 1].in_file(finding.box))
        self.findings.append(finding)

    def image_of(self, tooth: int) -> int | None:
        """Returns the number of the mount's image that shows a tooth, or None if the radiograph is no mount."""
        return self.mouth.tooth_images[tooth] if self.radiograph.mounted else None

    def box_in_source(self, box: Box) -> PixelBox:
        """Returns a box on the mouth's grid in the source's pixels."""
        return self.radiograph.source_box(self.mouth.radiograph_box(box))

    def in_source(self, outline: list[Position]) -> list[Position]:
        """Returns an outline on the mouth's grid in the source's pixels."""
        points = self.radiograph.source_points(self.mouth.radiograph_points(outline))
        return [(x, y) for x, y in points.round(1).tolist()]
