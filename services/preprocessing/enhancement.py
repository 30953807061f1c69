"""Whether a contrast agent was given, from the blood in the sagittal sinus and in the vessels of the head and neck.

Flowing blood measures 35 to 65 HU without an agent, and a clot at most about 90.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from services.preprocessing.outlines import Outlines
from shared.imaging.sections import spread
from shared.records.head_ct import Volume

# Just inside the skull everything reads denser than it is, so the sinus is also held against the cortex beside it.
PLAIN_SINUS_HU = 85
PLAIN_ABOVE_CORTEX_HU = (4, 25)  # with less of a difference, no sinus was seen
ENHANCED_SINUS_HU = 100
ENHANCED_ABOVE_CORTEX_HU = 40
SINUS_DEGREES = np.arange(-24, 25)  # from the back of the head; one degree is about 1.3 mm at the skull
SINUS_WIDTH_DEGREES = 3
SINUS_DEPTH_MM = (3.0, 12.0)
LINING_STEPS = 4  # the steps of a ray over which the lining of the skull is measured
FADES_AWAY = 1.7  # times the distance in which the bone would, if it went on falling as at the inner table
RAY_STEP_MM = 0.5
RAY_MM = np.arange(25, 125, RAY_STEP_MM)
FEWEST_SINUS_SLABS, MOST_SINUS_SLABS = 3, 8

VESSEL_PIXEL_MM = 1.0
VESSEL_EDGE_HU = 110
CORTICAL_BONE_HU = 650
LUMEN_HU = 130  # above the thyroid, which holds iodine of its own
LUMEN_MM2 = (12, 400)  # from a vertebral artery to a carotid with its jugular vein
EVEN_LUMEN = 0.65  # its median over its peak; calcium and bone are uneven
LONG_VESSEL_MM = 18
LONG_VESSELS_IN_ALL_MM = 40
ARTERIES_IN_A_SLAB = 3
ARTERIES_OVER_MM = 25  # the height of the slabs that show so many arteries


@dataclass(frozen=True)
class Enhancement:
    """Whether the pixels show a contrast agent, and the evidence in words."""

    present: bool | None  # None if the pixels leave it open
    evidence: str = ""


@dataclass(frozen=True)
class _Spot:
    """A dense patch in one slab that is no part of a bone."""

    slab: int
    centre_mm: NDArray[np.float64]
    area_mm2: float
    is_lumen: bool
    in_brain: bool


def find_enhancement(volume: Volume, outlines: Outlines, turn_degrees: float) -> Enhancement:
    """Returns whether the blood is enhanced. `turn_degrees` says where the back of the head is."""
    sinus_hu, cortex_hu = sagittal_sinus_hu(volume, outlines, turn_degrees)
    if sinus_hu >= ENHANCED_SINUS_HU and sinus_hu - cortex_hu >= ENHANCED_ABOVE_CORTEX_HU:
        return Enhancement(True, f"the sagittal sinus measures {sinus_hu:.0f} HU")
    # Dense spots leave holes in the brain's outline, which are closed. Its rim, where the dura calcifies, is left out.
    brains = ~spread(~spread(outlines.brain, 3), 4)
    spots = [spot for slab, brain in enumerate(brains) for spot in _dense_spots(volume, outlines, slab, brain)]
    least_hu, most_hu = PLAIN_ABOVE_CORTEX_HU
    sinus_is_plain = sinus_hu < PLAIN_SINUS_HU and least_hu <= sinus_hu - cortex_hu < most_hu
    # A neck has long, evenly dense things of its own: ossified ligaments and cartilage, marrow, tubes.
    if _long_vessels_mm(spots, volume.thickness_mm) >= LONG_VESSELS_IN_ALL_MM * (4 if sinus_is_plain else 1):
        return Enhancement(True, f"large vessels measure over {LUMEN_HU} HU")
    arteries_mm = _height_with_arteries_mm(spots, volume.thickness_mm)
    if arteries_mm >= ARTERIES_OVER_MM * (2 if sinus_is_plain else 1):  # some brains are full of calcium
        return Enhancement(True, f"the brain's arteries measure over {VESSEL_EDGE_HU} HU")
    if sinus_is_plain and arteries_mm < ARTERIES_OVER_MM:
        return Enhancement(False, f"the sagittal sinus measures {sinus_hu:.0f} HU")
    return Enhancement(None)


def sagittal_sinus_hu(volume: Volume, outlines: Outlines, turn_degrees: float) -> tuple[float, float]:
    """Returns the density of the sinus and of the cortex beside it, or NaN if the scan does not show the place.

    The slabs are those from the brain's widest section up, until the skull starts to slope through them.
    """
    area = outlines.brain_cm2
    slabs = np.flatnonzero((area > max(50, 0.7 * area.max())) & np.logical_or.accumulate(area > 0.97 * area.max()))
    if len(slabs) < FEWEST_SINUS_SLABS:
        return np.nan, np.nan
    angles = np.radians(turn_degrees + 180 + SINUS_DEGREES)
    rays_px = np.array([-np.cos(angles), np.sin(angles)]).T[:, None] * RAY_MM[:, None] / volume.spacing_mm
    densities = []
    for slab in slabs[:MOST_SINUS_SLABS]:
        centre_px = (np.argwhere(outlines.brain[slab]).mean(0) + 0.5) * outlines.sections.block_px
        rays = ndimage.map_coordinates(volume.hu[slab], np.moveaxis(centre_px + rays_px, -1, 0), np.float32, order=1)
        lining = _lining_hu(rays)
        densities.append((ndimage.minimum_filter1d(lining, SINUS_WIDTH_DEGREES).max(), np.median(lining)))
    sinus_hu, cortex_hu = np.median(densities, 0)
    return float(sinus_hu), float(cortex_hu)


def _lining_hu(rays: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns for each ray the density just inside the skull.

    In thick, sloping or resampled slices the bone fades over many millimetres and would pass for an enhanced sinus, so
    the slower it fades, the deeper this measures.
    """
    half_hu = np.median(rays.max(1)) / 2
    inner_table = (rays > half_hu).argmax(1)
    at_table = np.take_along_axis(rays, np.maximum(inner_table[:, None] - [0, 2], 0), 1)
    fall_hu_per_mm = np.maximum(at_table[:, 0] - at_table[:, 1], 1) / (2 * RAY_STEP_MM)
    depth_mm = np.clip(FADES_AWAY * half_hu / fall_hu_per_mm, *SINUS_DEPTH_MM)
    beneath = inner_table[:, None] - np.rint(depth_mm / RAY_STEP_MM).astype(int)[:, None] - np.arange(LINING_STEPS)
    return np.asarray(np.median(np.take_along_axis(rays, np.maximum(beneath, 0), 1), 1))


