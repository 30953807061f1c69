"""A radiograph's findings in codes, and on the source's pixels. Nothing is given in millimetres."""

import io

import numpy as np
from PIL import Image
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from services.reporting.coding import CodedFinding, Coding, Mark, Plane, Regions, Segment, private_code
from shared.records.dental import UNNUMBERED, WORDING, ToothFinding
from shared.records.images import ImageHeader
from shared.records.report import Finding, Report

QUADRANTS = {1: "PermanentMaxillaryRight", 2: "PermanentMaxillaryLeft", 3: "MandibularLeft", 4: "MandibularRight"}
PLACES = "CentralIncisor LateralIncisor Canine FirstPremolar SecondPremolar FirstMolar SecondMolar ThirdMolar"
COLOURS = ((70, 215, 150), (90, 170, 255))  # neighbours differ


def tooth_code(number: int | None) -> Code:
    """From DICOM's context group 4018, which names one tooth out of pattern."""
    if number is None or number == UNNUMBERED:
        return Code(*codes.SCT.Tooth)
    place = "Lateral" if number == 32 else PLACES.split()[number % 10 - 1]
    return Code(*getattr(codes.cid4018, f"{QUADRANTS[number // 10]}{place}Tooth"))


def describe(finding: Finding) -> CodedFinding:
    tooth = ToothFinding.model_validate(finding.model_dump()).tooth
    where = f"tooth {tooth} (FDI)" if tooth else "an unnumbered tooth" + f" on the {finding.side}" * bool(finding.side)
    return CodedFinding(
        finding, private_code(finding.label, WORDING[finding.label].capitalize()), tooth_code(tooth), where
    )


def locate(report: Report, images: list[ImageHeader], mask_file: bytes) -> Regions:
    picture, plane = Image.open(io.BytesIO(mask_file)), Plane(images[0])
    segments = [
        Segment(
            number,
            "Unnumbered teeth" if number == UNNUMBERED else f"Tooth {number} (FDI)",
            codes.SCT.AnatomicalStructure,
            tooth_code(number),
            codes.SCT.JawRegion,
            COLOURS[number % 2],
        )
        for number, pixels in enumerate(picture.histogram())
        if number and pixels
    ]
    boxes = [ToothFinding.model_validate(finding.model_dump()).box for finding in report.findings]
    marks = [
        Mark(plane, np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)], float)) for x0, y0, x1, y1 in boxes
    ]
    return Regions([plane], np.asarray(picture)[None], segments, marks)


CODING = Coding(
    title="Dental X-ray",
    procedure=codes.SCT.DentalRadiography,
    urgent=False,
    mask_file="teeth.png",
    has_segments=lambda report: bool(report.details.get("teeth_found")),
    describe=describe,
    locate=locate,
)
