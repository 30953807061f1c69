"""Finds the regions of an earlier read's finding in a new read of the same scan."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from services.classification.bleeds.judging import with_scores
from services.classification.bleeds.regions import Region, describe_regions, find_regions
from services.classification.bleeds.voxels import pieces
from services.classification.teaching.earlier_finding import EarlierFinding
from shared.errors import InputError
from shared.imaging.geometry import SAME_POSITION_MM
from shared.imaging.nifti import open_nifti
from shared.models.folder import Models
from shared.records.head_ct import SUBTYPES, Outline, Segmentation, Volume
from shared.records.marks import Example
from shared.records.report import Side

# A new region is a rejected one again only if this much of it was. Else it may be true blood that has joined it.
LEAST_REJECTED_SHARE = 0.5


def describe_again(
    earlier: EarlierFinding, volume: Volume, segmentation: Segmentation, outline: Outline, models: Models
) -> list[Example]:
    """Returns the new regions where a finding was: all if it was rejected, else the one on its largest region.

    Where nothing is outlined any more, the old voxels are described, as a region that is not offered to the rules.
    """
    old = _regions_of(earlier, volume, segmentation)
    if not earlier.is_rejected:
        old = old[:1]
    marked = np.zeros(volume.hu.shape, bool)
    for region in old:
        marked[region.voxels] = True
    new = [region for region in find_regions(outline.blood, volume, segmentation) if marked[region.voxels].any()]
    if earlier.is_rejected:
        new = [region for region in new if marked[region.voxels].mean() >= LEAST_REJECTED_SHARE]
    elif new:
        new = [max(new, key=lambda region: int(marked[region.voxels].sum()))]
    scored = [with_scores(region, segmentation, models) for region in new or old]
    return [Example(patient="", label=None, descriptors=region.descriptors, offered=bool(new)) for region in scored]


def _regions_of(earlier: EarlierFinding, volume: Volume, segmentation: Segmentation) -> list[Region]:
    """Returns a finding's pieces of its read's mask, largest first.

    The mask holds only subtypes. So a piece goes to that subtype's finding which had the region most like it.
    """
    label = earlier.findings[earlier.index].label
    voxels = np.nonzero(_mask_on_slabs(earlier.mask_file, volume) == 1 + SUBTYPES.index(label))
    reported = [
        (index, _place_and_size(descriptors, finding.side))
        for index, finding in enumerate(earlier.findings)
        for descriptors in finding.descriptors
        if finding.label == label
    ]
    own = []
    for region in describe_regions(list(pieces(voxels)), volume, segmentation):
        place_and_size = _place_and_size(region.descriptors, region.side)
        differences = [np.subtract(place_and_size, other) for _, other in reported]
        nearest_finding, _ = reported[np.linalg.norm(differences, axis=1).argmin()]
        if nearest_finding == earlier.index:
            own.append(region)
    return sorted(own, key=lambda region: -region.volume_ml)


def _place_and_size(descriptors: dict[str, float], side: Side | None) -> Sequence[float]:
    """Returns lengths in mm that a region's descriptors give under any networks, and in any version."""
    from_midline_mm = -descriptors["midline_mm"] if side == "right" else descriptors["midline_mm"]
    leftward_mm = descriptors.get("leftward_mm", 0.0 if side == "midline" else from_midline_mm)
    return leftward_mm, descriptors["mean_depth_mm"], descriptors["length_mm"]


def _mask_on_slabs(mask_file: bytes, volume: Volume) -> NDArray[np.uint8]:
    """Returns a result's mask on the volume's grid. Raises InputError if the slices are now ordered otherwise."""
    image = open_nifti(mask_file)
    stored = np.asarray(image.dataobj).T
    affine = volume.geometry.nifti_affine(volume.thickness_mm[0])
    if len(stored) != len(volume.slab_of_slice) or not np.allclose(image.affine, affine, atol=SAME_POSITION_MM):
        raise InputError("The head does not lie as the earlier result assumed.")
    return volume.geometry.upright(stored[[volume.slice_of_slab(slab) for slab in range(len(volume.hu))]])
