"""Air inside the skull, told from the sinuses and the mastoids by what surrounds it.

Intracranial air lies against brain or fluid with no bone between. A sinus has a wall of bone, and where a thick slice
blurs that wall away, the sinus still goes on into the slice below.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import find_contours

from services.classification.bleeds.coverage import METAL_MIN_HU
from shared.bleed_wording import air_in_words, slice_name
from shared.imaging.sections import spread
from shared.records.head_ct import AirOutline, Anatomy, CoarseMap, Diagnosis, IntracranialAir, Volume

POCKET_MAX_HU = -150  # fat is no less dense than about -130 HU
CORE_MAX_HU = -250  # which a pocket must reach somewhere, so that noise in fat does not pass for air
PURE_AIR_HU = -1000
FLUID_MIN_HU = -20
WALL_MIN_HU = 95  # denser than clot, and a thin wall that is blurred with the air beside it still reaches this
RING_MM = (3.0, 4.0)  # from the pocket: beyond its blurred edge, and beyond a sinus's wall
STEPS_TO_RING = 10
# The share of a pocket's ring that is brain. A bubble against the inner table has nearly a half.
BUBBLE_CONTACT = 0.43
CRESCENT_CONTACT = 0.33
SINUS_CONTACT = 0.25
CONTACT_ON_FIRST_SLAB = 0.6  # there is no slab below, to show whether it is the top of a sinus
OVER_SINUS_SHARE = 0.15
CRESCENT_MM2 = 40
COLLECTION_MM2 = 150
ABOVE_BASE_SHARE = 0.8  # of the widest section
BASE_SHARE = 0.5  # of the widest section; below that the cavity cannot be told from the pharynx
LEAST_WIDEST_CM2 = 60
METAL_REACH_MM = 30  # how far its dark streaks can pass for air
OUTLINE_MARGIN_MM = 1.5  # so that an outline does not hide a bubble
OUTLINE_STEP = 3  # every third point of a contour is kept
MOSTLY_SHARE = 0.9
MIDLINE_BAND_MM = 5.0

Box = tuple[slice, slice]
Mask = NDArray[np.bool_]
Spacing = tuple[float, float]  # between rows, between columns


@dataclass(frozen=True)
class Pocket:
    """Connected air on one slab."""

    slab: int
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    brain_contact: float


def with_intracranial_air(diagnosis: Diagnosis, volume: Volume, anatomy: Anatomy) -> Diagnosis:
    """Returns the diagnosis with any air among its other findings and in its summary. The outcome stays that of blood.

    Air is listed as not assessed if none was found, but the scan does not allow a full search.
    """
    verdict = diagnosis.verdict
    # A sharp kernel draws a dark rim beside bone, which passes for air.
    can_search = not volume.bone_kernel and max(anatomy.cavity_cm2) >= LEAST_WIDEST_CM2
    pockets = find_pockets(volume, anatomy.cavity) if can_search and anatomy.cavity else []
    if pockets:
        air = _finding(pockets, volume, anatomy, partial=verdict.partial)
        sentence = f"Intracranial air suspected: {air_in_words(air)}."
        summary = f"{verdict.summary} {sentence}" if verdict.findings else f"{sentence} {verdict.summary}"
        return diagnosis.replace(verdict=verdict.replace(summary=summary, other_findings=[air]))
    if can_search and anatomy.cavity and not verdict.partial:
        return diagnosis
    not_assessed = list(verdict.not_assessed)
    not_assessed.insert(-1, "intracranial air")  # the last entry stands for everything else
    return diagnosis.replace(verdict=verdict.replace(not_assessed=not_assessed))


def find_pockets(volume: Volume, cavity: CoarseMap) -> list[Pocket]:
    """Returns the pockets of intracranial air, from the foot to the head."""
    _, _, width, height = cavity.box
    hu = volume.hu[:, :height, :width]
    spacing_mm = volume.spacing_mm
    block_rows, block_columns = height // cavity.values.shape[1], width // cavity.values.shape[2]
    # The cavity holds soft tissue only, so it stops a little short of any air.
    brain_cells, near_cells = spread(cavity.values, 1), spread(cavity.values, 3)
    areas = cavity.values.sum((1, 2))
    first, first_above_base = (int(np.argmax(areas >= share * areas.max())) for share in (BASE_SHARE, ABOVE_BASE_SHARE))
    pockets = []
    sinus = None
    for slab in range(first, len(hu)):
        core = (hu[slab] < CORE_MAX_HU).reshape(-1, block_rows, width).any(1)
        if not (core & near_cells[slab].repeat(block_columns, 1)).any():
            sinus = None
            continue
        if sinus is None and slab:  # nothing in the slab below was taken for intracranial air
            sinus = hu[slab - 1] < POCKET_MAX_HU
        brain, near = (
            cells[slab].repeat(block_rows, 0).repeat(block_columns, 1) for cells in (brain_cells, near_cells)
        )
        found, sinus = _sort_air(hu[slab], spacing_mm, slab, brain, near, sinus, above_base=slab >= first_above_base)
        pockets += found
    return pockets


def _sort_air(
    hu: NDArray[np.int16],
    spacing_mm: Spacing,
    slab: int,
    brain: Mask,
    near: Mask,
    sinus_below: Mask | None,
    *,
    above_base: bool,
) -> tuple[list[Pocket], Mask]:
    """Returns a slab's intracranial pockets, and the mask of its air that is surely in a sinus or outside the head."""
    sinus = hu < POCKET_MAX_HU
    labels, _ = ndimage.label(sinus, np.ones((3, 3)))
    boxes = ndimage.find_objects(labels)
    around_head = labels[[0, 0, -1, -1], [0, -1, 0, -1]]
    pockets = []
    for label in np.setdiff1d(labels[near & sinus], around_head):
        box = _widened(boxes[label - 1], RING_MM[1], spacing_mm)
        pocket = labels[box] == label
        # At the skull base a large pocket is likelier a sinus than a small one, so its size earns it nothing there.
        area_mm2 = pocket.sum() * spacing_mm[0] * spacing_mm[1] if above_base else 0
        is_collection = area_mm2 >= COLLECTION_MM2  # which may lie over the frontal sinus
        if sinus_below is not None and not is_collection and sinus_below[box][pocket].mean() > OVER_SINUS_SHARE:
            continue
        contact = _brain_contact(pocket, hu[box], brain[box], spacing_mm)
        if contact >= SINUS_CONTACT:
            sinus[box][pocket] = False
        if (
            contact < _least_contact(area_mm2, has_slab_below=sinus_below is not None)
            or hu[box][pocket].min() >= CORE_MAX_HU
        ):
            continue
        if hu[_widened(boxes[label - 1], METAL_REACH_MM, spacing_mm)].max() < METAL_MIN_HU:
            rows, columns = np.nonzero(pocket)
            pockets.append(Pocket(slab, rows + box[0].start, columns + box[1].start, contact))
    return pockets, sinus


