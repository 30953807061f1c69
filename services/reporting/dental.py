"""A radiograph's results: its picture and words, its teeth's numbers, and its findings in codes."""

import io

import numpy as np
from PIL import Image
from pydicom.sr.codedict import codes

from services.reporting.coding import CodedFinding, Coding, FindingOutline, Plane, Regions, Segment, private_code
from services.reporting.dental_picture import draw_picture, resampled_labels
from services.reporting.rendering import Rendering
from shared.charting.existing_work import work_in_words
from shared.charting.tooth_codes import tooth_code
from shared.charting.tooth_names import ToothNumbering
from shared.records.dental import JAWS, UNNUMBERED, WORDING, DentalRead, Mouth, Outlines, Radiograph, ToothFinding
from shared.records.images import ImageHeader
from shared.records.report import Finding, Report, Verdict

MASK_FILE = "teeth.png"
SEGMENT_COLOURS = ((70, 215, 150), (90, 170, 255))  # neighbours differ
WITH_ARTICLE = {"implant": "an implant", "pontic": "a pontic"}


def run(
    radiograph: Radiograph, mouth: Mouth, outlines: Outlines, read: DentalRead, numbering: ToothNumbering
) -> Rendering:
    """Returns the radiograph's marked picture with its tooth diagram, its lines of text and its mask."""
    verdict = read.verdict.replace(details=read.verdict.details | {"tooth_numbering": numbering.value})
    verdict = verdict.replace(findings=[_with_place(ToothFinding.of(one), verdict) for one in verdict.findings])
    if notes := work_in_words(verdict):
        verdict = verdict.replace(details=verdict.details | {"measurement_notes": notes + verdict.measurement_notes})
    picture = draw_picture(radiograph, mouth, outlines, read.numbers, verdict)
    return Rendering(verdict, picture, _lines(verdict), {MASK_FILE: _mask(radiograph, mouth, outlines, read)})


def _with_place(finding: ToothFinding, verdict: Verdict) -> ToothFinding:
    """Returns the finding with its tooth's name in its explanation. The places of a toothless jaw share one."""
    if (jaw := _toothless_jaw(finding, verdict)) and not finding.replaced_by:
        return finding.replace(explanation=f"Toothless {jaw} jaw: no tooth was found in it.")
    if not finding.tooth:
        return finding
    name = ToothNumbering.of(verdict.details).short_name(finding.tooth)
    return finding.replace(explanation=finding.explanation.replace(":", f" at {name}:", 1))


def _lines(verdict: Verdict) -> list[str]:
    """Returns one line for each toothless jaw and each condition, since a mouth can have thirty findings."""
    numbering = ToothNumbering.of(verdict.details)
    findings = sorted(map(ToothFinding.of, verdict.findings), key=lambda one: one.tooth or one.image or UNNUMBERED)
    lines = [f"Toothless {jaw} jaw." for jaw in verdict.details.get("toothless_jaws", [])]
    for label, words in WORDING.items():
        chosen = [finding for finding in findings if finding.label == label and not _toothless_jaw(finding, verdict)]
        if chosen:
            teeth = ", ".join(f"{_short_place(finding, numbering)} ({_extent(finding)})" for finding in chosen)
            lines.append(f"{words.capitalize()}: {teeth}.")
    return lines + work_in_words(verdict)


def _extent(finding: ToothFinding) -> str:
    """Returns a bone loss's share of the root, or another finding's score, each named so that they are not confused."""
    return _bone_lost(finding) or f"score {finding.score:.2f}"


def _bone_lost(finding: ToothFinding) -> str:
    """Returns how much bone was lost, or nothing for a finding of another kind."""
    if finding.share_of_root is None:
        return ""
    length = "" if finding.loss_mm is None else f", {finding.loss_mm:.0f} mm"
    return f"{finding.share_of_root:.0%} of root{length}"


def _toothless_jaw(finding: ToothFinding, verdict: Verdict) -> str | None:
    """Returns the toothless jaw that the finding is a place of, if there is one."""
    return next((jaw for jaw in verdict.details.get("toothless_jaws", []) if finding.tooth in JAWS[jaw]), None)


