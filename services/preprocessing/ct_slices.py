"""DICOM or NIfTI to slices in HU, ordered from foot to head and decoded when asked for."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from scipy import ndimage

from shared.errors import DeclinedError, InputError
from shared.imaging.dicom import frame_value, read_dataset, stored_frames
from shared.imaging.geometry import SAME_POSITION_MM, Geometry, slice_normal
from shared.imaging.nifti import nifti_header, stored_voxels
from shared.records.images import ImageHeader, Originals

AIR_HU, METAL_HU = -1024, 3071
LIKE_AIR_HU, SOME_AIR = -800, 0.005
MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


@dataclass(frozen=True)
class Slices:
    geometry: Geometry
    shape: tuple[int, int]
    stated_thickness_mm: list[float | None]
    unplaced: list[str]  # images left out for want of a position, with that cause
    repeated: int  # images left out because another lies in the same place
    hu: Callable[[int], NDArray[np.float32]]  # a new array, in any thread; raises InputError naming the file


def dicom_slices(images: list[ImageHeader], originals: Originals) -> Slices:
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

    last_parsed, parsing = lru_cache(maxsize=1)(parsed), threading.Lock()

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
    return Slices(
        geometry, first.shape, [image.thickness_mm for _, image, _ in kept], unplaced, len(frames) - len(kept), hu
    )


def _frame_hu(dataset: Dataset, frame: int, rescaled: bool) -> NDArray[np.float32]:
    """Without rescale tags the values are taken as they are; the caller checks them against air."""
    stored = next(stored_frames(dataset, [frame]))
    if stored.ndim != 2:
        raise InputError("it is a colour image, not a CT slice")
    try:
        slope, intercept = (
            float(frame_value(dataset, frame, "PixelValueTransformationSequence", keyword) or default)
            for keyword, default in (("RescaleSlope", 1), ("RescaleIntercept", 0))
        )
    except (TypeError, ValueError):
        raise InputError("its Rescale Slope or Rescale Intercept is not a number") from None
    hu = _rescaled(stored, slope, intercept)
    # Padding below air is clamped with it. Any other is known by its tag, by its height, or by real air inside it.
    corner = stored[0, 0]
    tagged = rescaled and corner == dataset.get("PixelPaddingValue")
    if hu[0, 0] > AIR_HU + 100 and (tagged or hu[0, 0] > METAL_HU or np.mean(hu < LIKE_AIR_HU) > SOME_AIR):
        parts, _ = ndimage.label(stored == corner)
        hu[np.isin(parts, parts[[0, 0, -1, -1], [0, -1, 0, -1]]) & (parts > 0)] = AIR_HU
    return _clamped(hu)


def _rescaled(stored: NDArray[Any], slope: float, intercept: float) -> NDArray[np.float32]:
    hu = stored.astype(np.float32)
    hu *= np.float32(slope)
    hu += np.float32(intercept)
    return hu


def _clamped(hu: NDArray[np.float32]) -> NDArray[np.float32]:
    """NaN, which resampling tools leave outside the scan, becomes air too."""
    return np.minimum(np.fmax(hu, AIR_HU, out=hu), np.iinfo(np.int16).max, out=hu)


def nifti_slices(image: ImageHeader, originals: Originals) -> Slices:
    nifti = nifti_header(originals.read(image))  # intake has checked the voxels
    header, shape = nifti.header, (*nifti.shape, 1, 1)
    if np.prod(shape[3:]) > 1 or nifti.get_data_dtype().kind not in "iuf":
        raise DeclinedError("not_a_volume", f"{image.name}: it is not a single volume of grey values.")
    affine = np.diag([-1.0, -1.0, 1.0]) @ nifti.affine[:3] * MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
    if not (header["sform_code"] or header["qform_code"]) or not abs(np.linalg.det(affine[:, :3])) > 0:
        raise DeclinedError("no_geometry", f"{image.name}: it has no sform or qform, so left and right are unknown.")
    spacing = np.linalg.norm(affine[:, :3], axis=0)
    directions = affine[:, :3] / spacing
    through = int(np.abs(directions[2]).argmax())
    across, down = (axis for axis in range(3) if axis != through)
    order = range(shape[through])[:: 1 if directions[2, through] > 0 else -1]
    geometry = Geometry(
        orientation=[*directions[:, across], *directions[:, down]],
        spacing_mm=(spacing[down], spacing[across]),
        positions_mm=[tuple(affine[:, 3] + index * affine[:, through]) for index in order],
    )
    stored = stored_voxels(nifti).transpose(through, down, across)

    def hu(index: int) -> NDArray[np.float32]:
        return _clamped(_rescaled(stored[order[index]], nifti.dataobj.slope, nifti.dataobj.inter))

    return Slices(geometry, (shape[down], shape[across]), [spacing[through]] * len(order), [], 0, hu)
