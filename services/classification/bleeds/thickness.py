"""The greatest thickness of an extra-axial collection: across it, and at right angles to the skull or the falx."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from services.classification.bleeds.voxels import Voxels, slab_origins_mm
from shared.records.head_ct import Anatomy, Volume

HOLE_MM2 = 100  # a smaller gap in the outline is unclotted blood; a larger one may be brain inside a ring
DEPTH_SLACK_MM = 1.0  # the inner table is known to about that
MOST_PROBES = 400


@dataclass(frozen=True)
class Thickness:
    """A collection's greatest thickness, and where it was measured."""

    mm: float
    slab: int
    ends_px: list[tuple[float, float]]  # of a line across the collection, as (row, column)


@dataclass(frozen=True)
class _Disc:
    slab: int
    centre_mm: NDArray[np.float64]
    width_mm: float
    section_mm: NDArray[np.float64]  # the (row, column) of each pixel of the blood around it

    def within(self, radius_mm: float) -> NDArray[np.float64]:
        return np.asarray(self.section_mm[np.linalg.norm(self.section_mm - self.centre_mm, axis=1) <= radius_mm])


def greatest_thickness(voxels: Voxels, volume: Volume, anatomy: Anatomy) -> Thickness:
    """Returns the greatest thickness of a collection.

    In each slab, the widest disc that fits in the blood spans it, however the collection curves. Where the skull
    slopes, a slab cuts the collection obliquely, and its depth below the skull is the smaller, right figure.
    """
    discs = [_widest_disc(voxels, int(slab), volume.spacing_mm) for slab in np.unique(voxels[0])]
    discs.sort(key=lambda disc: -disc.width_mm)
    thickness_mm, best = 0.0, discs[0]
    for disc in discs:
        if disc.width_mm <= thickness_mm:
            break
        across_mm = min(disc.width_mm, _depth_mm(disc, volume, anatomy) + DEPTH_SLACK_MM)
        if across_mm > thickness_mm:
            thickness_mm, best = across_mm, disc
    around = best.within(1.5 * best.width_mm) - best.centre_mm
    across = np.linalg.eigh(around.T @ around)[1][:, 0]
    ends_mm = best.centre_mm + np.outer([-0.5, 0.5], across) * best.width_mm
    return Thickness(thickness_mm, best.slab, (ends_mm / volume.spacing_mm).tolist())


def _widest_disc(voxels: Voxels, slab: int, spacing_mm: tuple[float, float]) -> _Disc:
    pixels = np.column_stack(voxels[1:])[voxels[0] == slab]
    corner = pixels.min(0) - 1
    section = np.zeros(pixels.max(0) - corner + 2, bool)
    section[tuple((pixels - corner).T)] = True
    gaps, _ = ndimage.label(~section)
    section |= (np.bincount(gaps.ravel()) * np.prod(spacing_mm) < HOLE_MM2)[gaps] & (gaps != gaps[0, 0])
    inside_mm, nearest = ndimage.distance_transform_edt(section, sampling=spacing_mm, return_indices=True)
    centre = np.unravel_index(inside_mm.argmax(), section.shape)
    # Distances run to the middle of a pixel outside: no or one pixel too wide, as the width is even or odd.
    outward = (nearest[:, *centre] - centre) * spacing_mm / inside_mm[centre]
    width_mm = float(2 * inside_mm[centre] - np.linalg.norm(outward * spacing_mm) / 2)
    return _Disc(slab, (corner + centre) * spacing_mm, width_mm, (np.argwhere(section) + corner) * spacing_mm)


def _depth_mm(disc: _Disc, volume: Volume, anatomy: Anatomy) -> float:
    """Returns how far the disc's deepest point is from the inner table, in any slab."""
    probes_mm = disc.within(disc.width_mm / 2)
    probes_mm = probes_mm[:: 1 + len(probes_mm) // MOST_PROBES]
    origins_mm = slab_origins_mm(volume)
    shears_mm, heights_mm = origins_mm[:, :2], origins_mm[:, 2]

    def in_plane_mm(slab: int) -> NDArray[np.float64]:
        rows, columns = ((probes_mm + shears_mm[disc.slab] - shears_mm[slab]) / volume.spacing_mm).T
        return anatomy.depth_mm.at(np.full(len(rows), slab), rows, columns)

    above_mm = heights_mm - heights_mm[disc.slab]
    top = len(heights_mm) - 1
    near = np.flatnonzero(np.abs(above_mm) < disc.width_mm)
    planes = [(in_plane_mm(slab), above_mm[slab]) for slab in near.tolist()]
    if near[-1] == top > 0:  # scans often stop short of the vertex, and the skull goes on closing
        last = planes[-1][0]
        closing = last - in_plane_mm(top - 1)
        step_mm = above_mm[top] - above_mm[top - 1]
        planes += [(last + steps * closing, above_mm[top] + steps * step_mm) for steps in (1, 2, 3)]
    distances_mm = np.min([np.hypot(np.maximum(depth_mm, 0), height_mm) for depth_mm, height_mm in planes], 0)
    # A slab that only grazes the inner table has no depth, and holds no more than its own thickness.
    return float(distances_mm.max()) or volume.thickness_mm[disc.slab]
