"""What every exam's picture is drawn with."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import ImageFont

BACKGROUND, TEXT, FAINT = (0, 0, 0), (235, 235, 235), (160, 165, 172)


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own, so that pictures are the same on a machine without fonts."""
    return ImageFont.load_default(size)


def outline(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The pixels just outside a mask, so that a thin lesion is not painted over."""
    padded = np.pad(mask, 1)
    return (padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]) & ~mask


def wrap(text: str, size: int, width_px: int) -> list[str]:
    lines, used = [""], 0.0
    for word in text.split():
        length = font(size).getlength(word + " ")
        if used and used + length > width_px:
            lines.append("")
            used = 0
        lines[-1] += word + " "
        used += length
    return lines


def windowed(hu: NDArray[np.int16], window_hu: tuple[int, int]) -> NDArray[np.uint8]:
    low, high = window_hu
    return np.asarray((np.clip(hu, low, high) - low) * (255 / (high - low)), np.uint8)
