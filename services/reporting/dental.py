"""A radiograph's results: its picture, its teeth's numbers, and its findings in codes. Nothing is in millimetres."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from scipy import ndimage

from services.reporting.coding import CodedFinding, Coding, FindingOutline, Plane, Regions, Segment, private_code
from services.reporting.drawing import BACKGROUND, TEXT, font, write_on_image
from services.reporting.rendering import OVERVIEW_WIDTH_PX, Rendering
from services.reporting.tooth_chart import CONDITION_COLOURS, CREST_COLOUR, SHORT_NAMES, draw_chart
from shared.records.dental import UNNUMBERED, WORDING, Box, DentalRead, Mouth, Outlines, Radiograph, ToothFinding
from shared.records.images import ImageHeader
from shared.records.report import Finding, Report

MASK_FILE = "teeth.png"
TALLEST_PX = 760
FIRST_LOWER_TOOTH = 31  # lower FDI numbers are in the upper jaw
OUTLINE_COLOUR = (70, 215, 150)
QUADRANTS = {1: "PermanentMaxillaryRight", 2: "PermanentMaxillaryLeft", 3: "MandibularLeft", 4: "MandibularRight"}
TOOTH_NAMES = "CentralIncisor LateralIncisor Canine FirstPremolar SecondPremolar FirstMolar SecondMolar ThirdMolar"
SEGMENT_COLOURS = ((70, 215, 150), (90, 170, 255))  # neighbours differ


def run(radiograph: Radiograph, mouth: Mouth, outlines: Outlines, read: DentalRead) -> Rendering:
    """Returns the radiograph's annotated picture with its tooth chart, its lines of text and its mask."""
    findings = [ToothFinding.of(finding) for finding in read.verdict.findings]
    picture = _annotated(radiograph, mouth, outlines, read, findings)
    charts = [draw_chart(read.verdict, findings)] if read.verdict.details["tooth_chart"] else []
    whole = Image.new("RGB", (OVERVIEW_WIDTH_PX, picture.height + sum(chart.height for chart in charts)), BACKGROUND)
    whole.paste(picture, ((OVERVIEW_WIDTH_PX - picture.width) // 2, 0))
    for chart in charts:
        whole.paste(chart, (0, picture.height))
    return Rendering(read.verdict, whole, _lines(findings), {MASK_FILE: _mask(radiograph, mouth, outlines, read)})


def _lines(findings: list[ToothFinding]) -> list[str]:
    """Returns one line for each condition, not for each finding, since a mouth can have thirty findings."""
    lines = []
    for label, words in WORDING.items():
        chosen = sorted(
            (finding for finding in findings if finding.label == label),
            key=lambda finding: finding.tooth or finding.image or UNNUMBERED,
        )
        if chosen:
            teeth = ", ".join(f"{_short_place(finding)} (score {finding.score:.2f})" for finding in chosen)
            lines.append(f"{words.capitalize()}: {teeth}.")
    return lines


def _short_place(finding: ToothFinding) -> str:
    return f"image {finding.image}" if finding.image else str(finding.tooth or "unnumbered tooth")


def _resampled(teeth: NDArray[np.uint8], size: tuple[int, int], box: Box | None = None) -> NDArray[np.uint8]:
    """Returns the labels at another size (width, height), with smooth outer edges."""
    inside = Image.fromarray(np.sign(teeth) * np.uint8(255)).resize(size, Image.Resampling.BILINEAR, box)
    grown = np.where(teeth > 0, teeth, ndimage.maximum_filter(teeth, 3))
    labels = np.array(Image.fromarray(grown).resize(size, Image.Resampling.NEAREST, box))
    labels[np.asarray(inside) < 128] = 0
    return labels


def _mask(radiograph: Radiograph, mouth: Mouth, outlines: Outlines, read: DentalRead) -> bytes:
    """Returns the PNG of the teeth's FDI numbers on the source's pixel grid."""
    corners = np.reshape(mouth.box, (2, 2)) * radiograph.upright_shape[::-1] / radiograph.grey.shape[::-1]
    # The source's whole pixels inside the mouth's box, and where they lie on the mouth's grid.
    whole = np.array([np.ceil(corners[0] - 1e-6), np.floor(corners[1] + 1e-6)])
    on_grid = ((whole - corners[0]) / (corners[1] - corners[0])).clip(0, 1) * outlines.teeth.shape[::-1]
    x0, y0, x1, y1 = whole.astype(int).ravel().tolist()
    numbered = np.array([0, *read.numbers], np.uint8)[outlines.teeth]
    upright = np.zeros(radiograph.upright_shape, np.uint8)
    upright[y0:y1, x0:x1] = _resampled(numbered, (x1 - x0, y1 - y0), tuple(on_grid.ravel().tolist()))
    buffer = io.BytesIO()
    Image.fromarray(radiograph.as_source(upright)).save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


def _annotated(
    radiograph: Radiograph, mouth: Mouth, outlines: Outlines, read: DentalRead, findings: list[ToothFinding]
) -> Image.Image:
    extent = np.subtract(mouth.box[2:], mouth.box[:2])
    width, height = np.rint(extent * min((OVERVIEW_WIDTH_PX, TALLEST_PX) / extent)).astype(int).tolist()
    scale = np.divide((width, height), mouth.grey.shape[::-1])
    grey = Image.fromarray(radiograph.grey).resize((width, height), Image.Resampling.BICUBIC, mouth.box)
    pixels = np.array(grey.convert("RGB"))
    teeth = _resampled(outlines.teeth, (width, height))
    on_edge = (teeth[:-1, :-1] != teeth[1:, :-1]) | (teeth[:-1, :-1] != teeth[:-1, 1:])
    pixels[:-1, :-1][on_edge] = OUTLINE_COLOUR
    picture = Image.fromarray(pixels)
    draw = ImageDraw.Draw(picture)

    def write(x: float, y: float, text: str, colour: tuple[int, int, int], size: int) -> None:
        inset = font(size).getlength(text) / 2 + 4
        place = min(max(x, inset), width - inset), min(max(y, size), height - size)
        write_on_image(draw, place, text, size, colour, "mm")

    for x, y in np.reshape(read.crests, (-1, 2)) * scale:
        draw.line((x - 5, y, x + 5, y), CREST_COLOUR, 2)
    for x, y in np.reshape(read.cavities, (-1, 2)) * scale:
        draw.circle((x, y), 16, None, CONDITION_COLOURS["caries"])
    for index, (finding, box) in enumerate(zip(findings, read.finding_boxes, strict=True)):
        # Boxes and words step outward, so that several findings on one tooth do not cover each other.
        earlier = sum(other.tooth == finding.tooth for other in findings[:index]) if finding.tooth else 0
        x0, y0, x1, y1 = (np.reshape(box, (2, 2)) * scale + [[-4 * earlier], [4 * earlier]]).ravel().tolist()
        draw.rectangle((x0, y0, x1, y1), None, CONDITION_COLOURS[finding.label], 2)
        if finding.label == "missing_tooth":
            write((x0 + x1) / 2, (y0 + y1) / 2, str(finding.tooth), CONDITION_COLOURS[finding.label], 16)
        else:
            above = finding.tooth < FIRST_LOWER_TOOTH if finding.tooth else y0 + y1 < height
            y = y0 - 11 - 13 * earlier if above else y1 + 11 + 13 * earlier
            write((x0 + x1) / 2, y, SHORT_NAMES[finding.label], CONDITION_COLOURS[finding.label], 15)
    for number, (rows, columns) in zip(read.numbers, ndimage.find_objects(outlines.teeth), strict=True):
        if number != UNNUMBERED:
            x, y = scale * (columns.start + columns.stop, rows.start + rows.stop) / 2
            write(x, y + (-14 if number < FIRST_LOWER_TOOTH else 14), str(number), TEXT, 15)
    for number, image in enumerate(radiograph.mounted, 1):
        x, y = np.multiply(image.box[:2], width / radiograph.source_shape[1])
        write(x + 18, y + 16, str(number), TEXT, 18)
    if radiograph.kind == "panoramic":
        write(18, height, "R", TEXT, 22)
        write(width - 18, height, "L", TEXT, 22)
    return picture


def tooth_code(number: int | None) -> Code:
    """Returns the code of the tooth with this FDI number, from DICOM's context group 4018."""
    if number is None or number == UNNUMBERED:
        return Code(*codes.SCT.Tooth)
    # The context group names tooth 32 out of pattern.
    place = "Lateral" if number == 32 else TOOTH_NAMES.split()[number % 10 - 1]
    return Code(*getattr(codes.cid4018, f"{QUADRANTS[number // 10]}{place}Tooth"))


def describe(finding: Finding, _: Report) -> CodedFinding:
    """Returns a dental finding with its codes and its place in words."""
    tooth = ToothFinding.of(finding)
    if tooth.tooth:
        where = f"tooth {tooth.tooth} (FDI)"
    elif finding.side:
        where = f"an unnumbered tooth on the {finding.side}"
    else:
        where = "an unnumbered tooth"
    if tooth.image:
        where += f" in image {tooth.image} of the mount"
    code = private_code(finding.label, WORDING[finding.label].capitalize())
    return CodedFinding(finding, code, tooth_code(tooth.tooth), where, alert_fields={"tooth": tooth.tooth})


def locate(report: Report, images: list[ImageHeader], mask_file: bytes) -> Regions:
    """Returns the teeth as segments and each finding's box, on the source image."""
    picture = Image.open(io.BytesIO(mask_file))
    plane = Plane(images[0])
    segments = [
        Segment(
            number,
            "Unnumbered teeth" if number == UNNUMBERED else f"Tooth {number} (FDI)",
            codes.SCT.AnatomicalStructure,
            tooth_code(number),
            codes.SCT.JawRegion,
            SEGMENT_COLOURS[number % 2],
        )
        for number, pixels in enumerate(picture.histogram())
        if number and pixels
    ]
    boxes = [ToothFinding.of(finding).box for finding in report.findings]
    return Regions(
        [plane], np.asarray(picture)[None], segments, [FindingOutline.around_box(plane, box) for box in boxes]
    )


CODING = Coding(
    procedure=codes.SCT.DentalRadiography,
    mask_file=MASK_FILE,
    has_segments=lambda report: bool(report.details.get("teeth_found")),
    describe=describe,
    locate=locate,
)
