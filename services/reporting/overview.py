"""The frame of every picture: the outcome above; findings, warnings, revision and notice below."""

import io
import json

from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from services.reporting.drawing import BACKGROUND, FAINT, TEXT, WARNING_COLOUR, Colour, font, wrap
from services.reporting.finished import NOT_A_NEGATIVE
from services.reporting.rendering import OVERVIEW_WIDTH_PX, Rendering
from shared.records.report import Report

Paragraph = tuple[str, int, Colour]  # text, size, colour

MARGIN_PX = 24
MOST_LINES = 12
IMAGE_ROWS = "image_rows"  # a note in the PNG of where the images lie between the text, for the printed report
BANNER_COLOURS: dict[str, Colour] = {
    "suspected": (165, 28, 28),
    "nothing_detected": (44, 62, 80),  # not green: it is no all-clear
    "inconclusive": (150, 96, 0),
    "not_analysed": (92, 70, 130),
}


def draw_overview(report: Report, rendering: Rendering | None) -> tuple[Image.Image, bytes]:
    """Returns the overview as an image and as a PNG file."""
    lines = rendering.lines if rendering else []
    if len(lines) > MOST_LINES:
        lines = [*lines[: MOST_LINES - 1], f"And {len(lines) - MOST_LINES + 1} more findings."]
    headline = report.outcome_in_words.upper()
    below: list[Paragraph] = [(line, 19, TEXT) for line in lines]
    if report.outcome == "not_analysed":
        below.append((NOT_A_NEGATIVE[report.outcome], 24, TEXT))
    below += [(f"Warning: {warning}", 16, WARNING_COLOUR) for warning in report.warnings]
    below += [(_revision_and_series(report), 15, FAINT), (report.notice, 16, TEXT)]
    above: list[Paragraph] = [(headline, 32, TEXT), (report.summary, 21, TEXT)]
    if report.not_assessed:
        above.append((report.not_assessed_in_words, 18, TEXT))
    parts = [
        _text_block(above, banner_colour(report)),
        *([rendering.picture] if rendering else []),
        _text_block(below, BACKGROUND),
    ]
    overview = Image.new("RGB", (OVERVIEW_WIDTH_PX, sum(part.height for part in parts)))
    top = 0
    for part in parts:
        overview.paste(part, (0, top))
        top += part.height
    notes = PngInfo()
    png = io.BytesIO()
    notes.add_text(IMAGE_ROWS, json.dumps([parts[0].height, overview.height - parts[-1].height]))
    overview.save(png, "PNG", compress_level=1, pnginfo=notes)
    return overview, png.getvalue()


def banner_colour(report: Report) -> Colour:
    """Returns the outcome's colour. A finding that pages nobody has the amber of a doubt."""
    is_amber = report.has_only_other_findings or report.is_non_urgent
    return BANNER_COLOURS["inconclusive" if is_amber else report.outcome]


def provenance(report: Report) -> str:
    """Returns the sentences that name the revision, the series that was read and the models."""
    models = ", ".join(f"{name} {version}" for name, version in report.models.items())
    return _revision_and_series(report) + (f" Models: {models}." if models else "")


def _revision_and_series(report: Report) -> str:
    replaces = f", replaces revision {report.replaces}" if report.replaces else ""
    series = f' Series "{report.source.description}".' if report.source.description and report.exam else ""
    return f"Readroom, revision {report.revision}{replaces}.{series}"


def _text_block(paragraphs: list[Paragraph], background: Colour) -> Image.Image:
    width = OVERVIEW_WIDTH_PX - 2 * MARGIN_PX
    lines = [(line, size, colour) for text, size, colour in paragraphs for line in wrap(text, size, width)]
    heights = [round(size * 1.45) for _, size, _ in lines]
    block = Image.new("RGB", (OVERVIEW_WIDTH_PX, sum(heights) + MARGIN_PX), background)
    draw = ImageDraw.Draw(block)
    top = MARGIN_PX // 2
    for (line, size, colour), height in zip(lines, heights, strict=True):
        draw.text((MARGIN_PX, top + height // 2), line, colour, font(size), "lm")
        top += height
    return block
