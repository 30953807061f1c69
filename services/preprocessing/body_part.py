"""Decides from the pixels whether a CT is of the head, since body-part tags are often absent or wrong."""

import numpy as np
from scipy import ndimage

from services.preprocessing.hounsfield import BRAIN_QUARTILE_HU, not_brain
from services.preprocessing.outlines import Outlines
from shared.errors import DeclinedError, OtherExamError
from shared.imaging.sections import largest_per_slice, opened
from shared.records.head_ct import Volume

SMALLEST_CRANIUM_CM2 = 25
SMALLEST_BRAIN_CM2 = 70
LARGEST_BRAIN_CM2 = 320  # a large adult's is about 220
LARGEST_HEAD_CM2 = 450  # a large adult's is about 300
LONGEST_WITHOUT_CRANIUM_MM = 70
SKULL_ABOVE_TISSUE_HU = 200
INSIDE_SKULL_SHARE = 0.55  # of the head's section
WALLED_IN_SHARE = 0.4  # of the head's section; less may be the spinal canal or the face
DENSEST_BRAIN_HU = 45  # muscle is denser
WIDEST_SLABS = 8  # that are searched for a skull of the wrong size
BRAIN_HEIGHT_TO_WIDTH = (0.3, 2.0)  # usually about 0.7
FLAT_HEAD_HEIGHT_TO_WIDTH = 0.5
# Shares of the widest section.
BRAIN_END_SHARE = 0.15  # sections between this and the wide part show that the brain narrows
BRAIN_HEIGHT_SHARE = 0.25  # larger sections count towards the brain's height
WIDE_PART_SHARE = 0.6
LUNG_AIR_SHARE = 0.25  # of the body's section
SMALLEST_LUNGS_CM2 = 30


def check_head(volume: Volume, outlines: Outlines, labelled_head: bool | None) -> None:
    """Raises OtherExamError for another part of the body, and DeclinedError for a head of wrong size or values.

    A few slices of the face or the vertex show no cranium either, and get the benefit of the doubt.
    """
    if _shows_cranium(outlines):
        if not volume.gaps:  # lost slices make a brain look flat too
            _check_proportions(outlines, volume.thickness_mm)
        return
    if labelled_head is not False:
        _check_for_skull_of_any_size(outlines)
    # With gaps the length says nothing, since the cranium may be in one of them.
    length_mm = 0 if volume.gaps else np.sum(volume.thickness_mm, where=outlines.body.any((1, 2)))
    if cause := _why_another_part(outlines, length_mm, labelled_head):
        raise OtherExamError("other_body_part", f"This CT is not of the head: {cause}.")


def _shows_cranium(outlines: Outlines) -> bool:
    sections = outlines.sections
    body_cm2, cranium_cm2 = outlines.body_cm2, outlines.brain_cm2
    head_sized = body_cm2 < LARGEST_HEAD_CM2
    if cranium_cm2.max() > LARGEST_BRAIN_CM2 and not head_sized[cranium_cm2.argmax()]:
        return False  # a head at too large a pixel spacing has slices near its vertex that would pass
    if np.any((cranium_cm2 > SMALLEST_CRANIUM_CM2) & (cranium_cm2 > WALLED_IN_SHARE * body_cm2) & head_sized):
        return True
    # After a craniectomy the wall is open, but only a brain is so large and so evenly less dense than muscle.
    like_brain = (sections.hu > 0) & (sections.hu < DENSEST_BRAIN_HU)
    brain_cm2 = sections.area_cm2(largest_per_slice(opened(like_brain, 3)))
    is_large = (brain_cm2 > SMALLEST_BRAIN_CM2) & (brain_cm2 > INSIDE_SKULL_SHARE * body_cm2)
    open_skull = is_large & sections.bone.any((1, 2))
    return bool(np.any(open_skull & head_sized))


