"""Measures how far the septum pellucidum or the third ventricle lies from the skull's midline. Not validated."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from shared.bleed_wording import slice_name
from shared.records.head_ct import Anatomy, Caliper, MidlineShift, Volume

Patches = NDArray[np.float32]  # (slab, ALONG_MM, across)
Place = tuple[np.intp, ...]  # an index into them

STEP_MM = 0.5
SHIFTS_MM = np.arange(-44, 45) * STEP_MM
ALONG_MM = np.arange(-45.0, 17.0)  # from the cavity's centre toward the back
SEPTUM_UNTIL_MM = 3  # further back, the pineal gland in its cistern looks the same
SLIT_RANGE_MM = (-25, 8)  # between the fissure and that cistern
WALL_STEPS = (3, 4, 5, 6, 7, 9, 11, 14)  # from the septum, at which a ventricle is sought on both sides
SLIT_STEPS = (5, 8)  # from the third ventricle, at which brain is sought
MARGIN_STEPS = max(WALL_STEPS)
LANDMARK_LENGTH_MM = 15  # over which a landmark is averaged
VENTRICLE_LEVEL_SHARE = 0.85  # the ventricles lie in the slabs with this share of the widest section
FLUID_HU = (2, 24)  # below the brain's density: from where a pixel counts as fluid, and where fully
SLIT_WEIGHT, SLIT_SLABS = 0.5, 3
NEARNESS = 1 - 0.4 * (SHIFTS_MM / SHIFTS_MM[-1]) ** 2  # sulci and oedema lie further out
LEAST_SEPTUM_HU, LEAST_SLIT_HU = 3.0, 4.0  # or the noise, if more; slabs above the ventricles seldom reach them
CLEAR_WALL_HU = 4.5
# In a normal head the septum may bow this far toward the smaller ventricle, while the third ventricle stays this near.
BOWED_SEPTUM_MM, IN_PLACE_MM = 4.5, 2.0
THIRD_VENTRICLE_BELOW_MM = (11.0, 24.5)  # below the septum
PAIR_FROM_MM = 2.5  # from the midline: two slits further out, one on each side, are the lateral ventricles
DRAWN_MM = 85


@dataclass(frozen=True)
class Landmark:
    """A midline structure of the brain, and where it was found."""

    name: str
    slab: int
    leftward_mm: float
    backward_mm: float  # from the slab's centre


def ventricle_slabs(anatomy: Anatomy) -> NDArray[np.intp]:
    """Returns the slabs of the head's widest part; none unless the scan runs past it at both ends."""
    area = np.array(anatomy.cavity_cm2)
    slabs = np.flatnonzero(area > VENTRICLE_LEVEL_SHARE * area.max())
    return slabs if len(slabs) >= 3 and slabs[0] > 0 and slabs[-1] < len(area) - 1 else slabs[:0]


