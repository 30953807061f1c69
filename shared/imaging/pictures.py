"""The bytes of a PNG, JPEG, TIFF, WebP or single-frame DICOM file as one grey picture, upright, dense things bright."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from shared.errors import DamagedImageError, InputError, TooLargeError
from shared.imaging.integrity.blank_rows import has_lost_rows
from shared.imaging.limits import MAX_FRAME_PIXELS

if TYPE_CHECKING:
    from pydicom import Dataset

DAMAGED = "the picture is damaged or cut short"
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF")
LOWEST_HU = -1024  # level 0 of a CT slice
OUTSIDE_FIELD_HU = -1000  # what lies outside a CT's field of view is shown as air
CT_WHITE = 4095
_TIFF_PHOTOMETRIC = 262  # the tag's number
_TIFF_WHITE_IS_ZERO = 0
_WARNING_FILTERS = threading.RLock()


@dataclass(frozen=True)
class Picture:
    """One decoded image as grey levels, with dense things bright."""

    levels: NDArray[Any]  # (rows, columns), uint8 or uint16
    white: int = 255  # the top of the scale of `levels`
    is_ct: bool = False  # then a level is HU - LOWEST_HU, with no window
    colour: NDArray[np.uint8] | None = None  # (rows, columns, 3), if the file's channels differ
    before_window: NDArray[Any] | None = None  # unsigned, if a DICOM window or lookup table made `levels` of them

    @property
    def unwindowed(self) -> NDArray[Any]:
        """Returns the levels before any window clipped or merged them."""
        return self.levels if self.before_window is None else self.before_window

    @property
    def grey(self) -> NDArray[np.float32]:
        """Returns the levels on the scale 0 to 255, without rounding."""
        return np.asarray(np.divide(self.levels, self.white / 255, dtype=np.float32))

    @property
    def step(self) -> float:
        """Returns the levels per unit that a user thinks in: one HU, or one grey level of 0 to 255."""
        return 1 if self.is_ct else self.white / 255


def read_picture(data: bytes, max_pixels: int = MAX_FRAME_PIXELS) -> Picture:
    """Returns the picture in any supported file, whatever it is called. Raises InputError with the cause."""
    if not data:
        raise InputError("the file is empty")
    image = None if data[128:132] == b"DICM" else open_image(data, max_pixels)  # a DICOM preamble may be a TIFF header
    if image is not None:
        return picture_of_image(image)

    from shared.imaging.dicom import read_dataset  # pydicom is slow to import

    try:
        dataset = read_dataset(data)
    except InputError:
        if data[128:132] == b"DICM":
            raise
        raise InputError("not a readable PNG, JPEG, TIFF, WebP or DICOM image") from None
    return dicom_picture(dataset, max_pixels)


def picture_shape(data: bytes) -> tuple[int, int] | None:
    """Returns a picture file's rows and columns without decoding it, or None if Pillow finds them far too many."""
    try:
        with _without_warnings(), Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.height * image.width <= MAX_FRAME_PIXELS:  # a larger one is refused when it is read, whole or not
                image.verify()
            return image.height, image.width
    except Image.DecompressionBombError:
        return None
    except Exception as error:  # each of Pillow's formats has its own kinds
        raise DamagedImageError(DAMAGED) from error


def open_image(data: bytes, max_pixels: int = MAX_FRAME_PIXELS) -> Image.Image | None:
    """Returns the image in the file's own mode, turned as its EXIF orientation says; None if it is none of FORMATS."""
    from shared.imaging.integrity import picture_files  # imagecodecs is slow to import

    try:
        with _without_warnings():  # about metadata, and about sizes, which are checked here
            image = Image.open(io.BytesIO(data), formats=FORMATS)
            check_pixel_count(image.height, image.width, max_pixels)
            if image.format == "TIFF" and _is_stack(image):
                raise InputError("it is a TIFF stack of several pages; give one page")
            image.load()
            if not picture_files.is_whole(image, data):
                raise DamagedImageError(DAMAGED)
            _check_rows(np.asarray(image), is_uncompressed=image.info.get("compression") == "raw")
            ImageOps.exif_transpose(image, in_place=True)
    except UnidentifiedImageError:
        return None
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise TooLargeError(f"it has more than {max_pixels:,} pixels") from None
    except Exception as error:  # each of Pillow's decoders has its own kinds
        raise DamagedImageError(DAMAGED) from error
    return image


