"""A head CT's key slices with their outlines and calipers, each in the window that shows its finding best."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from services.reporting.drawing import BACKGROUND, FAINT, TEXT, Colour, font, outline, windowed, write_on_image
from services.reporting.rendering import OVERVIEW_WIDTH_PX
from shared.bleed_wording import slab_name
from shared.records.head_ct import EXTRA_AXIAL, SUBTYPES, Bleed, Caliper, Diagnosis, IntracranialAir, Volume
from shared.records.report import Verdict
from shared.records.viewing import Window

Box = tuple[int, int, int, int]  # left, top, right, bottom

WINDOWS_HU: dict[Window, tuple[int, int]] = {"brain": (0, 80), "subdural": (-25, 175), "bone": (-700, 1900)}
THIN_LAYER_MM = 10  # a thinner layer of clot merges with the white of the skull in the brain window
MASK_LABELS = (*SUBTYPES, "intracranial_air")  # from 1; the mask's file holds only the blood
AIR_VALUE = len(MASK_LABELS)
LABEL_COLOURS: dict[str, Colour] = {
    "epidural": (255, 170, 40),
    "subdural": (255, 90, 200),
    "subarachnoid": (250, 235, 60),
    "intraparenchymal": (255, 70, 60),
    "intraventricular": (60, 210, 255),
    "intracranial_air": (175, 150, 255),
}
CALIPER_COLOUR = (110, 255, 130)
CANDIDATE_COLOUR = (255, 200, 90)
CANDIDATE_MARGIN_PX = 8
DASH_PERIOD_PX = 12
MOST_TILES = 6
TILE_WIDTH_MM = 215
LEGEND_PX = 34


def draw_key_slices(volume: Volume, diagnosis: Diagnosis) -> Image.Image:
    """Returns up to six slabs from foot to head, above a legend of their outlines."""
    tiles = choose_tiles(volume, diagnosis)
    across = 2 if len(tiles) in (1, 2, 4) else 3
    tile_px = OVERVIEW_WIDTH_PX // across
    height = tile_px * math.ceil(len(tiles) / across)
    picture = Image.new("RGB", (OVERVIEW_WIDTH_PX, height + LEGEND_PX), BACKGROUND)
    left = tile_px // 2 if len(tiles) == 1 else 0
    for at, (slab, window) in enumerate(tiles):
        row, column = divmod(at, across)
        picture.paste(draw_tile(volume, diagnosis, slab, window, tile_px), (left + column * tile_px, row * tile_px))

    draw = ImageDraw.Draw(picture)
    x = 24.0
    for label, words in legend(diagnosis.verdict).items():
        draw.rectangle((x, height + 11, x + 14, height + 25), outline=LABEL_COLOURS[label], width=2)
        draw.text((x + 22, height + 18), words, TEXT, font(16), "lm")
        x += 44 + font(16).getlength(words)
    if not volume.image_numbers:
        draw.text((OVERVIEW_WIDTH_PX - 24, height + 18), "Slices count from the foot.", FAINT, font(15), "rm")
    return picture


def legend(verdict: Verdict) -> dict[str, str]:
    """Returns the words for each label that is outlined."""
    bleeds = [Bleed.of(finding) for finding in verdict.findings]
    words = {finding.label: finding.label.replace("_", " ") for finding in (*bleeds, *verdict.other_findings)}
    if "subdural" in words and all(bleed.is_low_density for bleed in bleeds if bleed.label == "subdural"):
        words["subdural"] = "low-density collection"
    return words


def window_for(bleed: Bleed) -> Window:
    """Returns the subdural window for a thin layer of dense blood against the skull, else the brain window."""
    is_thin = bleed.label in EXTRA_AXIAL and bleed.thickness_mm is not None and bleed.thickness_mm < THIN_LAYER_MM
    return "subdural" if is_thin and bleed.density not in ("isodense", "hypodense") else "brain"


def choose_tiles(volume: Volume, diagnosis: Diagnosis) -> list[tuple[int, Window]]:
    """Returns the slabs to show, from the foot, each with its window.

    Air has a tile of its own in the bone window, since in the others it is as black as fluid.
    """
    bleeds = [Bleed.of(finding) for finding in diagnosis.verdict.findings]
    air: list[tuple[int, Window]] = [
        (volume.slab_of_slice[IntracranialAir.of(finding).key_slice], "bone")
        for finding in diagnosis.verdict.other_findings
    ]
    slabs = diagnosis.key_slabs[: MOST_TILES - len(air)]
    return sorted([*air, *((slab, _window_of_slab(slab, bleeds, volume, diagnosis)) for slab in slabs)])


def _window_of_slab(slab: int, bleeds: list[Bleed], volume: Volume, diagnosis: Diagnosis) -> Window:
    """Returns the window of the largest finding that is shown or measured on this slab, or else that lies on it."""
    for bleed in bleeds:
        own_slices = (bleed.key_slice, bleed.thickness_slice)
        if slab in (volume.slab_of_slice[index] for index in own_slices if index is not None):
            return window_for(bleed)
    on_slab = labels_in(diagnosis.mask[slab]).values()
    return next((window_for(bleed) for bleed in bleeds if bleed.label in on_slab), "brain")


def labels_in(section: NDArray[np.uint8]) -> dict[int, str]:
    """Returns the values in a 2-D mask, other than 0, with their labels."""
    return {value: MASK_LABELS[value - 1] for value in np.unique(section[section > 0]).tolist()}


def air_on_slice(air: IntracranialAir, source_slice: int, shape: Sequence[int]) -> NDArray[np.bool_]:
    """Returns the pixels inside the outlines of air on one source slice, whose `shape` is (rows, columns)."""
    canvas = Image.new("1", (shape[1], shape[0]))
    for ring in air.outlines:
        if ring.lies_on(source_slice):
            ImageDraw.Draw(canvas).polygon(ring.points, fill=1)
    return np.array(canvas)


def draw_tile(volume: Volume, diagnosis: Diagnosis, slab: int, window: Window, size_px: int) -> Image.Image:
    """Returns one slab as a square picture with its outlines, calipers, name, window and sides."""
    first, count = volume.slab_of_slice.index(slab), volume.slab_of_slice.count(slab)
    section = diagnosis.mask[slab].copy()
    as_stored = volume.geometry.as_stored(section)  # a view
    for air in map(IntracranialAir.of, diagnosis.verdict.other_findings):
        as_stored[air_on_slice(air, first, as_stored.shape)] = AIR_VALUE
    box = _field(volume, slab, section)
    grey = Image.fromarray(windowed(volume.hu[slab], WINDOWS_HU[window]))
    pixels = np.array(grey.crop(box).resize((size_px, size_px), Image.Resampling.BICUBIC).convert("RGB"))
    for value, label in labels_in(section).items():
        region = Image.fromarray((section == value).astype(np.uint8) * 255).crop(box)
        scaled = np.asarray(region.resize((size_px, size_px), Image.Resampling.BILINEAR)) > 100
        pixels[outline(scaled)] = LABEL_COLOURS[label]

    tile = Image.fromarray(pixels)
    draw = ImageDraw.Draw(tile)
    for caliper in diagnosis.rulers:
        if caliper.slab == slab:
            _draw_caliper(draw, caliper, box, size_px)
    write_on_image(draw, (10, 8), slab_name(first, count, volume.image_numbers).capitalize(), 15)
    write_on_image(draw, (size_px - 10, 8), f"{window.capitalize()} window", 13, FAINT, "ra")
    if volume.sides_known:
        write_on_image(draw, (10, size_px // 2), "R", 20, anchor="lm")
        write_on_image(draw, (size_px - 10, size_px // 2), "L", 20, anchor="rm")
    return tile


def _draw_caliper(draw: ImageDraw.ImageDraw, caliper: Caliper, box: Box, size_px: int) -> None:
    start, end = (np.fliplr(caliper.ends_px) + 0.5 - box[:2]) * size_px / np.subtract(box[2:], box[:2])
    if caliper.kind == "midline":
        _draw_dashes(draw, start, end, CALIPER_COLOUR, 1)
        return
    if caliper.kind == "candidate":
        left, top = np.minimum(start, end) - CANDIDATE_MARGIN_PX
        right, bottom = np.maximum(start, end) + CANDIDATE_MARGIN_PX
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        for corner, following in zip(corners, np.roll(corners, -1, 0), strict=True):
            _draw_dashes(draw, corner, following, CANDIDATE_COLOUR, 2)
        write_on_image(draw, (10, size_px - 8), caliper.text, 15, CANDIDATE_COLOUR, "ld")
        return
    draw.line([*start, *end], BACKGROUND, 4)
    draw.line([*start, *end], CALIPER_COLOUR, 2)
    for point in (start, end):
        draw.ellipse([*(point - 2), *(point + 2)], CALIPER_COLOUR)
    # A shift lies among the ventricles, which its figure would hide.
    position, anchor = (10.0, 28.0), "la"
    if caliper.kind == "thickness":
        x, y = min(start, end, key=lambda point: abs(point[0] - size_px / 2))
        position, anchor = ((x + 8, y), "lm") if x < size_px / 2 else ((x - 8, y), "rm")
    write_on_image(draw, position, caliper.text, 15, CALIPER_COLOUR, anchor)


def _draw_dashes(
    draw: ImageDraw.ImageDraw, start: NDArray[np.float64], end: NDArray[np.float64], colour: Colour, width: int
) -> None:
    dashes = max(round(math.dist(start, end) / DASH_PERIOD_PX), 2)
    for dash in np.linspace(start, end, 2 * dashes).reshape(-1, 4):
        draw.line(dash.tolist(), colour, width)


def _field(volume: Volume, slab: int, section: NDArray[np.uint8]) -> Box:
    """Returns the pixels to show: a square in millimetres, centred on the soft tissue, that holds every outline."""
    tissue = np.argwhere(np.abs(volume.hu[slab, ::4, ::4] - 35) < 20) * 4
    centre = np.quantile(tissue, [0.02, 0.98], 0).mean(0) if len(tissue) else np.divide(volume.hu.shape[1:], 2)
    outlined_mm = np.abs(np.argwhere(section) - centre) * volume.spacing_mm
    half = max(TILE_WIDTH_MM / 2, outlined_mm.max(initial=0) + 5) / np.array(volume.spacing_mm)
    (top, left), (bottom, right) = np.rint([centre - half, centre + half]).astype(int).tolist()
    return left, top, right, bottom