def _short_place(finding: ToothFinding, numbering: ToothNumbering) -> str:
    kind = finding.jaw or "unnumbered"
    place = numbering.short_name(finding.tooth) if finding.tooth else f"{kind} tooth"
    if finding.surface:
        place += f" {finding.surface}"
    if finding.reaches_inner_half:
        place += " to the inner half"
    return f"{place} in image {finding.image}" if finding.image else place


def _mask(radiograph: Radiograph, mouth: Mouth, outlines: Outlines, read: DentalRead) -> bytes:
    """Returns the PNG of the teeth's FDI numbers on the source's pixel grid."""
    corners = np.reshape(mouth.box, (2, 2)) * radiograph.upright_shape[::-1] / radiograph.grey.shape[::-1]
    # The source's whole pixels inside the mouth's box, and where they lie on the mouth's grid.
    whole = np.array([np.ceil(corners[0] - 1e-6), np.floor(corners[1] + 1e-6)])
    on_grid = ((whole - corners[0]) / (corners[1] - corners[0])).clip(0, 1) * outlines.teeth.shape[::-1]
    x0, y0, x1, y1 = whole.astype(int).ravel().tolist()
    numbered = np.array([0, *read.numbers], np.uint8)[outlines.teeth]
    upright = np.zeros(radiograph.upright_shape, np.uint8)
    upright[y0:y1, x0:x1] = resampled_labels(numbered, (x1 - x0, y1 - y0), tuple(on_grid.ravel().tolist()))
    buffer = io.BytesIO()
    Image.fromarray(radiograph.as_source(upright)).save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


def describe(finding: Finding, report: Report) -> CodedFinding:
    """Returns a dental finding with its codes and its place in words."""
    tooth = ToothFinding.of(finding)
    unnumbered = f"an unnumbered {tooth.jaw} tooth" if tooth.jaw else "an unnumbered tooth"
    if tooth.tooth:
        where = ToothNumbering.of(report.details).full_name(tooth.tooth)
    elif finding.side:
        where = f"{unnumbered} on the {finding.side}"
    else:
        where = unnumbered
    if tooth.image:
        where += f" in image {tooth.image} of the mount"
    code = private_code(finding.label, WORDING[finding.label].capitalize())
    jaw = _toothless_jaw(tooth, report)
    part_of = f"Toothless {jaw} jaw" if jaw and not tooth.replaced_by else ""
    if tooth.replaced_by:
        where += f", with {WITH_ARTICLE[tooth.replaced_by]}"
    if tooth.surface:
        where += f", {tooth.surface}"
    if tooth.reaches_inner_half:
        where += ", to the inner half"
    return CodedFinding(
        finding,
        code,
        tooth_code(tooth.tooth),
        where,
        size=_bone_lost(tooth),
        part_of=part_of,
        alert_fields={"tooth": tooth.tooth},
    )


def locate(report: Report, images: list[ImageHeader], mask_file: bytes) -> Regions:
    """Returns the teeth as segments and each finding's box, on the source image."""
    picture = Image.open(io.BytesIO(mask_file))
    if len(images) > 1:
        return _locate_in_study(report, images)
    plane = Plane(images[0])
    numbering = ToothNumbering.of(report.details)
    segments = [
        Segment(
            number,
            "Unnumbered teeth"
            if number == UNNUMBERED
            else f"Tooth {numbering.short_name(number)} ({numbering.system})",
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


def _locate_in_study(report: Report, images: list[ImageHeader]) -> Regions:
    """Returns each finding's box on its own image. There are no segments: a SEG's frames must all have one size."""
    planes = {image.instance_key: Plane(image) for image in images}
    outlines = []
    for finding in map(ToothFinding.of, report.findings):
        assert finding.image
        assert finding.box_in_file
        plane = planes[report.details["images"][finding.image - 1]["instance_uid"]]
        outlines.append(FindingOutline.around_box(plane, finding.box_in_file))
    return Regions(list(planes.values()), np.zeros((len(planes), 0, 0), np.uint8), [], outlines)


CODING = Coding(
    procedure=codes.SCT.DentalRadiography,
    mask_file=MASK_FILE,
    has_segments=lambda report: bool(report.details.get("teeth_found")) and report.source.images <= 1,
    describe=describe,
    locate=locate,
)