def dicom_picture(dataset: "Dataset", max_pixels: int = MAX_FRAME_PIXELS) -> Picture:
    """Returns a CT slice in HU, and anything else as a viewer shows it: rescaled, windowed and perhaps inverted."""
    from shared.imaging.dicom import stored_frames

    if "PixelData" not in dataset:
        raise InputError("this DICOM file holds no image")
    try:
        if int(dataset.get("NumberOfFrames") or 1) > 1:
            raise InputError(f"it holds {dataset.NumberOfFrames} frames; give a single image")
        check_pixel_count(dataset.get("Rows") or 0, dataset.get("Columns") or 0, max_pixels)
        stored = next(stored_frames(dataset, raw=True))
        if dataset.get("Modality") != "CT":  # whose padding may have any outline
            _check_rows(stored, is_uncompressed=not dataset.file_meta.TransferSyntaxUID.is_compressed)
        if stored.ndim == 3:
            return _from_samples(dataset, stored)
        if dataset.PhotometricInterpretation == "PALETTE COLOR" and "RedPaletteColorLookupTableDescriptor" in dataset:
            return _from_palette(dataset, stored)
        return _from_monochrome(dataset, stored)
    except InputError:
        raise
    except Exception as error:  # pydicom parses a tag when it is first read, and raises many kinds
        raise InputError("damaged DICOM: its size, rescale, window or lookup table cannot be used") from error


@contextmanager
def _without_warnings() -> Iterator[None]:
    """Ignores warnings for one thread at a time, since overlapping uses would leave them ignored for good."""
    with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
        yield


def check_pixel_count(rows: int, columns: int, max_pixels: int = MAX_FRAME_PIXELS) -> None:
    """Raises an error that states the limit if a picture has too many pixels."""
    if rows * columns > max_pixels:
        raise TooLargeError(f"it has more than {max_pixels:,} pixels ({columns} x {rows})")


def _check_rows(pixels: NDArray[Any], is_uncompressed: bool) -> None:
    if has_lost_rows(pixels, is_uncompressed):
        raise DamagedImageError(f"{DAMAGED}: it breaks off, and the rows that follow are blank")


def _is_stack(image: Image.Image) -> bool:
    """Returns whether a TIFF has a second page of the same size. A smaller one is a thumbnail."""
    if not getattr(image, "is_animated", False):
        return False
    size = image.size
    image.seek(1)
    same_size = image.size == size
    image.seek(0)
    return same_size


def picture_of_image(image: Image.Image) -> Picture:
    """Returns the grey levels of a Pillow image, with its colours if it has any."""
    if image.mode.startswith(("I", "F")):
        picture = picture_of_numbers(np.asarray(image))
        tags = getattr(image, "tag_v2", {})
        return _inverted(picture) if tags.get(_TIFF_PHOTOMETRIC) == _TIFF_WHITE_IS_ZERO else picture
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    if image.mode == "L":
        return Picture(np.asarray(image))
    image = image.convert("RGB")
    colour = np.asarray(image)
    is_grey = np.array_equal(colour[..., 0], colour[..., 1]) and np.array_equal(colour[..., 1], colour[..., 2])
    return Picture(np.asarray(image.convert("L")), colour=None if is_grey else colour)


def _eight_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(np.rint(values / np.float32(_white(values) / 255)), np.uint8)


def _from_samples(dataset: "Dataset", stored: NDArray[Any]) -> Picture:
    from pydicom.uid import JPEGTransferSyntaxes

    from shared.imaging.colour import as_rgb

    is_converted = dataset.file_meta.TransferSyntaxUID in JPEGTransferSyntaxes  # by its decoder
    is_ybr = dataset.PhotometricInterpretation.startswith("YBR_FULL") and not is_converted
    return picture_of_image(
        Image.fromarray(as_rgb(_eight_bits(stored), bool(dataset.get("PlanarConfiguration")), is_ybr))
    )


def _from_palette(dataset: "Dataset", indices: NDArray[Any]) -> Picture:
    """Returns a palette image's picture. A palette that is a ramp only paints a grey picture, as a window would."""
    from pydicom.pixels.processing import apply_color_lut

    from shared.imaging.colour import is_colour_map

    picture = picture_of_image(Image.fromarray(_eight_bits(apply_color_lut(indices, dataset)[..., :3])))
    used = np.arange(int(indices.min()), int(indices.max()) + 1).astype(indices.dtype)
    if is_colour_map(_eight_bits(apply_color_lut(used, dataset)[..., :3]).astype(np.int16)):
        is_falling = picture.levels.flat[indices.argmax()] < picture.levels.flat[indices.argmin()]
        ramp = _inverted(picture_of_numbers(indices)) if is_falling else picture_of_numbers(indices)
        return replace(picture, before_window=ramp.levels) if picture.colour is None else ramp
    return picture


