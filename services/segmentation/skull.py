"""Finds the skull, its thinned contour, the cavity inside it, and the midline."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError

from services.segmentation import falx
from services.segmentation.thinning import thin
from shared.imaging.sections import IN_PLANE, Sections, opened, sections_of, spread
from shared.records.head_ct import Anatomy, CoarseMap, Volume

ANATOMY_BLOCK_MM = 2.0
SYMMETRY_TURNS = np.radians(np.arange(-60, 61, 2))  # of the head about the scanner's axis
ROLL_BELOW_MM = 20  # the falx says nothing of the head further below its widest section
USUAL_BRAIN_HU = 32.0
RIVAL_SHARE = 0.15  # a piece of bone this large beside the largest is skull too
CLOSED_SHARE = 0.8  # a contour that encloses this much of its convex hull is closed
AMPLE_SHARE = 0.4  # of the widest section: a smaller one says little of where the centre is
MOST_SYMMETRY_POINTS = 5000
MAD_TO_SD = 1.48  # for normally distributed noise
# A piece of soft tissue is brain if it is this large and this much walled in. The neck's pieces are the smaller ones.
BRAIN_CM2_AND_SHARE = ((30, 0.3), (55, 0.03))
THICKER_THAN_SCALP_BLOCKS = 6
LEAST_BULGE_CM2, LEAST_CAVITY_BESIDE_BULGE_CM2 = 8, 45


def find_anatomy(volume: Volume) -> Anatomy:
    """Returns the cranial cavity's depth map, sections and midline, and the brain's density and noise."""
    sections = sections_of(volume.hu, volume.spacing_mm, ANATOMY_BLOCK_MM)
    closed = ~opened(~sections.bone, 2)  # bridges sutures, fractures and burr holes
    skull = _largest(closed) if len(closed) > 2 else closed
    enclosed = np.array([_enclosed_by(section) for section in skull])
    tissue = _inner_tissue(sections, enclosed)
    cavity = _cavity(tissue)
    bulge = _beyond_open_skull(sections, enclosed, cavity)
    if bulge.any():
        enclosed = enclosed | bulge
        cavity = _cavity(tissue | bulge)
    height, width = np.multiply(cavity.shape[1:], sections.block_px).tolist()
    midline_px, leftward = _midline(volume, sections, cavity)
    brain = sections.hu[cavity]
    return Anatomy(
        depth_mm=CoarseMap(values=_depth_mm(sections, enclosed), box=(0, 0, width, height)),
        cavity=CoarseMap(values=cavity, box=(0, 0, width, height)),
        cavity_cm2=sections.area_cm2(cavity).tolist(),
        midline_px=midline_px.tolist(),
        leftward=leftward,
        brain_hu=float(np.median(brain)) if brain.size else USUAL_BRAIN_HU,
        noise_hu=_noise_hu(volume, sections, cavity),
    )


def _largest(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Returns the largest piece, and any that rival it: a hole in the scan cuts the skull in two."""
    parts, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    return np.asarray((sizes > RIVAL_SHARE * sizes.max())[parts])


