"""One frame of a CT image in Hounsfield units, whatever its padding and its declared sign."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from scipy import ndimage

from shared.errors import InputError
from shared.imaging.dicom import frame_value, stored_frames

AIR_HU = -1024
METAL_HU = 3071
LIKE_AIR_HU = -800  # anything less dense counts as air
SOME_AIR = 0.005  # the share of a slice's pixels that shows that it has air in it
COMPACT_BONE_HU = 1500
DENSEST_HU = 40_000  # extended scales end near 31,000


def frame_hu(dataset: Dataset, frame: int, rescaled: bool) -> NDArray[np.float32]:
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
