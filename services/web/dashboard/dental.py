"""What a case's page shows of a dental report, from the same shapes and words as its picture."""

from dataclasses import dataclass
from typing import Any, Self

from shared.charting.diagram import Diagram, tooth_diagram
from shared.charting.marks import Shape, image_caption, marks_on_image
from shared.charting.tooth_names import ToothNumbering
from shared.records.dental import ARCHES, JAWS
from shared.records.report import Verdict


@dataclass(frozen=True)
class DentalPage:
    """A dental report's drawings, and its teeth's names by their FDI numbers."""

    marks: list[Shape]
    captions: list[tuple[str, list[int]]]  # of a mount's images, each with its box
    diagram: Diagram | None
    names: dict[int, str]
    toothless: dict[str, list[int]]  # for each toothless jaw, the indices of its findings

    @classmethod
    def of(cls, report: dict[str, Any]) -> Self:
        """Returns what the page shows of a stored report."""
        verdict = Verdict.model_validate(report)
        numbering = ToothNumbering.of(verdict.details)
        toothless = {
            jaw: [at for at, finding in enumerate(report["findings"]) if finding["tooth"] in JAWS[jaw]]
            for jaw in verdict.details.get("toothless_jaws", [])
        }
        names = {number: numbering.short_name(number) for number in ARCHES}
        captions = [(image_caption(image), image["box"]) for image in verdict.details.get("images", [])]
        return cls(marks_on_image(verdict), captions, tooth_diagram(verdict), names, toothless)
