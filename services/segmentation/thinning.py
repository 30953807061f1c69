"""Zhang-Suen thinning."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shared.compiled import kernel


def thin(mask: ArrayLike) -> NDArray[np.bool_]:
    """Returns a 2-D mask reduced to lines one pixel wide. A solid 2x2 block vanishes: a known flaw of the method."""
    padded = np.pad(np.not_equal(mask, 0, order="C"), 1)
    width = padded.shape[1]
    clockwise_from_north = np.array([-width, 1 - width, 1, width + 1, width, width - 1, -1, -width - 1])
    pixels = padded.reshape(-1).view(np.uint8)
    queue = np.flatnonzero(padded)
    _peel(pixels, clockwise_from_north, _DELETABLE, queue, np.empty_like(queue), 2 * pixels)
    return padded[1:-1, 1:-1].copy()


def _deletion_tables() -> NDArray[np.bool_]:
    """Returns whether a pixel may go, by [pass, neighbourhood], with the neighbours p2 to p9 as bits 0 to 7."""
    ring = (np.arange(256) >> np.arange(8)[:, None]) & 1 == 1
    north, east, south, west = ring[::2]
    count = ring.sum(axis=0)
    rises = (~ring & np.roll(ring, -1, axis=0)).sum(axis=0)
    on_outline = (count >= 2) & (count <= 6) & (rises == 1)
    return np.stack([on_outline & ~(east & south & (north | west)), on_outline & ~(north & west & (east | south))])


_DELETABLE = _deletion_tables()


@kernel
def _peel(
    pixels: NDArray[np.uint8],
    neighbours: NDArray[np.int64],
    deletable: NDArray[np.bool_],
    queue: NDArray[np.intp],
    marked: NDArray[np.intp],
    passes_owed: NDArray[np.uint8],
) -> None:
    # A pixel that survives both passes stays until a neighbour goes, so only those still owed a pass are queued.
    queued, current_pass = len(queue), 0
    while queued:
        kept = deleted = 0
        for index in range(queued):
            at = queue[index]
            neighbourhood = 0
            for bit in range(8):
                neighbourhood |= int(pixels[at + neighbours[bit]]) << bit
            passes_owed[at] -= 1
            if deletable[current_pass, neighbourhood]:
                marked[deleted] = at
                deleted += 1
            elif passes_owed[at]:
                queue[kept] = at
                kept += 1
        for at in marked[:deleted]:
            pixels[at] = 0
        for at in marked[:deleted]:
            for step in neighbours:
                if pixels[at + step]:
                    if not passes_owed[at + step]:
                        queue[kept] = at + step
                        kept += 1
                    passes_owed[at + step] = 2
        queued = kept
        current_pass = 1 - current_pass
