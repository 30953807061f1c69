"""Draws the spots, and describes them to the writers of results."""

import io

import numpy as np
from PIL import Image, ImageOps
from pydicom.sr.codedict import codes

from services.reporting.coding import CodedFinding, Coding, FindingOutline, Plane, Regions, Segment, private_code
from services.reporting.drawing import outline
from services.reporting.rendering import OVERVIEW_WIDTH_PX, Rendering
from shared.records.images import ImageHeader
from shared.records.report import Report
from shared.records.spot import Conclusion, Labels, Pixels

MASK_FILE, COLOUR = "spots.png", (255, 70, 60)
SPOT, SITE = private_code("spot", "Bright spot"), codes.SCT.Abdomen


def run(pixels: Pixels, labels: Labels, conclusion: Conclusion) -> Rendering:
    """Returns the middle of the picture, and the mask on the source's pixels."""
    shown = np.dstack([pixels.values.astype(np.uint8)] * 3)
    shown[outline(labels.values > 0)] = COLOUR
    picture = ImageOps.pad(Image.fromarray(shown), (OVERVIEW_WIDTH_PX, 600))
    Image.fromarray(labels.values).save(mask := io.BytesIO(), "PNG")
    lines = [f"A spot with a score of {finding.score:.2f}." for finding in conclusion.verdict.findings]
    return Rendering(conclusion.verdict, picture, lines, {MASK_FILE: mask.getvalue()})


def locate(report: Report, images: list[ImageHeader], mask_file: bytes) -> Regions:
    """Returns where the findings lie in the source image."""
    plane, mask = Plane(images[0]), np.asarray(Image.open(io.BytesIO(mask_file)))
    segment = Segment(1, "Spots", codes.SCT.MorphologicallyAbnormalStructure, SPOT, SITE, COLOUR)
    marks = [FindingOutline.around_box(plane, finding.model_dump()["box"]) for finding in report.findings]
    return Regions([plane], mask[None], [segment], marks)


CODING = Coding(
    procedure=private_code("toy", "Toy ultrasound"),
    mask_file=MASK_FILE,
    has_segments=lambda report: bool(report.findings),
    describe=lambda finding, _: CodedFinding(finding, SPOT, SITE, where="in the image"),
    locate=locate,
)
