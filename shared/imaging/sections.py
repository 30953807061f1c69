"""CT slices on a coarse grid, for the questions of anatomy that need no detail."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

BONE_MIN_HU = 150  # not the usual 300, which a child's thin skull does not reach in a 5 mm slice
BLOOD_MAX_HU = 110  # a denser pixel holds bone or calcium, and is never outlined as blood
IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
SKIN_HU = -400  # between air and tissue
HEAD_REST_MM = 5  # an opening by this radius removes the head rest


@dataclass(frozen=True)
class Sections:
    """A volume in blocks of `block_px` pixels."""

    hu: NDArray[np.float32]  # each block's mean
    bone: NDArray[np.bool_]  # whether any of it is bone, so that a thin skull stays closed
    body: NDArray[np.bool_]  # each slice's largest piece of tissue, without the head rest
    block_px: tuple[int, int]
    spacing_mm: tuple[float, float]

    def area_cm2(self, mask: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Returns the area of a (slice, row, column) mask of blocks in each slice."""
        return np.asarray(mask.sum((1, 2)) * self.spacing_mm[0] * self.spacing_mm[1] / 100)

    @property
    def soft(self) -> NDArray[np.bool_]:
        """Returns the blocks of the body that are soft tissue."""
        return self.body & ~self.bone & (self.hu > -10) & (self.hu < 100)

    @property
    def walled_in(self) -> NDArray[np.bool_]:
        """Returns the soft tissue that has bone before, behind, and to either side of it."""
        walled = self.soft
        walls = spread(self.bone, 2)  # across an infant's open sutures
        for axis in (1, 2):
            before = np.cumsum(walls, axis, dtype=np.int16)
            walled &= (before > 0) & (before < before.take([-1], axis))
        return walled


def _pool(hu: NDArray[np.int16], rows: int, columns: int) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Returns each block's mean, and whether it holds bone. What lies past the last whole block is left out."""
    height, width = hu.shape[1] // rows, hu.shape[2] // columns
    strips = hu[:, : height * rows, : width * columns].reshape(len(hu), height, rows, width * columns)
    sums, greatest = strips.sum(2, np.int32), strips.max(2)
    # Slices, since NumPy is slow to reduce a short last axis.
    total = reduce(np.add, (sums[..., offset::columns] for offset in range(columns)))
    bone = reduce(np.maximum, (greatest[..., offset::columns] for offset in range(columns))) > BONE_MIN_HU
    return (total / (rows * columns)).astype(np.float32), bone


def largest_per_slice(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Returns the largest connected part of each slice of a (slice, row, column) mask."""
    largest = np.zeros_like(mask)
    for index, section in enumerate(mask):
        parts, count = ndimage.label(section)
        if count:
            largest[index] = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    return largest


def spread(mask: NDArray[np.bool_], blocks: int) -> NDArray[np.bool_]:
    """Returns the mask dilated in plane by an octagon. Shifts are many times as fast as SciPy's general morphology."""
    mask = mask.copy()
    for step in range(blocks):
        before = mask.copy()
        mask[..., 1:, :] |= before[..., :-1, :]
        mask[..., :-1, :] |= before[..., 1:, :]
        before = mask.copy() if step % 2 else before
        mask[..., 1:] |= before[..., :-1]
        mask[..., :-1] |= before[..., 1:]
    return mask


def opened(mask: NDArray[np.bool_], blocks: int) -> NDArray[np.bool_]:
    """Returns the mask's in-plane morphological opening, which removes what is narrower than twice `blocks`."""
    return spread(~spread(~mask, blocks), blocks)


def block_size_px(shape: tuple[int, ...], spacing_mm: tuple[float, float], block_mm: float) -> tuple[int, int]:
    """Returns the rows and columns of a block about `block_mm` square, in a slice of this shape."""
    rows, columns = (max(1, min(round(block_mm / step), size)) for step, size in zip(spacing_mm, shape, strict=True))
    return rows, columns


def sections_of(hu: NDArray[np.int16], spacing_mm: tuple[float, float], block_mm: float) -> Sections:
    """Returns a (slice, row, column) volume in blocks about `block_mm` square, with its bone and its body."""
    rows, columns = block_size_px(hu.shape[1:], spacing_mm, block_mm)
    mean, bone = _pool(hu, rows, columns)
    body = largest_per_slice(opened(mean > SKIN_HU, round(HEAD_REST_MM / block_mm)))
    block_spacing_mm = (rows * spacing_mm[0], columns * spacing_mm[1])
    return Sections(mean, bone & spread(body, 2), body, (rows, columns), block_spacing_mm)
