"""A user's scribbles: a picture of the image's size with one colour per class."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shared.errors import InputError
from shared.imaging.limits import MAX_FRAME_PIXELS
from shared.imaging.pictures import open_image

MAX_MARKED_CLASSES = 255


@dataclass(frozen=True)
class Marks:
    """The class that a user has given each pixel."""

    classes: NDArray[np.uint8]  # (rows, columns): 0 where unmarked, else 1 to `count`
    values: tuple[int, ...]  # each class's grey level or 0xRRGGBB in the file

    @property
    def count(self) -> int:
        """Returns the number of classes."""
        return len(self.values)


def read_marks(data: bytes, shape: tuple[int, ...], max_pixels: int = MAX_FRAME_PIXELS) -> Marks:
    """Returns the scribbles in a picture file of this shape. Raises InputError with the cause.

    Unmarked is transparent; failing that, white if it covers most of the picture; failing that, black.
    """
    try:
        image = open_image(data, max_pixels)
    except InputError as error:
        raise InputError(f"the prior cannot be read: {error}") from error
    if image is None or image.format == "JPEG" or image.mode == "F":
        raise InputError("the prior must be a PNG picture with one flat colour per class")
    if (image.height, image.width) != shape:
        raise InputError(f"the prior is {image.width} x {image.height} but the image is {shape[1]} x {shape[0]}")

    if image.mode.startswith("I"):
        values = np.asarray(image)
        white = 65535
        opaque = np.ones(shape, bool)
    else:
        red, green, blue, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
        opaque = alpha >= 128
        if np.array_equal(red, green) and np.array_equal(red, blue):
            values = red
            white = 255
        else:
            values = red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue
            white = 0xFFFFFF
    if opaque.all():
        background = white if (values == white).mean() > 0.5 else 0
        marked = values != background
    else:
        marked = opaque
    colours = np.unique(values[marked])
    if not len(colours):
        raise InputError("the prior marks no pixel")
    if len(colours) > MAX_MARKED_CLASSES:
        raise InputError(f"the prior has {len(colours)} colours; draw with a hard brush on a blank or clear picture")
    classes = np.zeros(shape, np.uint8)
    classes[marked] = np.searchsorted(colours, values[marked]) + 1
    return Marks(classes, tuple(colours.tolist()))