def _enclosed_by(skull: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Returns what the thinned contour encloses or, where that stays open, its convex hull."""
    contour = thin(skull)
    inside: NDArray[np.bool_] = ndimage.binary_fill_holes(contour)
    points = np.argwhere(contour)[:, ::-1]
    try:
        hull = ConvexHull(points)
    except (QhullError, ValueError):  # too few points, or all on a line
        return inside
    if inside.sum() > CLOSED_SHARE * hull.volume:
        return inside
    canvas = Image.new("1", skull.shape[::-1])
    ImageDraw.Draw(canvas).polygon(points[hull.vertices].ravel().tolist(), fill=1)
    return np.array(canvas)


def _inner_tissue(sections: Sections, enclosed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Returns soft tissue that is walled in by bone, and the brain that faces a craniectomy or a fontanelle."""
    soft = opened(enclosed & sections.soft, 2)
    walled = enclosed & sections.walled_in
    pieces, _ = ndimage.label(soft, IN_PLANE)
    sizes = np.bincount(pieces[soft], minlength=1)
    walled_sizes = np.bincount(pieces[soft], walled[soft], minlength=1)
    areas_cm2 = sizes * np.prod(sections.spacing_mm) / 100
    is_brain = np.any([(areas_cm2 > cm2) & (walled_sizes > share * sizes) for cm2, share in BRAIN_CM2_AND_SHARE], 0)
    return np.asarray(opened(walled, 2) | is_brain[pieces])


def _cavity(tissue: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Returns the enclosed soft tissue, followed up and down from the widest slice so that face and neck stay out."""
    cavity = np.zeros_like(tissue)
    widest = int(tissue.sum((1, 2)).argmax())
    cavity[widest] = tissue[widest]
    for onward in (range(widest + 1, len(tissue)), range(widest - 1, -1, -1)):
        previous = cavity[widest]
        for slab in onward:
            cavity[slab] = tissue[slab] & spread(previous, 4)
            previous = cavity[slab] if cavity[slab].any() else previous
    return cavity


def _beyond_open_skull(sections: Sections, enclosed: NDArray[np.bool_], cavity: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Returns the brain under a large craniectomy, which the hull of the remaining bone cuts off.

    Without it the cavity's centre, and so the midline, would lie centimetres toward the other side.
    """
    bulge = np.zeros_like(cavity)
    thick = opened(sections.soft, THICKER_THAN_SCALP_BLOCKS)
    block_cm2 = np.prod(sections.spacing_mm) / 100
    for slab in np.flatnonzero(sections.area_cm2(thick & ~enclosed) > LEAST_BULGE_CM2):
        # Toward the vertex little bone is left, and the brain is known by the slab below. The neck never is.
        below = bulge[max(int(slab) - 1, 0)]
        known = cavity[slab] | below
        pieces, _ = ndimage.label(thick[slab])
        known_cm2 = np.bincount(pieces[known & thick[slab]], minlength=1) * block_cm2
        brain = thick[slab] & (pieces == known_cm2.argmax())
        goes_on = (brain & below).any()
        is_brain = goes_on or known_cm2.max() > LEAST_CAVITY_BESIDE_BULGE_CM2
        if is_brain and np.sum(brain & ~enclosed[slab]) * block_cm2 > LEAST_BULGE_CM2:
            bulge[slab] = brain
    return bulge


def _depth_mm(sections: Sections, enclosed: NDArray[np.bool_]) -> NDArray[np.float16]:
    depth = np.full(enclosed.shape, -2 * ANATOMY_BLOCK_MM, np.float16)
    depth[sections.bone] = 0
    for slab, inside in enumerate(enclosed & ~sections.bone):
        for box in ndimage.find_objects(spread(inside, 1).astype(np.uint8)):
            distance = ndimage.distance_transform_edt(inside[box], sampling=sections.spacing_mm)
            np.copyto(depth[slab][box], distance, where=inside[box])
    return depth


def _midline(
    volume: Volume, sections: Sections, cavity: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], tuple[float, float]]:
    """Returns a point of the midline in each slab, and the unit vector to the patient's left.

    The plane halves the cavity where that is widest.
    """
    centres = _centres(sections, cavity)
    centres_mm = ((centres + 0.5) * sections.block_px - 0.5) * volume.spacing_mm
    symmetry = _symmetry(sections, cavity, centres)
    by_falx = falx.turn_and_roll(
        volume, sections, cavity, centres_mm, np.interp(falx.CANDIDATE_TURNS, SYMMETRY_TURNS, symmetry)
    )
    turn, roll = by_falx or (SYMMETRY_TURNS[symmetry.argmax()], 0.0)
    leftward = float(np.sin(turn)), float(np.cos(turn))
    sizes = cavity.sum((1, 2))
    heights_mm = np.cumsum(volume.thickness_mm)
    above_mm = np.maximum(heights_mm - heights_mm[sizes >= falx.WIDEST_SHARE * sizes.max()].mean(), -ROLL_BELOW_MM)
    return (centres_mm + np.outer(roll * above_mm, leftward)) / volume.spacing_mm, leftward


def _centres(sections: Sections, cavity: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Returns each slice's centre, in blocks."""
    sizes = cavity.sum((1, 2))
    ample = np.flatnonzero(sizes > AMPLE_SHARE * sizes.max())
    if not len(ample):
        # Without a cavity the body stands in for it, and for an empty slice the whole image.
        cavity = sections.body | ~sections.body.any((1, 2), keepdims=True)
        ample = np.arange(len(cavity))
    known = np.array([np.argwhere(cavity[slab]).mean(0) for slab in ample])
    return np.column_stack([np.interp(np.arange(len(cavity)), ample, axis) for axis in known.T])


def _symmetry(sections: Sections, cavity: NDArray[np.bool_], centres: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns how well the bone matches its mirror image, at each of SYMMETRY_TURNS."""
    bone = np.argwhere(sections.bone & cavity.any((1, 2), keepdims=True))
    slabs, points = np.hsplit(bone[:: 1 + len(bone) // MOST_SYMMETRY_POINTS], [1])
    slabs = slabs.ravel()
    offsets_mm = (points - centres[slabs]) * sections.spacing_mm

    def symmetry(turn: float) -> float:
        """Returns how much bone meets bone when mirrored. A round skull says little, so small turns are favoured."""
        normal = np.array([np.sin(turn), np.cos(turn)])
        mirrored = (offsets_mm - 2 * np.outer(offsets_mm @ normal, normal)) / sections.spacing_mm + centres[slabs]
        rows, columns = np.clip(np.rint(mirrored), 0, np.subtract(cavity.shape[1:], 1)).astype(int).T
        return float((1 + sections.bone[slabs, rows, columns].sum()) * (1 + np.cos(turn)))

    return np.array([symmetry(turn) for turn in SYMMETRY_TURNS])


def _noise_hu(volume: Volume, sections: Sections, cavity: NDArray[np.bool_]) -> float:
    """Returns a robust standard deviation of the brain's pixels about their blocks' means."""
    slabs, rows, columns = np.nonzero(cavity)
    if not len(slabs):
        return 0.0
    pixels = volume.hu[slabs, rows * sections.block_px[0], columns * sections.block_px[1]]
    return MAD_TO_SD * float(np.median(np.abs(pixels - sections.hu[cavity])))