def _least_contact(area_mm2: float, *, has_slab_below: bool) -> float:
    """Returns the contact with the brain that makes a pocket intracranial. A larger one lies more on bone."""
    if area_mm2 >= COLLECTION_MM2:
        return SINUS_CONTACT
    if not has_slab_below:
        return CONTACT_ON_FIRST_SLAB
    return CRESCENT_CONTACT if area_mm2 >= CRESCENT_MM2 else BUBBLE_CONTACT


def _widened(box: Box, margin_mm: float, spacing_mm: Spacing) -> Box:
    margins_px = (int(margin_mm / step_mm) + 1 for step_mm in spacing_mm)
    rows, columns = (slice(max(at.start - px, 0), at.stop + px) for at, px in zip(box, margins_px, strict=True))
    return rows, columns


def _brain_contact(pocket: Mask, hu: NDArray[np.int16], brain: Mask, spacing_mm: Spacing) -> float:
    """Returns the share of a ring around the pocket that is brain or fluid, with no bone on the way to it."""
    distance_mm, nearest = ndimage.distance_transform_edt(~pocket, spacing_mm, return_indices=True)
    ring = (distance_mm > RING_MM[0]) & (distance_mm <= RING_MM[1])
    paths = np.rint(np.linspace(nearest[:, ring], np.nonzero(ring), STEPS_TO_RING)).astype(np.intp)
    has_no_wall = hu[paths[:, 0], paths[:, 1]].max(0) < WALL_MIN_HU
    in_contact = has_no_wall & brain[ring] & (hu[ring] > FLUID_MIN_HU)
    return float(in_contact.sum() / max(ring.sum(), 1))


