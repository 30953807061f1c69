"""Checks whether a scan shows the whole head well enough for "nothing detected" to mean something."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from shared.bleed_wording import slice_name
from shared.imaging.sections import BONE_MIN_HU, spread
from shared.records.head_ct import Anatomy, Volume
from shared.records.report import Reason

# Real scans often stop a few slices short. Of 98 routine ones, one began at 32% of the cavity's widest section, and one
# ended at 33%. In a dome, 36% lies about 13 mm below the top.
END_SHARE, VERTEX_CM2 = 0.36, 40
TISSUE_HU, VERTEX_SHARE_OF_HEAD = -200, 0.65  # of the head's section where the cavity is widest
FASTEST_CLOSING_CM2_PER_MM = 13
CEREBELLUM_SHARE = 0.15  # a section this large lies above the floor of the posterior fossa
NECK_SHARE = 0.5  # below the skull base, the floor of the mouth lies inside bone too, and reached 27%
SHORTEST_CAVITY_MM = 75
SMALLEST_WIDEST_CM2 = 50
CAVITY_CM2 = 3  # less is a speck
CUT_MM = 35  # of brain along the field's edge, from which a slab counts as cut
CUT_SLABS, CUT_SHARE = 3, 0.7  # so many must be cut, of those with this share of the widest section
PADDING_HU, AIR_MAX_HU, FAT_MAX_HU = -1024, -900, -30
BONE_KERNEL_NOISE_HU = 16
METAL_MIN_HU, METAL_MM2 = 3000, 10


def missing_parts(volume: Volume, anatomy: Anatomy) -> list[Reason]:
    """Returns a reason for each way in which the scan falls short of the whole head; none if it is whole."""
    if len(volume.slab_of_slice) == 1:
        return [Reason(code="single_slice", message="Only one slice was received.")]
    area = np.array(anatomy.cavity_cm2)
    doubts = [*volume.gaps]
    if lacking := _part_not_shown(volume, area):
        doubts.append(Reason(code="partial_head", message=lacking))
    return doubts


def _unpadded(volume: Volume) -> slice:
    """Returns the slabs without the padding at either end, which would pass for the air above the head."""
    slabs = np.delete(volume.slab_of_slice, volume.blank_slices)
    return slice(slabs[0], slabs[-1] + 1) if len(slabs) else slice(None)


def _base_cm2(shown_cm2: NDArray[np.float64]) -> float:
    """Returns the narrowest section below the widest, unless that can only be one whose cavity was not found."""
    starts_in_brain = shown_cm2[0] > NECK_SHARE * shown_cm2.max()
    return float(shown_cm2[0] if starts_in_brain else shown_cm2[: shown_cm2.argmax() + 1].min())


def _part_not_shown(volume: Volume, area_cm2: NDArray[np.float64]) -> str | None:
    shown = area_cm2[_unpadded(volume)]
    lacking = []
    if _base_cm2(shown) > END_SHARE * shown.max():
        lacking.append("the skull base")
    if not _reaches_vertex(volume, shown):
        lacking.append("the vertex")
    length_mm = np.sum(volume.thickness_mm, where=area_cm2 > CAVITY_CM2)
    if shown.max() < SMALLEST_WIDEST_CM2 or (not lacking and length_mm < SHORTEST_CAVITY_MM):
        return "The scan shows too little of the cranial cavity."
    if lacking:
        parts = " or ".join(lacking)
        return f"The scan does not reach {parts}."
    if (lost := _where_cavity_is_lost(volume, area_cm2)) is not None:
        return f"The cranial cavity breaks off at {slice_name(volume.slice_of_slab(lost), volume.image_numbers)}."
    wide = volume.hu[area_cm2 > CUT_SHARE * area_cm2.max()]
    if sum(_is_cut(hu, volume.spacing_mm) for hu in wide) >= CUT_SLABS:
        return "Part of the brain lies outside the field of view."
    return None


def _reaches_vertex(volume: Volume, shown_cm2: NDArray[np.float64]) -> bool:
    if shown_cm2[-1] <= CAVITY_CM2:  # a top slice in which the cavity was merely not found is still wide
        top, widest = volume.hu[_unpadded(volume)][[-1, int(shown_cm2.argmax())], ::4, ::4] > TISSUE_HU
        return bool(top.sum() < VERTEX_SHARE_OF_HEAD * widest.sum())
    near_vertex_cm2 = max(VERTEX_CM2, END_SHARE * shown_cm2.max())
    return bool(len(shown_cm2) > 1 and shown_cm2[-1] < min(near_vertex_cm2, shown_cm2[-2]))


def _where_cavity_is_lost(volume: Volume, area_cm2: NDArray[np.float64]) -> int | None:
    """Returns the first slab whose cavity differs far from the one below it. A skull opens and closes slowly."""
    closing_cm2 = FASTEST_CLOSING_CM2_PER_MM * np.maximum(volume.thickness_mm[1:], 5)
    smaller_cm2, larger_cm2 = np.sort([area_cm2[:-1], area_cm2[1:]], 0)
    lost = (smaller_cm2 < larger_cm2 / 2) & (larger_cm2 - smaller_cm2 > closing_cm2)
    return int(lost.argmax()) + 1 if lost.any() else None


def _is_cut(hu: NDArray[np.int16], spacing_mm: tuple[float, float]) -> bool:
    """Returns whether the edge of the scanned field, straight or round, runs through bone, brain and bone."""
    rows, columns = (np.flatnonzero((hu > AIR_MAX_HU).any(axis)) for axis in (1, 0))
    hu = np.pad(hu[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1, constant_values=PADDING_HU)
    edge = spread(hu <= PADDING_HU, 1)
    bone = edge & (hu > BONE_MIN_HU)
    if not bone.any() or np.count_nonzero(edge & (hu > FAT_MAX_HU)) * np.mean(spacing_mm) <= CUT_MM:
        return False
    touching = np.ones((3, 3))
    bones, _ = ndimage.label(bone, touching)
    stretches, _ = ndimage.label(edge & (hu > FAT_MAX_HU) & ~bone, touching)
    for number in np.flatnonzero(np.bincount(stretches[stretches > 0]) * np.mean(spacing_mm) > CUT_MM):
        bones_at_ends = np.unique(bones[spread(stretches == number, 2) & bone])
        if len(bones_at_ends) > 1:
            return True
    return False


def poor_quality(volume: Volume, anatomy: Anatomy) -> list[Reason]:
    """Returns a reason if the scan has a bone kernel, by its tags or by its noise."""
    if volume.bone_kernel:
        return [Reason(code="bone_kernel", message="Only a bone kernel was received; its noise can hide blood.")]
    if anatomy.noise_hu > BONE_KERNEL_NOISE_HU:
        message = f"The brain is as noisy as with a bone kernel ({anatomy.noise_hu:.0f} HU), which can hide blood."
        return [Reason(code="bone_kernel", message=message)]
    return []


def cautions(volume: Volume, anatomy: Anatomy, *, partial: bool) -> list[str]:
    """Returns the warnings on a scan's scope. `partial` says whether it has missing parts."""
    warnings = [*volume.warnings]
    if not partial:
        shown = np.array(anatomy.cavity_cm2)[_unpadded(volume)]
        if _base_cm2(shown) > CEREBELLUM_SHARE * shown.max():
            warnings.append("The scan leaves out the lowest part of the posterior fossa; it is counted as whole.")
        if shown[-1] > CAVITY_CM2:
            warnings.append("The scan stops just short of the vertex; it is counted as whole.")
    at_brain = [hu for hu, area in zip(volume.hu, anatomy.cavity_cm2, strict=True) if area > CAVITY_CM2]
    if any(np.count_nonzero(hu >= METAL_MIN_HU) * volume.pixel_mm2 > METAL_MM2 for hu in at_brain):
        warnings.append("There is metal at the level of the brain; its streaks can hide or mimic blood.")
    return warnings
