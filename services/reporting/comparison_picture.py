"""The prior scan and this one side by side, in the same planes."""

import io
import logging
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from services.reporting.drawing import BACKGROUND, FAINT, TEXT, font, outline, windowed, wrap
from services.reporting.head_ct_picture import WINDOWS_HU
from services.reporting.rendering import OVERVIEW_WIDTH_PX, Rendering
from shared.errors import UnavailableError
from shared.records.comparison import PICTURE_FILE, Comparison, MatchedSlice, MatchedSlices, PriorScan
from shared.records.report import NOTICE
from shared.redaction import fault
from shared.stages import CaseRecords

OUTLINE_COLOUR = (110, 255, 130)  # no subtype's, since the overview's legend stands right above
LARGEST_TILE_PX = 440
TEXT_LINE_PX = 24
CAPTION_LINES = 2


def with_matched_slices(rendering: Rendering, comparison: Comparison, records: CaseRecords) -> Rendering:
    """Returns the rendering with the two scans side by side under its picture, and in a file of their own."""
    if comparison.reason or not comparison.prior:
        return rendering
    try:
        matched = draw_comparison(records.take(MatchedSlices), comparison.prior)
    except UnavailableError:  # the whole job waits for the store
        raise
    except Exception as error:  # the read keeps its picture, and the comparison its words
        logging.getLogger(__name__).error("comparison not drawn: {error} at {at}".format(**fault(error)))
        return rendering
    picture = Image.new("RGB", (OVERVIEW_WIDTH_PX, rendering.picture.height + matched.height))
    picture.paste(rendering.picture)
    picture.paste(matched, (0, rendering.picture.height))
    png = io.BytesIO()
    matched.save(png, "PNG", compress_level=1)
    return replace(rendering, picture=picture, files=rendering.files | {PICTURE_FILE: png.getvalue()})


def draw_comparison(slices: MatchedSlices, prior: PriorScan) -> Image.Image:
    """Returns the pairs of slices in one row, OVERVIEW_WIDTH_PX wide, each under its lesion's change."""
    tile_px = min(LARGEST_TILE_PX, OVERVIEW_WIDTH_PX // (2 * len(slices.pairs)))
    top = (CAPTION_LINES + 1) * TEXT_LINE_PX
    picture = Image.new("RGB", (OVERVIEW_WIDTH_PX, top + tile_px + TEXT_LINE_PX), BACKGROUND)
    draw = ImageDraw.Draw(picture)
    draw.line((0, 2, OVERVIEW_WIDTH_PX, 2), FAINT)
    left = OVERVIEW_WIDTH_PX // 2 - tile_px * len(slices.pairs)
    for pair in slices.pairs:
        lines = wrap(pair.caption[0].upper() + pair.caption[1:], 17, 2 * tile_px - 20)[:CAPTION_LINES]
        for number, line in enumerate(lines, CAPTION_LINES - len(lines)):
            draw.text((left + 10, number * TEXT_LINE_PX + 18), line, TEXT, font(17), "lm")
        titles = (f"PRIOR {prior.date_in_words}".strip() + f", near {pair.names[0]}", f"NOW, {pair.names[1]}")
        for scan, title in enumerate(titles):
            draw.text((left + 10, top - 8), title, FAINT, font(14), "lm")
            picture.paste(_tile(pair, scan, tile_px), (left, top))
            left += tile_px
    note = f"The prior is resliced in this scan's plane. {NOTICE}"
    draw.text((OVERVIEW_WIDTH_PX // 2, picture.height - TEXT_LINE_PX // 2), note, FAINT, font(13), "mm")
    return picture


def _tile(pair: MatchedSlice, scan: int, side_px: int) -> Image.Image:
    """Returns the prior's slice (0) or this scan's (1) on a square, with its outlines."""
    size_mm = np.multiply(pair.hu.shape[1:], pair.spacing_mm)[::-1]
    width, height = np.rint(size_mm / size_mm.max() * side_px).astype(int).tolist()
    grey = Image.fromarray(windowed(pair.hu[scan], WINDOWS_HU[pair.window]))
    pixels = np.array(grey.resize((width, height), Image.Resampling.BICUBIC).convert("RGB"))
    mask = Image.fromarray(pair.outlined[scan].astype(np.uint8) * 255)
    pixels[outline(np.asarray(mask.resize((width, height), Image.Resampling.BILINEAR)) > 127)] = OUTLINE_COLOUR
    tile = Image.new("RGB", (side_px, side_px), BACKGROUND)
    tile.paste(Image.fromarray(pixels), ((side_px - width) // 2, (side_px - height) // 2))
    draw = ImageDraw.Draw(tile)
    for x, letter, anchor in ((8, "R", "lm"), (side_px - 8, "L", "rm")):
        draw.text((x, side_px // 2), letter, TEXT, font(16), anchor, stroke_width=2, stroke_fill=BACKGROUND)
    return tile
