"""A contact sheet that shows images and their labels side by side."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from shared.imaging.pictures import Picture

PANEL_PX = 480
PANELS_ACROSS = 5
_CAPTION_PX = 22
_GAP_PX = 6
_RAMP = np.array([(10, 15, 45), (35, 95, 150), (60, 175, 140), (240, 205, 90), (255, 250, 235)])  # dark to bright
_MOST_ON_RAMP = 16
_SIGNATURE = "Readroom side by side"


def image_panel(picture: Picture, caption: str) -> Image.Image:
    """Returns the picture, scaled to a panel and captioned."""
    grey = picture.grey * (255 / (picture.grey.max() or 1))
    small = Image.fromarray(grey.astype(np.uint8)).resize(_fitted(grey.shape))
    return _captioned(small, caption)


def labels_panel(labels: NDArray[Any], caption: str) -> Image.Image:
    """Returns the labels in colour, scaled to a panel and captioned.

    A few labels run from dark to bright. Many regions get unrelated colours, so that neighbours differ.
    """
    count = int(labels.max()) + 1
    if count <= _MOST_ON_RAMP:
        places = np.linspace(0, len(_RAMP) - 1, count)
        colours = np.transpose([np.interp(places, range(len(_RAMP)), channel) for channel in _RAMP.T])
    else:
        colours = np.random.default_rng(0).uniform(30, 255, (count, 3))
    small = np.asarray(Image.fromarray(labels).resize(_fitted(labels.shape), Image.Resampling.NEAREST))
    return _captioned(Image.fromarray(colours.astype(np.uint8)[small]), caption)


def side_by_side(groups: list[list[Image.Image]]) -> bytes:
    """Returns a PNG of the panels, in which each group starts a new row."""
    rows = [group[start : start + PANELS_ACROSS] for group in groups for start in range(0, len(group), PANELS_ACROSS)]
    tops = np.cumsum([0, *(row[0].height + _GAP_PX for row in rows)]).tolist()
    page = Image.new("RGB", (max(map(len, rows)) * (PANEL_PX + _GAP_PX) - _GAP_PX, tops[-1]), "white")
    for row, top in zip(rows, tops, strict=False):
        for column, panel in enumerate(row):
            page.paste(panel, (column * (PANEL_PX + _GAP_PX), top))
    buffer = io.BytesIO()
    signature = PngInfo()
    signature.add_text("Software", _SIGNATURE)
    page.save(buffer, "PNG", pnginfo=signature)
    return buffer.getvalue()


def is_sheet(start_of_file: bytes) -> bool:
    """Returns whether a file is a contact sheet, so that an earlier run's output is not taken for an image."""
    return _SIGNATURE.encode() in start_of_file


def _fitted(shape: tuple[int, ...]) -> tuple[int, int]:
    """Returns the width and height at which an array of this shape fits a panel."""
    scale = PANEL_PX / max(shape)
    return max(round(shape[1] * scale), 1), max(round(shape[0] * scale), 1)


def _captioned(image: Image.Image, caption: str) -> Image.Image:
    panel = Image.new("RGB", (PANEL_PX, image.height + _CAPTION_PX), "white")
    panel.paste(image, (0, _CAPTION_PX))
    ImageDraw.Draw(panel).text((2, 3), ascii(caption)[1:-1], "black", ImageFont.load_default(14))
    return panel
