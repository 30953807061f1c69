"""A user's scribbles: a picture of the image's size with one colour per class."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shared.errors import InputError
from shared.imaging.pictures import MAX_PIXELS, open_image

MAX_CLASSES = 255


@dataclass(frozen=True)
class Marks:
    classes: NDArray[np.uint8]  # (rows, columns): 0 where unmarked, else 1 to `count`
    values: tuple[int, ...]  # each class's grey level or 0xRRGGBB in the file

    @property
    def count(self) -> int:
        return len(self.values)


def read_marks(data: bytes, shape: tuple[int, ...], max_pixels: int = MAX_PIXELS) -> Marks:
    """Unmarked is transparent; failing that, white if it covers most of the picture; failing that, black."""
    try:
        image = open_image(data, max_pixels)
    except InputError as error:
        raise InputError(f"the prior cannot be read: {error}") from error
    if image is None or image.format == "JPEG" or image.mode == "F":
        raise InputError("the prior must be a PNG picture with one flat colour per class")
    if (image.height, image.width) != shape:
        raise InputError(f"the prior is {image.width} x {image.height} but the image is {shape[1]} x {shape[0]}")

    if image.mode.startswith("I"):
        values, white, opaque = np.asarray(image), 65535, np.ones(shape, bool)
    else:
        red, green, blue, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
        opaque = alpha >= 128
        if np.array_equal(red, green) and np.array_equal(red, blue):
            values, white = red, 255
        else:
            values, white = red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue, 0xFFFFFF
    marked = opaque if not opaque.all() else values != (white if (values == white).mean() > 0.5 else 0)
    colours = np.unique(values[marked])
    if not len(colours):
        raise InputError("the prior marks no pixel")
    if len(colours) > MAX_CLASSES:
        raise InputError(f"the prior has {len(colours)} colours; draw with a hard brush on a blank or clear picture")
    classes = np.zeros(shape, np.uint8)
    classes[marked] = np.searchsorted(colours, values[marked]) + 1
    return Marks(classes, tuple(colours.tolist()))