def picture_of_numbers(values: NDArray[Any]) -> Picture:
    """Returns the values as a picture. Whole numbers that fit 16 bits are kept, and others are stretched over them."""
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        raise InputError("some of its pixels are not finite numbers")
    if low >= 0 and high <= 65535 and (values.dtype.kind in "iu" or (high > 1 and not (values % 1).any())):
        return _with_levels(values, _white(values))
    return _with_levels(np.rint((values - low) * (65535 / (high - low or 1))), 65535)


def _white(values: NDArray[Any]) -> int:
    """Returns the top of the values' scale. Detectors of 10, 12 and 14 bits write 16-bit files that do not say so."""
    highest = values.max()
    return next((white for white in (255, 1023, 4095, 16383) if highest <= white), 65535)


def _with_levels(levels: NDArray[Any], white: int) -> Picture:
    return Picture(np.ascontiguousarray(levels, np.uint8 if white == 255 else np.uint16), white)


def _inverted(picture: Picture) -> Picture:
    return Picture(picture.white - picture.levels, picture.white)


def _from_monochrome(dataset: "Dataset", stored: NDArray[Any]) -> Picture:
    from pydicom.pixels.processing import apply_modality_lut, apply_voi

    from shared.imaging.dicom import frame_value

    def number(group: str, keyword: str) -> float | None:
        value = frame_value(dataset, 0, group, keyword)
        return None if value in (None, "") else float(np.ravel(value)[0])

    slope = number("PixelValueTransformationSequence", "RescaleSlope") or 1
    intercept = number("PixelValueTransformationSequence", "RescaleIntercept")
    if dataset.get("ModalityLUTSequence"):
        values = apply_modality_lut(stored, dataset)
    elif intercept or slope != 1:
        values = stored * slope + (intercept or 0)
    else:
        values = stored

    rescale_type = frame_value(dataset, 0, "PixelValueTransformationSequence", "RescaleType") or "HU"
    if dataset.get("Modality") == "CT" and intercept is not None and rescale_type == "HU":
        hu = np.rint(values.astype(np.float32))
        hu[(hu < LOWEST_HU) | (stored == dataset.get("PixelPaddingValue"))] = (
            OUTSIDE_FIELD_HU  # outside the field of view
        )
        levels = np.minimum(hu - LOWEST_HU, 65535).astype(np.uint16)
        return Picture(levels, max(CT_WHITE, int(levels.max())), is_ct=True)

    centre, width = number("FrameVOILUTSequence", "WindowCenter"), number("FrameVOILUTSequence", "WindowWidth")
    if centre is not None and width is not None and width > 0:
        white = 2 ** min(max(dataset.BitsStored, 8), 16) - 1
        function = frame_value(dataset, 0, "FrameVOILUTSequence", "VOILUTFunction")
        picture = _with_levels(np.rint(_window(values.astype(np.float32), centre, width, function) * white), white)
    elif dataset.get("VOILUTSequence"):
        picture = picture_of_numbers(apply_voi(np.rint(values).astype(np.int32), dataset))
    else:
        picture = picture_of_numbers(values)
    # A conformant MONOCHROME1 radiograph carries both marks, and they mean one inversion.
    inverse = dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    unwindowed = picture_of_numbers(values)
    if inverse:
        picture, unwindowed = _inverted(picture), _inverted(unwindowed)
    return replace(picture, before_window=unwindowed.levels)


def _window(values: NDArray[Any], centre: float, width: float, function: str | None) -> NDArray[Any]:
    """Returns the windowed values from 0 to 1, by DICOM PS3.3 C.11.2.1.2 and C.11.2.1.3."""
    if function == "SIGMOID":
        return np.asarray(0.5 + 0.5 * np.tanh(2 * (values - centre) / width))
    if function != "LINEAR_EXACT" and width > 1:
        centre, width = centre - 0.5, width - 1
    return np.asarray(np.clip((values - centre) / width + 0.5, 0, 1))
