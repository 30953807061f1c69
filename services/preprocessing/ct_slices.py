"""A DICOM series as slices in HU, ordered from foot to head and decoded when asked for."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from scipy import ndimage

from shared.errors import DeclinedError, InputError
from shared.imaging.dicom import frame_value, read_dataset, stored_frames
from shared.imaging.geometry import SAME_POSITION_MM, Geometry, slice_normal
from shared.records.images import ImageHeader, Originals

AIR_HU = -1024
METAL_HU = 3071
LIKE_AIR_HU = -800  # anything less dense counts as air
SOME_AIR = 0.005  # the share of a slice's pixels that shows that it has air in it
COMPACT_BONE_HU = 1500
DENSEST_HU = 40_000  # extended scales end near 31,000


@dataclass(frozen=True)
class Slices:
    """A series' slices from foot to head: their geometry, and a function that decodes one."""

    geometry: Geometry
    shape: tuple[int, int]
    stated_thickness_mm: list[float | None]
    unplaced: list[str]  # images left out for want of a position, with that cause
    repeated: int  # images left out because another lies in the same place
    hu: Callable[[int], NDArray[np.float32]]  # a new array, in any thread; raises InputError naming the file
    warnings: list[str] = field(default_factory=list)
    sides_known: bool = True

    def reversed(self) -> "Slices":
        """Returns the same slices in the opposite order."""
        last = len(self.stated_thickness_mm) - 1
        return replace(
            self,
            geometry=self.geometry.replace(positions_mm=self.geometry.positions_mm[::-1]),
            stated_thickness_mm=self.stated_thickness_mm[::-1],
            hu=lambda index: self.hu(last - index),
        )


def dicom_slices(images: list[ImageHeader], originals: Originals) -> Slices:
    """Returns the slices of a DICOM series. Raises DeclinedError if it lacks its geometry."""
    first = images[0]
    if not (first.shape and first.orientation and first.spacing_mm and any(image.positions_mm for image in images)):
        raise DeclinedError(
            "no_geometry",
            f"{first.name}: the series lacks Image Position, Image Orientation or Pixel Spacing, "
            "without which side and size cannot be told.",
        )
    normal = slice_normal(first.orientation)
    frames = [
        (float(normal @ position), image, frame)
        for image in images
        for frame, position in enumerate(image.positions_mm)
    ]
    frames.sort(key=lambda entry: (entry[0], bool(entry[1].damage), entry[1].digest))
    kept = [entry for at, entry in enumerate(frames) if at == 0 or entry[0] - frames[at - 1][0] >= SAME_POSITION_MM]
    by_digest = {image.digest: image for image in images}
    rescaled = any(image.has_rescale for image in images)

    def parsed(digest: str) -> Dataset:
        return read_dataset(originals.read(by_digest[digest]))

    last_parsed = lru_cache(maxsize=1)(parsed)
    parsing = threading.Lock()

    def dataset(image: ImageHeader) -> Dataset:
        if image.frames == 1:
            return parsed(image.digest)
        with parsing:  # the threads share an enhanced image
            return last_parsed(image.digest)

    def hu(index: int) -> NDArray[np.float32]:
        _, image, frame = kept[index]
        try:
            if image.damage:
                raise InputError(image.damage)
            if rescaled and not image.has_rescale:
                raise InputError("it lacks the Rescale Intercept that other slices have")
            return _frame_hu(dataset(image), frame, rescaled)
        except InputError as error:
            raise InputError(f"{image.name}: {error}") from error

    positions = [image.positions_mm[frame] for _, image, frame in kept]
    geometry = Geometry(orientation=first.orientation, spacing_mm=first.spacing_mm, positions_mm=positions)
    unplaced = [f"{image.name}: it lacks Image Position" for image in images if not image.positions_mm]
    stated_thickness_mm = [image.thickness_mm for _, image, _ in kept]
    return Slices(geometry, first.shape, stated_thickness_mm, unplaced, repeated=len(frames) - len(kept), hu=hu)


def _frame_hu(dataset: Dataset, frame: int, rescaled: bool) -> NDArray[np.float32]:
    """Returns one frame in HU. Without rescale tags its values are taken as they are, for the caller to check."""
    stored = next(stored_frames(dataset, [frame]))
    if stored.ndim != 2:
        raise InputError("it is a colour image, not a CT slice")
    try:
        slope = float(frame_value(dataset, frame, "PixelValueTransformationSequence", "RescaleSlope") or 1)
        intercept = float(frame_value(dataset, frame, "PixelValueTransformationSequence", "RescaleIntercept") or 0)
    except (TypeError, ValueError):
        raise InputError("its Rescale Slope or Rescale Intercept is not a number") from None
    hu = rescaled_to_hu(stored, int(dataset.BitsStored), slope, intercept)
    # Padding below air is clamped with it. Any other is known by its tag, by its height, or by real air inside it.
    corner = stored[0, 0]
    tagged = rescaled and corner == dataset.get("PixelPaddingValue")
    if hu[0, 0] > AIR_HU + 100 and (tagged or hu[0, 0] > METAL_HU or np.mean(hu < LIKE_AIR_HU) > SOME_AIR):
        hu[padding_of(stored, corner)] = AIR_HU
    return clamped(hu)


def padding_of(stored: NDArray[Any], value: float) -> NDArray[np.bool_]:
    """Returns the pixels of a slice that have this value and are joined to a corner by it."""
    parts, _ = ndimage.label(stored == value)
    return np.asarray(np.isin(parts, parts[[0, 0, -1, -1], [0, -1, 0, -1]]) & (parts > 0))


def rescaled_to_hu(stored: NDArray[Any], bits: int, slope: float, intercept: float) -> NDArray[np.float32]:
    """Returns a slice's values in HU.

    Whole numbers are taken as signed or not as their values show, since files often declare the wrong one.
    """
    hu = _rescaled(stored, slope, intercept)
    if stored.dtype.kind not in "iu" or not 8 < bits <= 16:
        return hu
    is_possible = hu.min() > -DENSEST_HU and hu.max() < DENSEST_HU
    if is_possible and (_border(hu).min() < LIKE_AIR_HU or np.mean(hu < LIKE_AIR_HU) > SOME_AIR):
        if stored.dtype.kind == "i" and 0 < 2 ** (bits - 1) * slope + intercept < COMPACT_BONE_HU:
            hu[hu < AIR_HU - 500] += 2**bits * slope  # no scale ends so low, so dense bone has wrapped round
        return hu
    unused = 16 - bits
    other_type = np.int16 if stored.dtype.kind == "u" else np.uint16
    other = (stored.astype(np.uint16) << unused).view(other_type) >> unused
    other_hu = _rescaled(other, slope, intercept)
    body = other_hu[other_hu > LIKE_AIR_HU]
    lies_in_air = np.mean(_border(other_hu) < LIKE_AIR_HU) > 0.5
    is_tissue = not body.size or (np.median(body) < 500 and body.max() < DENSEST_HU)
    return other_hu if lies_in_air and is_tissue else hu


def _border(hu: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.concatenate([hu[0], hu[-1], hu[:, 0], hu[:, -1]])


def _rescaled(stored: NDArray[Any], slope: float, intercept: float) -> NDArray[np.float32]:
    hu = stored.astype(np.float32)
    hu *= np.float32(slope)
    hu += np.float32(intercept)
    return hu


def clamped(hu: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns `hu`, clamped in place between air and the top of int16. NaN, which resampling tools leave, is air."""
    return np.minimum(np.fmax(hu, AIR_HU, out=hu), np.iinfo(np.int16).max, out=hu)
