"""Counting grey levels and labelling by them, at about the speed of memory and with no compiled code to load."""

import mmap
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shared.errors import InputError
from shared.imaging.pictures import CT_WHITE, Picture

_PIXELS_AT_A_TIME = 1 << 17
_MOST_THRESHOLDS_TO_COMPARE = 16  # for more, a lookup table is faster
_FEWEST_BINS = 64


def level_counts(levels: NDArray[Any]) -> NDArray[np.int64]:
    """Returns the pixels per level, for non-negative whole numbers: 256 counts for uint8, else up to the highest."""
    flat = levels.ravel()
    if flat.dtype != np.uint8 or len(flat) < _PIXELS_AT_A_TIME:
        size = 256 if flat.dtype == np.uint8 else int(flat.max()) + 1
        block = max(_PIXELS_AT_A_TIME, 8 * size)  # bincount widens its input to 64 bits
        counts = np.zeros(size, np.int64)
        for start in range(0, len(flat), block):
            counts += np.bincount(flat[start : start + block], minlength=size)
        return counts
    # Read as RGBA, neighbouring pixels go to four separate histograms, so equal ones do not wait for each other.
    quads = len(flat) // 4
    channels = Image.frombuffer("RGBA", (quads, 1), flat, "raw", "RGBA", 0, 1).histogram()
    return np.asarray(np.reshape(channels, (4, 256)).sum(axis=0) + np.bincount(flat[4 * quads :], minlength=256))


def occupied_levels(counts: NDArray[Any], classes: int) -> NDArray[np.intp]:
    """Returns the levels that occur. Raises InputError if they are too few for `classes`."""
    occupied = np.flatnonzero(counts)
    if len(occupied) < classes:
        levels = "one grey level" if len(occupied) == 1 else f"{len(occupied)} grey levels"
        raise InputError(f"the image has {levels}, too few for {classes} clusters")
    return occupied


def threshold_labels(levels: NDArray[Any], thresholds: Sequence[int]) -> NDArray[np.uint8]:
    """Returns for each pixel how many of the rising thresholds its level exceeds."""
    if len(thresholds) > _MOST_THRESHOLDS_TO_COMPARE:
        table = np.searchsorted(thresholds, np.arange(int(levels.max()) + 1)).astype(np.uint8)
        return np.asarray(table[levels])
    flat = levels.ravel()
    labels = _mapped_zeros(len(flat))
    for start in range(0, len(flat), _PIXELS_AT_A_TIME):
        source, out = flat[start : start + _PIXELS_AT_A_TIME], labels[start : start + _PIXELS_AT_A_TIME]
        for threshold in thresholds:
            out += (source > threshold).view(np.uint8)
    return labels.reshape(levels.shape)


def _mapped_zeros(size: int) -> NDArray[np.uint8]:
    """Returns zeros whose pages Linux maps all at once. Faulting them in one by one is slower than labelling them."""
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | getattr(mmap, "MAP_POPULATE", 0)), np.uint8)


def binned(picture: Picture) -> NDArray[Any]:
    """Returns each pixel's histogram bin: one HU or one grey level of 0 to 255, or finer if the picture spans few."""
    if picture.step == 1:
        excess = picture.white // (CT_WHITE + 1)  # metal on an extended CT scale would make too many bins
        return picture.levels // (excess + 1) if excess else picture.levels
    low, high = int(picture.levels.min()), int(picture.levels.max())
    width = max(1, min(picture.step, (high - low) / _FEWEST_BINS))
    origin = 0 if width == picture.step else low
    table = np.rint(np.maximum(np.arange(high + 1) - origin, 0) / width).astype(np.uint8)
    return np.asarray(table[picture.levels])