def _dense_spots(volume: Volume, outlines: Outlines, slab: int, brain: NDArray[np.bool_]) -> list[_Spot]:
    row_step, column_step = (max(1, round(VESSEL_PIXEL_MM / spacing)) for spacing in volume.spacing_mm)
    hu = np.ascontiguousarray(volume.hu[slab, ::row_step, ::column_step])
    pixel_mm = np.multiply(volume.spacing_mm, (row_step, column_step))
    is_dense = hu > VESSEL_EDGE_HU
    patches, count = ndimage.label(is_dense, np.ones((3, 3)))
    dense = np.flatnonzero(is_dense)
    numbers, values = patches.ravel()[dense], hu.ravel()[dense]
    sizes = np.bincount(numbers, minlength=count + 1)
    is_bone = np.bincount(numbers[values > CORTICAL_BONE_HU], minlength=count + 1) > 0
    areas_mm2 = sizes * pixel_mm.prod()
    is_spot = ~is_bone & (sizes > 1) & (areas_mm2 <= LUMEN_MM2[1])
    if not is_spot.any():
        return []
    kept = is_spot[numbers]
    numbers, values = numbers[kept], values[kept]
    points_mm = np.column_stack(np.divmod(dense[kept], hu.shape[1])) * pixel_mm
    body = outlines.body[slab]
    found = np.flatnonzero(is_spot)
    centres_mm = np.column_stack([np.bincount(numbers, axis)[found] / sizes[found] for axis in points_mm.T])
    blocks = np.minimum(centres_mm // outlines.sections.spacing_mm, np.subtract(body.shape, 1)).astype(int).tolist()
    spots = []
    for number, centre_mm, (row, column) in zip(found, centres_mm, blocks, strict=True):
        if body[row, column]:
            area_mm2 = float(areas_mm2[number])
            is_lumen = False
            if area_mm2 >= LUMEN_MM2[0]:
                is_lumen = _is_lumen(values[numbers == number], points_mm[numbers == number], pixel_mm)
            spots.append(_Spot(slab, centre_mm, area_mm2, is_lumen, bool(brain[row, column])))
    return spots


def _is_lumen(hu: NDArray[np.int16], points_mm: NDArray[np.float64], pixel_mm: NDArray[np.float64]) -> bool:
    """Returns whether a patch is evenly dense and compact, like a vessel. Cartilage and thin bone are flat."""
    middle_hu = np.sort(hu)[len(hu) // 2]
    disc_variance_mm2 = len(hu) * pixel_mm.prod() / (2 * np.pi)
    return bool(middle_hu >= max(LUMEN_HU, EVEN_LUMEN * hu.max()) and points_mm.var(0).sum() < 2 * disc_variance_mm2)


def _long_vessels_mm(spots: list[_Spot], thickness_mm: list[float]) -> float:
    """Returns the summed length of the vessels that run from slab to slab; 0 for one alone, which may be a drain."""
    vessels: list[list[_Spot]] = []
    for spot in (spot for spot in spots if spot.is_lumen):
        reach_mm = 3 + np.sqrt(spot.area_mm2 / np.pi)
        for vessel in vessels:
            if 0 < spot.slab - vessel[-1].slab <= 2 and np.hypot(*spot.centre_mm - vessel[-1].centre_mm) < reach_mm:
                vessel.append(spot)
                break
        else:
            vessels.append([spot])
    lengths_mm = [sum(thickness_mm[spot.slab] for spot in vessel) for vessel in vessels]
    long_mm = [length for length in lengths_mm if length >= LONG_VESSEL_MM]
    return sum(long_mm) if len(long_mm) > 1 else 0.0


def _height_with_arteries_mm(spots: list[_Spot], thickness_mm: list[float]) -> float:
    """Returns the height of the slabs with many dense spots in the brain. Calcium shows so in a few slabs only."""
    counts = np.bincount([spot.slab for spot in spots if spot.in_brain], minlength=len(thickness_mm))
    return float(np.sum(thickness_mm, where=counts >= ARTERIES_IN_A_SLAB))
