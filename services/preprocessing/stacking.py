"""Slices to an upright volume of slabs, with a note of every hole and damaged slice."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from services.preprocessing.ct_slices import Slices
from services.preprocessing.neighbours import (
    Sample,
    find_copied_slices,
    find_foreign_slices,
    find_wiped_slices,
    find_zeroed_patches,
)
from services.preprocessing.outlines import OUTLINE_BLOCK_MM, Outlines, outlines_of
from services.preprocessing.slabs import SLAB_MM, find_holes, group_into_slabs, slice_thickness, why_sparse
from shared.bleed_wording import slice_name
from shared.blocks import map_blocks
from shared.errors import DeclinedError, InputError
from shared.imaging.ct_frames import AIR_HU, LIKE_AIR_HU
from shared.imaging.protocols import has_bone_kernel
from shared.imaging.sections import block_size_px
from shared.records.head_ct import Volume
from shared.records.images import ImageHeader
from shared.records.report import Reason

MAX_SLAB_VOXELS = 500 * 1024 * 1024
MAX_SLICE_PIXELS = 2048 * 2048
PIXEL_RANGE_MM = (0.1, 3.0)


@dataclass(frozen=True)
class _Decoded:
    hu: NDArray[np.int16]  # upright slabs; one without a readable slice is air
    samples: dict[int, Sample]  # of each slice that shows something
    failures: list[str]
    blank: dict[int, float]  # the one value of each slice that shows nothing


def stack_slices(slices: Slices, images: list[ImageHeader], threads: int | None) -> tuple[Volume, Outlines]:
    """Returns the decoded slices as a volume, with its outlines. `images` are the files that they come from."""
    first = images[0]
    heights = slices.geometry.heights_mm
    holes = find_holes(heights, slices.stated_thickness_mm)
    thickness = slice_thickness(heights, holes, slices.stated_thickness_mm[0] or SLAB_MM)
    slab_of_slice = group_into_slabs(thickness, holes)
    _check_size(slices, slab_of_slice[-1] + 1, first.name)
    decoded = _decode(slices, slab_of_slice, thickness, threads, left_out=[])
    if len(decoded.failures) == len(heights):
        more = f"; and {len(heights) - 1} more" if len(heights) > 1 else ""
        raise DeclinedError("unreadable", decoded.failures[0] + more)

    outlines = outlines_of(decoded.hu, slices.geometry.upright_spacing_mm)
    wiped = find_wiped_slices(decoded.samples, slab_of_slice, outlines)
    wiped += find_zeroed_patches(decoded.samples, slab_of_slice, outlines)
    if foreign := find_foreign_slices(decoded.samples, slab_of_slice, outlines):  # they could pass for blood
        decoded = _decode(slices, slab_of_slice, thickness, threads, left_out=foreign)
        outlines = outlines_of(decoded.hu, slices.geometry.upright_spacing_mm)

    gaps = [
        _unreadable(decoded.failures + slices.unplaced, len(heights) + len(slices.unplaced)),
        _damaged(sorted({*wiped, *foreign}), slices.image_numbers),
        _missing(heights, holes, slices, images),
        _blanked(decoded, slab_of_slice, outlines, slices.image_numbers, may_be_padded=first.format == "nifti"),
        _copied(find_copied_slices(decoded.samples, thickness), slices.image_numbers),
        _repeated(slices.repeated),
    ]
    volume = Volume(
        hu=decoded.hu,
        thickness_mm=np.bincount(slab_of_slice, thickness).tolist(),
        slab_of_slice=slab_of_slice,
        geometry=slices.geometry,
        gaps=[gap for gap in gaps if gap],
        blank_slices=sorted(decoded.blank),
        bone_kernel=bool(has_bone_kernel(first)),
        image_numbers=slices.image_numbers,
        sides_known=slices.sides_known,
        warnings=slices.warnings,
    )
    return volume, outlines


def _check_size(slices: Slices, slabs: int, name: str) -> None:
    if (pixels := slices.shape[0] * slices.shape[1]) > MAX_SLICE_PIXELS:
        raise DeclinedError("too_large", f"{name}: its slices have more than {MAX_SLICE_PIXELS:,} pixels.")
    low, high = PIXEL_RANGE_MM
    if not all(low <= step <= high for step in slices.geometry.spacing_mm):
        raise DeclinedError("no_geometry", f"{name}: its pixel spacing is outside {low} to {high} mm.")
    if slabs * pixels > MAX_SLAB_VOXELS:
        raise DeclinedError("too_large", f"In 5 mm slabs the scan has more than {MAX_SLAB_VOXELS:,} voxels.")


def _decode(
    slices: Slices,
    slab_of_slice: list[int],
    thickness_mm: NDArray[np.float64],
    threads: int | None,
    left_out: list[int],
) -> _Decoded:
    upright = slices.geometry.upright
    hu = np.empty((slab_of_slice[-1] + 1, *upright(np.empty(slices.shape, bool)).shape), np.int16)
    rows, columns = block_size_px(hu.shape[1:], slices.geometry.upright_spacing_mm, OUTLINE_BLOCK_MM)
    centres = np.s_[
        rows // 2 : hu.shape[1] // rows * rows : rows, columns // 2 : hu.shape[2] // columns * columns : columns
    ]
    samples: dict[int, Sample] = {}
    failures: dict[int, str] = {}
    blank: dict[int, float] = {}

    def fill(slab: int, next_slab: int) -> None:
        total = np.zeros(slices.shape, np.float32)
        total_mm = np.zeros((slices.shape[0], 1), np.float32)
        for index in range(bisect_left(slab_of_slice, slab), bisect_left(slab_of_slice, next_slab)):
            try:
                values = slices.hu(index)
            except InputError as error:
                failures[index] = str(error)
                continue
            lowest, highest = values.min(1, keepdims=True), values.max(1, keepdims=True)
            if lowest.min() == highest.max():
                blank[index] = float(lowest.min())
            elif index not in left_out:
                flat = lowest == highest  # such a row is padding or lost, and no part of the slab's mean
                near_flat = np.broadcast_to(ndimage.maximum_filter1d(flat, max(rows, columns), 0), slices.shape)
                samples[index] = Sample(upright(values)[centres].copy(), upright(near_flat)[centres])
                weight_mm = np.float32(thickness_mm[index]) * ~flat
                total += np.multiply(values, weight_mm, out=values)
                total_mm += weight_mm
        np.divide(total, np.where(total_mm > 0, total_mm, np.float32(1)), out=total)
        total[total_mm[:, 0] == 0] = AIR_HU
        hu[slab] = upright(np.rint(total, out=total))

    map_blocks(fill, len(hu), 1, threads)
    return _Decoded(hu, samples, [failures[index] for index in sorted(failures)], blank)


def _unreadable(failures: list[str], received: int) -> Reason | None:
    if not failures:
        return None
    message = f"{len(failures)} of {received} slices could not be read: {'; '.join(failures[:3])}."
    return Reason(code="unreadable_slices", message=message)


def _damaged(damaged: list[int], image_numbers: list[int]) -> Reason | None:
    if not damaged:
        return None
    first = slice_name(damaged[0], image_numbers).capitalize()
    which = f"{first} and {len(damaged) - 1} more are" if damaged[1:] else f"{first} is"
    message = f"{which} damaged: the pixels are partly zeros, or do not match the neighbouring slices."
    return Reason(code="unreadable_slices", message=message)


def _missing(
    heights_mm: NDArray[np.float64], holes: NDArray[np.bool_], slices: Slices, images: list[ImageHeader]
) -> Reason | None:
    if holes.any():
        at = int(holes.argmax())
        below, above = (slice_name(index, slices.image_numbers) for index in (at, at + 1))
        cause = f"{heights_mm[at + 1] - heights_mm[at]:.1f} mm lie between {below} and {above}"
    elif sparse := why_sparse(heights_mm, slices.stated_thickness_mm, [image.instance_number for image in images]):
        cause = sparse
    else:
        return None
    return Reason(code="missing_slices", message=f"Slices are missing: {cause}.")


def _blanked(
    decoded: _Decoded, slab_of_slice: list[int], outlines: Outlines, image_numbers: list[int], *, may_be_padded: bool
) -> Reason | None:
    """Returns the gap that blank slices leave within the head or next to its brain, or None.

    Tools pad a NIfTI volume with air, which is no loss.
    """
    shown = [slab_of_slice[index] for index in decoded.samples]
    if not shown:
        return None
    brain = np.flatnonzero(outlines.brain.any((1, 2)))
    lost = []
    for index, value in sorted(decoded.blank.items()):
        is_within = min(decoded.samples) < index < max(decoded.samples)
        is_beside_brain = bool(np.any(np.abs(brain - slab_of_slice[index]) <= 1))
        in_body = outlines.body[slab_of_slice[index] :].any() and outlines.body[: slab_of_slice[index] + 1].any()
        if (is_within and in_body) or (is_beside_brain and not (may_be_padded and value < LIKE_AIR_HU)):
            lost.append(index)
    if not lost:
        return None
    message = f"Slices within the head are blank, from {slice_name(lost[0], image_numbers)} upward."
    return Reason(code="missing_slices", message=message)


def _copied(copies: list[int], image_numbers: list[int]) -> Reason | None:
    if not copies:
        return None
    first = slice_name(copies[0], image_numbers)
    message = f"Slices are missing: from {first} upward, some only repeat the pixels of the one below."
    return Reason(code="missing_slices", message=message)


def _repeated(images: int) -> Reason | None:
    if images <= 1:  # two ranges of one scan may meet in a slice
        return None
    message = f"{images} images lie in the same place as others of the series, and were not read."
    return Reason(code="repeated_slices", message=message)