def find_landmark(volume: Volume, anatomy: Anatomy, slabs: NDArray[np.intp]) -> Landmark | None:
    """Returns the septum if it is clear, else the slit of the ventricles, else None.

    Pressure closes the ventricle on its side and leaves a wall only at the roof, which moves least. So beside a faint
    septum, or without one, the slit counts if it has moved further. Pressure moves the third ventricle too: where that
    is in place and both lateral ventricles are open, a slightly bowed septum is no shift.
    """
    fluid = _fluid(volume, anatomy, slabs)
    middle, _ = _beside(fluid, 0)
    walls = _averaged([np.minimum(*_beside(fluid, steps)) - middle for steps in WALL_STEPS])
    slits = _averaged([middle - np.maximum(*_beside(fluid, steps)) for steps in SLIT_STEPS])
    fissure = ndimage.maximum_filter1d(slits[:, LANDMARK_LENGTH_MM // 2, None], 7)
    walls[:, ALONG_MM > SEPTUM_UNTIL_MM] = 0
    slits[:, np.clip(ALONG_MM, *SLIT_RANGE_MM) != ALONG_MM] = 0
    places = {}
    if septum := _septum(walls, slits, max(LEAST_SEPTUM_HU, anatomy.noise_hu)):
        places["septum"] = septum
    if septum and walls[septum] >= CLEAR_WALL_HU and IN_PLACE_MM < abs(SHIFTS_MM[septum[2]]) <= BOWED_SEPTUM_MM:
        heights_mm = np.cumsum(volume.thickness_mm)[slabs]
        third = _third_ventricle(slits, heights_mm[septum[0]] - heights_mm, max(LEAST_SLIT_HU, anatomy.noise_hu))
        if third and abs(SHIFTS_MM[third[2]]) <= IN_PLACE_MM:
            places = {"third ventricle": third}
    if not septum or walls[septum] < CLEAR_WALL_HU:
        # Higher up, a slit may be one lateral ventricle of a narrow pair.
        below = _unpaired(slits - fissure)[: max(septum[0] - SLIT_SLABS + 1, 0) if septum else None]
        if slit := _slit(below, max(LEAST_SLIT_HU, anatomy.noise_hu)):
            places["slit of the ventricles"] = slit
    found = [
        Landmark(name, int(slabs[level]), float(SHIFTS_MM[across]), float(ALONG_MM[along]))
        for name, (level, along, across) in places.items()
    ]
    return max(found, key=lambda landmark: abs(landmark.leftward_mm), default=None)


def _septum(walls: Patches, slits: Patches, least_hu: float) -> Place | None:
    """Returns the place of a wall with fluid on both sides, preferring one above the third ventricle's slit."""
    slit = ndimage.maximum_filter1d(slits.max(1), 3)
    slit_below = np.array([slit[max(at - SLIT_SLABS, 0) : at].max(0, initial=0) for at in range(len(slit))])
    wall = ndimage.correlate1d(walls.max(1), [0.5, 1, 0.5], 0, mode="constant")
    support = (wall + np.minimum(SLIT_WEIGHT * slit_below, wall)) * NEARNESS
    level, across = np.unravel_index(support.argmax(), support.shape)
    return _best_near(walls, slice(max(level - 1, 0), level + 2), across) if support.max() >= least_hu else None


def _slit(slits: Patches, least_hu: float) -> Place | None:
    """Returns the place of a slit that lies in the same place in two slabs running, as a sulcus seldom does."""
    slit = ndimage.maximum_filter1d(slits.max(1), 3)
    support = np.minimum(slit[1:], slit[:-1]) * NEARNESS
    if support.max(initial=0) < least_hu:
        return None
    level, across = np.unravel_index(support.argmax(), support.shape)
    return _best_near(slits, slice(level, level + 2), across)


def _third_ventricle(slits: Patches, below_septum_mm: NDArray[np.float64], least_hu: float) -> Place | None:
    """Returns the place of the clearest slit at the level of the third ventricle."""
    nearest_mm, furthest_mm = THIRD_VENTRICLE_BELOW_MM
    at_level = (below_septum_mm >= nearest_mm) & (below_septum_mm <= furthest_mm)
    return _slit(slits * at_level[:, None, None], least_hu)


def _unpaired(slits: Patches) -> Patches:
    """Returns the slits less their mirror images, so that one of a pair of narrow ventricles is no shifted midline."""
    mirrored = ndimage.maximum_filter1d(slits[..., ::-1], 3).clip(0)
    return np.asarray(slits - mirrored * (np.abs(SHIFTS_MM) >= PAIR_FROM_MM), np.float32)


def _best_near(response: Patches, levels: slice, across: np.intp) -> Place:
    near = np.zeros(response.shape, bool)
    near[levels, :, max(across - 3, 0) : across + 4] = True
    return np.unravel_index((response * near).argmax(), response.shape)


def measure_shift(volume: Volume, anatomy: Anatomy) -> tuple[MidlineShift | None, str, list[Caliper]]:
    """Returns the shift, a note that gives it or says why there is none, and the lines to draw."""
    if not len(slabs := ventricle_slabs(anatomy)):
        return None, "Midline shift was not measured: the scan does not span the ventricles.", []
    if not (landmark := find_landmark(volume, anatomy, slabs)):
        return None, "Midline shift was not measured: the ventricles are not seen clearly, and may be compressed.", []
    slab, shift_mm = landmark.slab, landmark.leftward_mm
    shift = MidlineShift(value=abs(shift_mm), toward=None, key_slice=volume.slice_of_slab(slab))
    if shift_mm and volume.sides_known:
        shift = shift.replace(toward="left" if shift_mm > 0 else "right")
    toward = f" toward the patient's {shift.toward}" if shift.toward else ""
    where = f"at the {landmark.name} on {slice_name(shift.key_slice, volume.image_numbers)}"
    words = f"Midline shift {shift.value:.1f} mm{toward}, {where}. This measurement is not validated."
    midline = _points_px(volume, anatomy, slab, 0, [-DRAWN_MM, DRAWN_MM]).T.tolist()
    to_landmark = _points_px(volume, anatomy, slab, [0, shift_mm], landmark.backward_mm).T.tolist()
    rulers = [
        Caliper(kind="midline", slab=slab, ends_px=midline),
        Caliper(kind="shift", slab=slab, ends_px=to_landmark, text=f"Shift {shift.value:.1f} mm"),
    ]
    return shift, words, rulers


def _points_px(
    volume: Volume, anatomy: Anatomy, slab: int, leftward_mm: ArrayLike, backward_mm: ArrayLike
) -> NDArray[np.float64]:
    """Returns the rows and columns of points given from the slab's centre, in the head's own directions."""
    (sin, cos), (row, column) = anatomy.leftward, anatomy.midline_px[slab]
    left, back = np.asarray(leftward_mm), np.asarray(backward_mm)
    down_mm, across_mm = sin * left + cos * back, cos * left - sin * back
    return np.array([row + down_mm / volume.spacing_mm[0], column + across_mm / volume.spacing_mm[1]])


def _fluid(volume: Volume, anatomy: Anatomy, slabs: NDArray[np.intp]) -> Patches:
    """Returns the middle of each slab, turned straight, as how many HU darker than the brain it is."""
    across_mm = SHIFTS_MM[0] + STEP_MM * np.arange(-MARGIN_STEPS, len(SHIFTS_MM) + MARGIN_STEPS)
    points = {slab: _points_px(volume, anatomy, slab, across_mm, ALONG_MM[:, None]) for slab in slabs}
    hu = [ndimage.map_coordinates(volume.hu[slab], at, np.float32, order=1) for slab, at in points.items()]
    smooth = ndimage.gaussian_filter(np.clip(hu, -5, 70), (0, 1.2, 1.0))
    return np.asarray(np.clip(np.median(smooth[:, ::3, ::3]) - smooth, *FLUID_HU))


def _beside(fluid: Patches, steps: int) -> tuple[Patches, Patches]:
    """Returns what lies so many steps to the right and to the left of each shift."""
    return fluid[..., MARGIN_STEPS - steps :][..., : len(SHIFTS_MM)], fluid[..., MARGIN_STEPS + steps :][
        ..., : len(SHIFTS_MM)
    ]


def _averaged(contrasts: list[Patches]) -> Patches:
    along = ndimage.uniform_filter1d(np.maximum(contrasts, 0).mean(0), LANDMARK_LENGTH_MM, 1, mode="constant")
    return np.asarray(ndimage.gaussian_filter1d(along, 1.5))
