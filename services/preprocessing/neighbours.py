"""Finds slices whose pixels are damaged though their files decode, by comparing each with its neighbours."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from services.preprocessing.outlines import Outlines
from shared.imaging.sections import spread

LEAST_BRAIN_CM2 = 15  # a smaller walled-in piece may be the spinal canal, or a muscle
LEAST_BRAIN_FOR_DENSITY_CM2 = 40  # no bleed fills nine tenths of this, in a slice whose neighbours show brain
GAS_HU = -300
SOFT_TISSUE_HU = (-100, 200)
DENSER_HU = 20  # than the scan's brain
THINNER_HU = 15  # less dense than the scan's brain
OTHER_VALUE_HU = 3  # a neighbour's sample differs from a flat row's by at least this much
OTHER_SHARE = 0.25  # a neighbour varies if more than this share of its samples differ
NOISE_STEP_HU = 300  # between adjacent samples, for half of a slice
ZEROED_BLOCKS = 7  # a square of 2 cm
LONGEST_REPEAT_MM = 8.5  # a tool that resamples to the nearest slice repeats some, over a shorter distance


@dataclass(frozen=True)
class Sample:
    """One source slice, upright, at the centres of the outlines' blocks."""

    hu: NDArray[np.float32]
    flat: NDArray[np.bool_]  # the block holds a row of the file that has one value from end to end


def find_wiped_slices(samples: dict[int, Sample], slab_of_slice: list[int], outlines: Outlines) -> list[int]:
    """Returns the slices that have flat rows where their neighbours have brain, or anything else that varies.

    Flat rows that neighbours share are padding, or air that a scanner has blanked.
    """
    brains = _brains(outlines)
    wiped = []
    for index, sample in samples.items():
        slab = slab_of_slice[index]
        over_brain = (sample.flat & brains[max(slab - 1, 0) : slab + 2]).any()
        if over_brain or all(_varies_under(sample, samples.get(other)) for other in (index - 1, index + 1)):
            wiped.append(index)
    return wiped


def find_zeroed_patches(samples: dict[int, Sample], slab_of_slice: list[int], outlines: Outlines) -> list[int]:
    """Returns the slices with a patch of one value in the brain: a lost tile, or an anonymiser's black box."""
    zeroed = []
    for index, sample in samples.items():
        hu = sample.hu
        slab = slab_of_slice[index]
        is_black = (hu == 0) | (hu <= -1000)  # a stored zero, by either usual intercept
        even = is_black[:-1, :-1] & (hu[:-1, :-1] == hu[1:, :-1]) & (hu[:-1, :-1] == hu[:-1, 1:])
        patches = ~spread(~even, ZEROED_BLOCKS // 2) & outlines.body[slab, :-1, :-1]
        if patches.any() and (patches & ndimage.binary_fill_holes(outlines.brain[slab])[:-1, :-1]).any():
            zeroed.append(index)
    return zeroed


def find_copied_slices(samples: dict[int, Sample], thickness_mm: NDArray[np.float64]) -> list[int]:
    """Returns the slices that only repeat the pixels of the one below, in place of their own."""
    with_tissue = [index for index in sorted(samples) if samples[index].hu.max() > SOFT_TISSUE_HU[1]]
    runs = [list(run) for _, run in groupby(with_tissue, lambda index: samples[index].hu.tobytes())]
    usual_length = np.median([len(run) for run in runs] or [1])
    copied = [run for run in runs if len(run) >= 2 * usual_length and thickness_mm[run].sum() > LONGEST_REPEAT_MM]
    return [index for run in copied for index in run[1:]]


def find_foreign_slices(samples: dict[int, Sample], slab_of_slice: list[int], outlines: Outlines) -> list[int]:
    """Returns the slices that show no brain where their neighbours do: noise, another picture, or another rescale."""
    brains = _brains(outlines)
    foreign = []
    if not brains.any():
        return []
    brain_hu = float(np.median(outlines.sections.hu[brains]))
    block_cm2 = np.prod(outlines.sections.spacing_mm) / 100
    padded = np.pad(brains, ((1, 1), (0, 0), (0, 0)))
    for index, sample in samples.items():
        below = padded[slab_of_slice[index]] & ~sample.flat
        above = padded[slab_of_slice[index] + 2] & ~sample.flat
        beside, between = sample.hu[below | above], sample.hu[below & above]
        has_vanished = beside.size * block_cm2 > LEAST_BRAIN_CM2 and _mostly(beside < GAS_HU)
        is_noise = _mostly(np.abs(np.diff(sample.hu)) > NOISE_STEP_HU)  # its neighbours may be noise too
        if has_vanished or is_noise or _is_not_brain(between, between.size * block_cm2, brain_hu):
            foreign.append(index)
    return foreign


def _brains(outlines: Outlines) -> NDArray[np.bool_]:
    """Returns the brain in each slab without its rim, which differs from slab to slab."""
    return ~spread(~outlines.brain, 1) & (outlines.brain_cm2 > LEAST_BRAIN_CM2)[:, None, None]


def _varies_under(sample: Sample, neighbour: Sample | None) -> bool:
    """Returns whether the neighbour shows other values where only this slice has flat rows."""
    if neighbour is None:
        return False
    only_here = sample.flat & ~spread(neighbour.flat, 1)
    if not only_here.any():
        return False
    return bool(np.mean(np.abs(neighbour.hu - sample.hu)[only_here] >= OTHER_VALUE_HU) > OTHER_SHARE)


def _is_not_brain(hu: NDArray[np.float32], area_cm2: float, brain_hu: float) -> bool:
    if area_cm2 < LEAST_BRAIN_FOR_DENSITY_CM2:
        return False
    if not _mostly((hu > SOFT_TISSUE_HU[0]) & (hu < SOFT_TISSUE_HU[1])):
        return True
    return _mostly(hu > brain_hu + DENSER_HU, 0.9) or _mostly(hu < brain_hu - THINNER_HU, 0.9)


def _mostly(mask: NDArray[np.bool_], share: float = 0.5) -> bool:
    return bool(np.count_nonzero(mask) > share * mask.size)
