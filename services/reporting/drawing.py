"""What every exam's picture is drawn with."""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

BACKGROUND = (0, 0, 0)
TEXT = (235, 235, 235)
FAINT = (160, 165, 172)
WARNING_COLOUR = (255, 200, 90)
TEXT_EDGE_PX = 2


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Returns Pillow's built-in font at a size in pixels, so that pictures are the same on a machine without fonts."""
    return ImageFont.load_default(size)


def write_on_image(
    draw: ImageDraw.ImageDraw, at: tuple[float, float], text: str, size: int, colour: Colour = TEXT, anchor: str = "la"
) -> None:
    """Writes text with a dark edge, so that it can be read over bone. `anchor` is Pillow's."""
    (left, top), edge, letters = _text_masks(text, size, anchor)
    corner = round(at[0]) + left, round(at[1]) + top
    draw.bitmap(corner, edge, BACKGROUND)
    draw.bitmap(corner, letters, colour)


@lru_cache(maxsize=128)  # every image of a series has the same notice, and rendering it takes longer than the rest
def _text_masks(text: str, size: int, anchor: str) -> tuple[tuple[int, int], Image.Image, Image.Image]:
    """Returns the offset of a line of text from its anchor, and the masks of its edge and of its letters."""
    left, top, right, bottom = map(int, font(size).getbbox(text, stroke_width=TEXT_EDGE_PX, anchor=anchor))
    masks = []
    for stroke_px in (TEXT_EDGE_PX, 0):
        mask = Image.new("L", (right - left, bottom - top))
        ImageDraw.Draw(mask).text((-left, -top), text, 255, font(size), anchor, stroke_width=stroke_px)
        masks.append(mask)
    return (left, top), masks[0], masks[1]


def outline(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Returns the pixels just outside a 2-D mask, so that drawing them does not paint over a thin lesion."""
    padded = np.pad(mask, 1)
    return (padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]) & ~mask


def wrap(text: str, size: int, width_px: int) -> list[str]:
    """Returns the text broken into lines that fit `width_px` at this font size."""
    lines = [""]
    line_px = 0.0
    for word in text.split():
        length = font(size).getlength(word + " ")
        if line_px and line_px + length > width_px:
            lines.append("")
            line_px = 0
        lines[-1] += word + " "
        line_px += length
    return lines


def windowed(hu: NDArray[np.number], window_hu: tuple[int, int]) -> NDArray[np.uint8]:
    """Returns grey levels from 0 to 255 for a window given as its lowest and highest HU."""
    low, high = window_hu
    return np.asarray((np.clip(hu, low, high) - low) * (255 / (high - low)), np.uint8)
