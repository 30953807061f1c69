"""Images and priors that are given as arrays or Pillow images, read as their files would be."""

import io

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from shared.errors import InputError
from shared.imaging.marks import MAX_MARKED_CLASSES, Marks, read_marks
from shared.imaging.pictures import Picture, check_pixel_count, picture_of_image, picture_of_numbers


def picture_of_array(image: ArrayLike | Image.Image) -> Picture:
    """Returns the picture of numbers of shape (rows, columns), or of RGB or RGBA values along a third axis."""
    if isinstance(image, Image.Image):
        check_pixel_count(image.height, image.width)
        return picture_of_image(image)
    values = np.asarray(image)
    is_colour = values.ndim == 3 and values.shape[2] in (3, 4)
    if values.dtype.kind not in "biuf" or not values.size or not (values.ndim == 2 or is_colour):
        raise InputError(
            "an image must be numbers of shape (rows, columns) or (rows, columns, 3), "
            f"not {values.dtype} of shape {values.shape}"
        )
    check_pixel_count(*values.shape[:2])
    if is_colour:
        return picture_of_image(_colour_image(values))
    return picture_of_numbers(values * np.uint8(255) if values.dtype == bool else values)


def marks_of_array(prior: ArrayLike | Image.Image, shape: tuple[int, ...]) -> Marks:
    """Returns the marks in a picture of scribbles, or in an array that is 0 where unmarked and else a class."""
    values = np.asarray(prior)
    if isinstance(prior, Image.Image) or (values.shape[:2] == shape and values.shape[2:] in ((3,), (4,))):
        buffer = io.BytesIO()
        image = prior if isinstance(prior, Image.Image) else _colour_image(values)
        image.save(buffer, "PNG", compress_level=1)
        return read_marks(buffer.getvalue(), shape)
    if values.shape != shape:
        raise InputError(f"the prior has the shape {values.shape}, but the image has {shape}")
    if values.dtype.kind not in "biuf" or not ((values >= 0) & (values % 1 == 0)).all():
        raise InputError("the prior must hold 0 where it is unmarked, and a positive whole number for each class")
    classes = np.unique(values[values > 0])
    if not 1 <= len(classes) <= MAX_MARKED_CLASSES:
        raise InputError(f"the prior must mark 1 to {MAX_MARKED_CLASSES} classes, not {len(classes)}")
    numbered = np.searchsorted(classes, values, side="right").astype(np.uint8)
    return Marks(numbered, tuple(map(int, classes)))


def _colour_image(values: np.ndarray) -> Image.Image:
    """Returns the image of whole numbers up to 255 or, as Matplotlib and scikit-image give them, floats up to 1."""
    white = 1 if values.dtype.kind == "f" and values.max() <= 1 else 255
    if not ((values >= 0) & (values <= white)).all():
        raise InputError("colour values must run from 0 to 255, or from 0.0 to 1.0")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
