"""Reported volumes and thicknesses beside those of a reference mask, which is measured in the same way."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from services.classification.bleeds.measurement_errors import MeasurementErrors, sum_of_ranges
from services.classification.bleeds.morphology import describe_morphology
from services.classification.bleeds.thickness import greatest_thickness
from services.classification.bleeds.voxels import Voxels, pieces
from services.segmentation.skull import find_anatomy
from shared.records.head_ct import EXTRA_AXIAL, SUBTYPES, Range, Volume


@dataclass(frozen=True)
class Comparison:
    """One reported size beside the reference mask's, in mL or mm."""

    measure: str  # "total_volume", "lesion_volume" or "thickness"
    reported: float
    reference: float
    stated_range: Range | None
    edge_step_hu: float = 0.0  # of a lesion, on which the range of its volume depends

    @property
    def difference(self) -> float:
        """Returns the reported size less the reference."""
        return self.reported - self.reference

    @property
    def is_in_range(self) -> bool:
        """Returns whether the stated range holds the reference."""
        return self.stated_range is not None and self.stated_range[0] <= self.reference <= self.stated_range[1]


def volume_ml(slices: NDArray[np.intp], volume: Volume) -> float:
    """Returns the volume of some voxels, given the source slice that each lies in."""
    thickness_mm = (volume.thickness_mm / np.bincount(volume.slab_of_slice))[volume.slab_of_slice]
    return float(thickness_mm[slices].sum() * volume.pixel_mm2 / 1000)


def compare_sizes(
    found: NDArray[Any], reference: NDArray[Any], volume: Volume, errors: MeasurementErrors
) -> list[Comparison]:
    """Returns the total volume, and each lesion's volume and thickness, beside the reference's.

    The masks are upright, with a plane per source slice. Each reference lesion goes with the reported one that it
    overlaps most. A missed or a false lesion has no pair, and counts in the total alone.
    """
    reported, labelled = _lesions(found), _lesions(reference)
    if not reported:
        return []
    numbers = np.zeros(found.shape, np.uint16)
    for number, lesion in enumerate(reported, 1):
        numbers[lesion] = number
    partners = [int(np.bincount(numbers[lesion], numbers[lesion] > 0).argmax()) for lesion in labelled]
    anatomy = find_anatomy(volume)
    sizes, ranges = [], []
    for number, lesion in enumerate(reported, 1):
        in_slabs = _in_slabs(lesion, volume)
        reported_ml = volume_ml(lesion[0], volume)
        edge_step_hu = describe_morphology(in_slabs, volume, anatomy)["edge_step_hu"]
        ranges.append(errors.volume_range(reported_ml, edge_step_hu))
        if number not in partners:
            continue
        slices, rows, columns = np.hstack([true for true, at in zip(labelled, partners, strict=True) if at == number])
        sizes.append(Comparison("lesion_volume", reported_ml, volume_ml(slices, volume), ranges[-1], edge_step_hu))
        if SUBTYPES[found[lesion][0] - 1] in EXTRA_AXIAL:
            both = in_slabs, _in_slabs((slices, rows, columns), volume)
            reported_mm, true_mm = (greatest_thickness(voxels, volume, anatomy).mm for voxels in both)
            sizes.append(Comparison("thickness", reported_mm, true_mm, errors.thickness_range(reported_mm)))
    found_ml, true_ml = (volume_ml(np.nonzero(mask)[0], volume) for mask in (found, reference))
    return [Comparison("total_volume", found_ml, true_ml, sum_of_ranges(ranges)), *sizes]


def _lesions(mask: NDArray[Any]) -> list[Voxels]:
    """Returns the connected pieces of each value of a mask."""
    whole = ndimage.value_indices(np.rint(mask).astype(np.int32), ignore_value=0)
    return [piece for voxels in whole.values() for piece in pieces(voxels)]


def _in_slabs(voxels: Voxels, volume: Volume) -> Voxels:
    """Returns the slabs' voxels that at least half of their slices hold or, if there are none, that most do."""
    stacked = np.array([np.take(volume.slab_of_slice, voxels[0]), voxels[1], voxels[2]])
    unique, counts = np.unique(stacked, axis=1, return_counts=True)
    shares = counts / np.bincount(volume.slab_of_slice)[unique[0]]
    slabs, rows, columns = unique[:, shares >= min(0.5, shares.max())]
    return slabs, rows, columns
