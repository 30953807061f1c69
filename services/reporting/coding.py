"""What an exam tells the format writers: its findings in codes, and where they lie on the source's pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from shared.records.images import ImageHeader
from shared.records.report import Finding, Report

PRIVATE_SCHEME = "99READROOM"


def private_code(value: str, meaning: str) -> Code:
    """Returns a code in Readroom's own scheme, for a concept that DICOM's SNOMED CT and DCM tables lack."""
    return Code(value, PRIVATE_SCHEME, meaning)


OUTCOME = private_code("outcome", "Outcome of the automatic read")
OUTCOME_CODES = {
    "suspected": private_code("suspected", "Suspected"),
    "nothing_detected": private_code("nothing_detected", "Nothing detected"),
    "inconclusive": private_code("inconclusive", "Inconclusive"),
    "not_analysed": private_code("not_analysed", "Not analysed"),
}
SCORE = private_code("score", "Score from 0 to 1")  # it ranks, and is no calibrated probability
MILLILITRE = Code("ml", "UCUM", "mL")
NO_UNITS: Code = codes.UCUM.NoUnits
SIDE_CODES: dict[str, Code] = {"left": codes.SCT.Left, "right": codes.SCT.Right, "midline": codes.SCT.Midline}


def outcome_code(report: Report) -> Code:
    """Returns the code of the outcome, whose meaning does not say "nothing" if there is another finding."""
    code = OUTCOME_CODES[report.outcome]
    return code._replace(meaning="Nothing detected but the other findings") if report.has_only_other_findings else code


@dataclass(frozen=True)
class Quantity:
    """A coded measurement with its unit."""

    name: Code
    value: float
    unit: Code
    is_lower_bound: bool = False


@dataclass(frozen=True)
class CodedFinding:
    """A finding with its codes, its measurements and the phrases that the formats print."""

    finding: Finding
    code: Code
    site: Code
    where: str  # in words, as are the next four
    key_slice: str = ""
    size: str = ""
    thickness: str = ""
    density: str = ""
    measured: list[Quantity] = field(default_factory=list)
    qualities: list[tuple[Code, Code]] = field(default_factory=list)  # name and value, as of its shape
    further_sites: list[Code] = field(default_factory=list)  # into which it reaches
    part_of: str = ""  # a larger finding, such as a toothless jaw, which is printed once in place of its parts
    alert_fields: dict[str, Any] = field(default_factory=dict)  # what a webhook is told besides label, side and score

    @property
    def title(self) -> str:
        """Returns what was found and where, as one phrase."""
        return f"{self.code.meaning}, {self.where}"

    @property
    def coded_values(self) -> list[tuple[Code, Code]]:
        """Returns the name and the value of each site and each quality."""
        return [*((codes.SCT.FindingSite, site) for site in (self.site, *self.further_sites)), *self.qualities]

    @property
    def quantities(self) -> list[Quantity]:
        """Returns the measurements, followed by the finding's score."""
        return [*self.measured, Quantity(SCORE, self.finding.score, NO_UNITS)]


@dataclass(frozen=True)
class Segment:
    """One label of the mask, as a DICOM Segmentation describes it."""

    value: int  # in the mask
    label: str
    category: Code
    code: Code
    site: Code
    colour: tuple[int, int, int]
    measured: list[Quantity] = field(default_factory=list)


@dataclass(frozen=True)
class Plane:
    """One frame of a source image. Frames count from 0."""

    image: ImageHeader
    frame: int = 0


@dataclass(frozen=True)
class FindingOutline:
    """The outline of a finding on the source frame that shows it best."""

    plane: Plane
    points: NDArray[np.float64]  # closed; (column, row), with 0, 0 the outer corner of the first pixel

    @classmethod
    def around_box(cls, plane: Plane, box: Sequence[float]) -> Self:
        """Returns the outline of a box (x0, y0, x1, y1) in the source's pixels."""
        x0, y0, x1, y1 = box
        return cls(plane, np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)], float))


@dataclass(frozen=True)
class Regions:
    """The mask and the findings' outlines, tied to the source's frames."""

    planes: list[Plane]
    mask: NDArray[np.uint8]  # (plane, row, column)
    segments: list[Segment]
    outlines: list[FindingOutline]  # one for each of the report's findings, then of its other findings


@dataclass(frozen=True)
class Coding:
    """Tells the format writers how to code an exam's results. Each exam's reporting module has one, `CODING`."""

    procedure: Code
    mask_file: str
    has_segments: Callable[[Report], bool]
    describe: Callable[[Finding, Report], CodedFinding]
    locate: Callable[[Report, list[ImageHeader], bytes], Regions]  # from the source's images and the mask's file
    overall: Callable[[Report], list[Quantity]] = lambda _: []  # what is measured on the exam as a whole
    # Draws the plane of this index with its outlines, from its image. Only a scan has it.
    draw_slice: Callable[[Report, Regions, int, Dataset | None], Image.Image] | None = None
