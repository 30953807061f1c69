"""Sets of voxels, and where they lie in the head."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from shared.records.head_ct import Anatomy, Volume

Voxels = tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]  # slabs, rows, columns


def take(voxels: Voxels, chosen: NDArray[np.bool_] | NDArray[np.intp] | slice) -> Voxels:
    """Returns the voxels that a mask, an array of indices or a slice chooses."""
    return voxels[0][chosen], voxels[1][chosen], voxels[2][chosen]


def thinned(voxels: Voxels, most: int) -> Voxels:
    """Returns an even sample of at most `most` of the voxels."""
    return take(voxels, slice(None, None, 1 + len(voxels[0]) // most))


def pieces(voxels: tuple[NDArray[np.intp], ...]) -> Iterator[Voxels]:
    """Yields the connected pieces of these voxels. Voxels that share an edge are connected."""
    if not len(voxels[0]):
        return
    local = tuple(axis - axis.min() for axis in voxels)
    mask = np.zeros([axis.max() + 1 for axis in local], bool)
    mask[local] = True
    numbers = ndimage.label(mask, ndimage.generate_binary_structure(3, 2))[0][local]
    for chosen in np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[1:-1]):
        yield take((voxels[0], voxels[1], voxels[2]), chosen)


def voxel_ml(voxels: Voxels, volume: Volume) -> NDArray[np.float64]:
    """Returns each voxel's volume."""
    return np.asarray(np.take(volume.thickness_mm, voxels[0]) * volume.pixel_mm2 / 1000)


def from_centre_mm(voxels: Voxels, volume: Volume, anatomy: Anatomy) -> NDArray[np.float64]:
    """Returns (2, voxels): how far each lies to the left of the middle of its slab's cavity, and in front of it."""
    offsets = np.column_stack(voxels[1:]) - np.asarray(anatomy.midline_px)[voxels[0]]
    forward = -anatomy.leftward[1], anatomy.leftward[0]
    return np.asarray(np.array([anatomy.leftward, forward]) @ (offsets * volume.spacing_mm).T)


def slab_origins_mm(volume: Volume) -> NDArray[np.float64]:
    """Returns (slabs, 3): each slab's origin along the upright rows and columns, where a tilt slides it, and upward."""
    geometry = volume.geometry
    origins = np.take(geometry.positions_mm, [volume.slice_of_slab(slab) for slab in range(len(volume.hu))], 0)
    return np.asarray(origins @ geometry.upright_axes[[1, 0, 2]].T)


def positions_mm(voxels: Voxels, volume: Volume) -> NDArray[np.float64]:
    """Returns (voxels, 3): where each lies along the upright rows, the columns and the slabs' normal."""
    positions = slab_origins_mm(volume)[voxels[0]]
    positions[:, :2] += np.column_stack(voxels[1:]) * volume.spacing_mm
    return np.asarray(positions)