def _finding(pockets: list[Pocket], volume: Volume, anatomy: Anatomy, *, partial: bool) -> IntracranialAir:
    slabs = np.concatenate([np.full(len(pocket.rows), pocket.slab) for pocket in pockets])
    rows = np.concatenate([pocket.rows for pocket in pockets])
    columns = np.concatenate([pocket.columns for pocket in pockets])
    hu = volume.hu[slabs, rows, columns]
    # A bubble fills only part of a slab's thickness, and its density says how much.
    air_share = np.minimum((anatomy.brain_hu - hu) / (anatomy.brain_hu - PURE_AIR_HU), 1)
    air_ml = air_share * np.take(volume.thickness_mm, slabs) * volume.pixel_mm2 / 1000
    offsets_mm = (np.column_stack([rows, columns]) - np.take(anatomy.midline_px, slabs, 0)) * volume.spacing_mm
    side = _side(offsets_mm @ anatomy.leftward, air_ml)
    key_slice = volume.slice_of_slab(int(np.bincount(slabs, air_ml).argmax()))
    outlines = []
    for slab in np.unique(slabs).tolist():
        outlines += _outlines(slab, rows[slabs == slab], columns[slabs == slab], volume)
    return IntracranialAir(
        label="intracranial_air",
        score=round(max(pocket.brain_contact for pocket in pockets), 2),
        side=side if side != "both" and (volume.sides_known or side == "midline") else None,
        is_bilateral=side == "both",
        explanation=(
            f"Gas, down to {hu.min()} HU, lies against the brain with no bone between; most is on "
            f"{slice_name(key_slice, volume.image_numbers)}. Fainter bubbles are not outlined. "
            "Unless there has been surgery, look for a fracture."
        ),
        volume_ml=round(float(air_ml.sum()), 3),
        volume_is_lower_bound=partial,
        key_slice=key_slice,
        outlines=outlines,
    )


def _side(left_mm: NDArray[np.float64], air_ml: NDArray[np.float64]) -> Literal["left", "right", "midline", "both"]:
    """Returns where nearly all of the air lies, given each pixel's distance to the left of the midline."""
    nearly_all_ml = MOSTLY_SHARE * air_ml.sum()
    if air_ml[np.abs(left_mm) <= MIDLINE_BAND_MM].sum() >= nearly_all_ml:
        return "midline"
    if air_ml[left_mm > -MIDLINE_BAND_MM].sum() >= nearly_all_ml:
        return "left"
    return "right" if air_ml[left_mm < MIDLINE_BAND_MM].sum() >= nearly_all_ml else "both"


def _outlines(slab: int, rows: NDArray[np.intp], columns: NDArray[np.intp], volume: Volume) -> list[AirOutline]:
    """Returns the outlines around these pixels of a slab, on the source's grid, the longest first."""
    upright = np.zeros(volume.hu.shape[1:], bool)
    upright[rows, columns] = True
    air = volume.geometry.as_stored(spread(upright, max(1, round(OUTLINE_MARGIN_MM / min(volume.spacing_mm)))))
    rows, columns = np.flatnonzero(air.any(1)), np.flatnonzero(air.any(0))
    contours = find_contours(np.pad(air[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1), 0.5)
    corner = np.array([columns[0], rows[0]]) - 0.5  # less the padding, and to the pixels' centres
    return [
        AirOutline(
            first_slice=volume.slab_of_slice.index(slab),
            slices=volume.slab_of_slice.count(slab),
            points=(np.vstack([contour[:-1:OUTLINE_STEP], contour[0]])[:, ::-1] + corner).tolist(),
        )
        for contour in sorted(contours, key=len, reverse=True)
    ]
