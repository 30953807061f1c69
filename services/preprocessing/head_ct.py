"""The chosen series to an upright volume in HU, or the reason why it is not read."""

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from services.preprocessing.body_part import why_not_a_head
from services.preprocessing.ct_slices import AIR_HU, LIKE_AIR_HU, SOME_AIR, Slices, dicom_slices, nifti_slices
from services.preprocessing.slabs import SLAB_MM, find_holes, group_into_slabs, is_sparse, slice_thickness
from shared.blocks import map_blocks
from shared.errors import DeclinedError, InputError, OtherExamError
from shared.imaging.protocols import has_bone_kernel, has_contrast, shows_head
from shared.imaging.sections import BONE_HU
from shared.intake.files import explain
from shared.models.folder import Models
from shared.records.head_ct import Volume
from shared.records.images import ImageHeader, Originals, Selection
from shared.records.report import Reason

MAX_SLAB_VOXELS = 500 * 1024 * 1024
MAX_SLICE_PIXELS = 2048 * 2048
PIXEL_RANGE_MM = (0.1, 3.0)
ON_EVERY_CORE = Models()


def run(selection: Selection, originals: Originals, models: Models = ON_EVERY_CORE) -> Volume:
    first = selection.images[0]
    try:
        slices = (
            nifti_slices(first, originals) if first.format == "nifti" else dicom_slices(selection.images, originals)
        )
        volume = _assemble(slices, first, models.threads)
        _check_hu(volume, first)
    except DeclinedError as error:
        if shows_head(first) is False:  # it cannot be read, but nobody is waiting for it either
            raise OtherExamError(error.code, str(error)) from error
        raise
    if cause := why_not_a_head(volume.hu, volume.spacing_mm, sum(volume.thickness_mm), shows_head(first)):
        raise OtherExamError("other_body_part", f"This CT is not of the head: {cause}.")
    if has_contrast(first):
        raise DeclinedError("contrast", "The head CT has only contrast series, in which enhancement looks like blood.")
    if selection.lost_slices:
        message = f"Files that may be slices of this scan could not be read: {explain(selection.lost_slices)}."
        return volume.replace(gaps=[*volume.gaps, Reason(code="unreadable_slices", message=message)])
    return volume


def _assemble(slices: Slices, first: ImageHeader, threads: int | None) -> Volume:
    geometry, heights = slices.geometry, slices.geometry.heights_mm
    if (pixels := slices.shape[0] * slices.shape[1]) > MAX_SLICE_PIXELS:
        raise DeclinedError("too_large", f"{first.name}: its slices have more than {MAX_SLICE_PIXELS:,} pixels.")
    if not all(PIXEL_RANGE_MM[0] <= step <= PIXEL_RANGE_MM[1] for step in geometry.spacing_mm):
        low, high = PIXEL_RANGE_MM
        raise DeclinedError("no_geometry", f"{first.name}: its pixel spacing is outside {low} to {high} mm.")
    holes = find_holes(heights, slices.stated_thickness_mm)
    thickness = slice_thickness(heights, holes, slices.stated_thickness_mm[0] or SLAB_MM)
    slab_of_slice = group_into_slabs(thickness, holes)
    if (slab_of_slice[-1] + 1) * pixels > MAX_SLAB_VOXELS:
        raise DeclinedError("too_large", f"In 5 mm slabs the scan has more than {MAX_SLAB_VOXELS:,} voxels.")
    hu, failures, blank = _decode_slabs(slices, slab_of_slice, thickness, threads)
    if len(failures) == len(heights):
        raise DeclinedError("unreadable", failures[0] + (f"; and {len(failures) - 1} more" if failures[1:] else ""))

    gaps = []
    failures += slices.unplaced
    if failures:
        received = len(heights) + len(slices.unplaced)
        message = f"{len(failures)} of {received} slices could not be read: {'; '.join(failures[:3])}."
        gaps.append(Reason(code="unreadable_slices", message=message))
    if holes.any():
        at = int(holes.argmax())
        message = (
            f"Slices are missing: {heights[at + 1] - heights[at]:.1f} mm lie between slices {at + 1} and {at + 2}."
        )
        gaps.append(Reason(code="missing_slices", message=message))
    if slices.repeated > 1:
        message = f"{slices.repeated} images lie in the same place as others of the series, and were not read."
        gaps.append(Reason(code="repeated_slices", message=message))
    return Volume(
        hu=hu,
        thickness_mm=np.bincount(slab_of_slice, thickness).tolist(),
        slab_of_slice=slab_of_slice,
        geometry=geometry,
        gaps=gaps,
        blank_slices=blank,
        sparse=is_sparse(heights, slices.stated_thickness_mm),
        bone_kernel=bool(has_bone_kernel(first)),
    )


def _decode_slabs(
    slices: Slices, slab_of_slice: list[int], thickness_mm: NDArray[np.float64], threads: int | None
) -> tuple[NDArray[np.int16], list[str], list[int]]:
    """With the failures and the blank slices. A slab without a readable slice is left as air."""
    upright = slices.geometry.upright
    hu = np.empty((slab_of_slice[-1] + 1, *upright(np.empty(slices.shape, bool)).shape), np.int16)
    failures: dict[int, str] = {}
    blank = []

    def fill(slab: int, next_slab: int) -> None:
        total, total_mm = np.zeros(slices.shape, np.float32), np.float32(0)
        for index in range(bisect_left(slab_of_slice, slab), bisect_left(slab_of_slice, next_slab)):
            try:
                values = slices.hu(index)
            except InputError as error:
                failures[index] = str(error)
                continue
            if values.min() == values.max():
                blank.append(index)
            else:
                total += np.multiply(values, np.float32(thickness_mm[index]), out=values)
                total_mm += np.float32(thickness_mm[index])
        hu[slab] = upright(np.rint(np.divide(total, total_mm, out=total), out=total)) if total_mm else AIR_HU

    map_blocks(fill, len(hu), 1, threads)
    return hu, [failures[index] for index in sorted(failures)], sorted(blank)


def _check_hu(volume: Volume, first: ImageHeader) -> None:
    """Values are HU only if they show air near -1000 and, where there is a body, soft tissue near 0."""
    sample = volume.hu[:, ::4, ::4]
    air, body = np.mean(sample < LIKE_AIR_HU) > SOME_AIR, sample[sample > -500]
    if first.format == "dicom" and not first.has_rescale:  # then negative padding is no proof of air
        air &= np.mean((sample > AIR_HU) & (sample < -200)) > SOME_AIR / 10
    if air and len(sample) > 10 and body.size and np.mean(body == body.max()) > 0.02 and body.max() <= BONE_HU:
        raise DeclinedError("no_hu", f"{first.name}: its values are cut off at {body.max()} HU, so it shows no bone.")
    if air and (body.size < 0.1 * sample.size or np.mean((body > -150) & (body < 150)) > 0.03):
        return
    message = f"{first.name}: its values are not Hounsfield units, which put air near -1000 and soft tissue near 0."
    if first.format == "nifti":
        raise OtherExamError("no_hu", f"{message} It may be an MR image, or a windowed or skull-stripped CT.")
    raise DeclinedError("no_hu", f"{message} Check Rescale Slope and Rescale Intercept.")