def _check_proportions(outlines: Outlines, thickness_mm: list[float]) -> None:
    """Raises DeclinedError if the slice spacing is wrong: a whole brain is about as high as it is wide."""
    area_cm2 = outlines.brain_cm2
    height_mm = np.sum(thickness_mm, where=area_cm2 > BRAIN_HEIGHT_SHARE * area_cm2.max())
    width_mm = 20 * np.sqrt(area_cm2.max() / np.pi)  # the diameter of a circle of that area
    if area_cm2.max() < SMALLEST_BRAIN_CM2:
        return
    narrows_to_both_ends = all(
        np.any((part > BRAIN_END_SHARE * area_cm2.max()) & (part < WIDE_PART_SHARE * area_cm2.max()))
        for part in np.split(area_cm2, [area_cm2.argmax()])
    )
    # Bone walls in only a part of the brain after a craniectomy, so the head must be flat too.
    is_head_wide = outlines.body_cm2 > WIDE_PART_SHARE * outlines.body_cm2[area_cm2.argmax()]
    head_height_mm = np.sum(thickness_mm, where=is_head_wide)
    is_flat = height_mm < BRAIN_HEIGHT_TO_WIDTH[0] * width_mm and head_height_mm < FLAT_HEAD_HEIGHT_TO_WIDTH * width_mm
    too_flat = narrows_to_both_ends and is_flat
    wide_part_mm = np.sum(thickness_mm, where=area_cm2 > WIDE_PART_SHARE * area_cm2.max())
    too_tall = wide_part_mm > BRAIN_HEIGHT_TO_WIDTH[1] * width_mm
    if too_flat or too_tall:
        raise _wrong_size(f"its brain would be {width_mm / 10:.0f} cm wide and {height_mm / 10:.0f} cm high")


def _check_for_skull_of_any_size(outlines: Outlines) -> None:
    """Raises DeclinedError for a skull of an impossible size, or around tissue that does not measure like brain.

    Only in the head does a closed ring of bone lie just under the skin, with the same tissue throughout.
    """
    for slab in np.argsort(-outlines.body_cm2)[:WIDEST_SLABS]:
        body, hu = outlines.body[slab], outlines.sections.hu[slab]
        if not body.any():
            return
        bone = body & (hu > np.median(hu[body]) + SKULL_ABOVE_TISSUE_HU)
        inside = ndimage.binary_fill_holes(bone) & ~bone
        if inside.sum() > INSIDE_SKULL_SHARE * body.sum():
            body_cm2 = outlines.body_cm2[slab]
            if not SMALLEST_BRAIN_CM2 < body_cm2 < LARGEST_HEAD_CM2:
                raise _wrong_size(f"the head would be {2 * np.sqrt(body_cm2 / np.pi):.0f} cm wide")
            inside_hu = np.median(hu[inside])
            if not BRAIN_QUARTILE_HU[0] <= inside_hu <= BRAIN_QUARTILE_HU[1]:
                raise not_brain(f"measures {inside_hu:.0f} where a plain CT has 20 to 45 HU")
            return  # the skull base, which bone parts into small pieces of brain


def _wrong_size(cause: str) -> DeclinedError:
    return DeclinedError(
        "no_geometry",
        f"This CT shows a head, but its voxel size is wrong: {cause}. The pixel and slice spacing, or a NIfTI file's "
        "affine, may have been lost in a conversion.",
    )


def _why_another_part(outlines: Outlines, length_mm: float, labelled_head: bool | None) -> str | None:
    body, body_cm2 = outlines.body, outlines.body_cm2
    if body_cm2.max() > LARGEST_HEAD_CM2:
        return "the body is too wide for a head"
    enclosed_air_cm2 = body_cm2 - outlines.sections.area_cm2(outlines.sections.body)
    if np.any(enclosed_air_cm2 > np.maximum(LUNG_AIR_SHARE * body_cm2, SMALLEST_LUNGS_CM2)):
        return "it shows lungs"
    body_at_border = np.concatenate([body[:, [0, -1]].ravel(), body[:, :, [0, -1]].ravel()])
    if body_at_border.mean() > 0.5:
        return "it shows a small field inside the body"
    if labelled_head is False or (length_mm > LONGEST_WITHOUT_CRANIUM_MM and not labelled_head):
        return "no slice shows a skull around a brain"
    return None
