"""Reslices the prior scan in the plane of one of this scan's slabs."""

import numpy as np

from services.classification.comparison.registration import Motion
from shared.bleed_wording import slice_name
from shared.records.comparable_scan import ComparableScan, Points
from shared.records.comparison import MatchedSlice

NOT_SHOWN_HU = -1000


def matched_slice(
    scan: ComparableScan, prior: ComparableScan, motion: Motion, point: Points, caption: str
) -> MatchedSlice:
    """Returns the slab of `scan` through one point, with `prior` in the same plane. What that does not show is air."""
    slab = scan.slab_at(point)
    shape = scan.hu.shape[1:]
    rows, columns = np.indices(shape).reshape(2, -1)
    plane = motion(scan.points_of((np.full(len(rows), slab), rows, columns)))
    is_shown = prior.spans(plane)
    prior_hu = np.where(is_shown, prior.sample(prior.hu, plane, outside=NOT_SHOWN_HU), NOT_SHOWN_HU)
    was_outlined = is_shown & (prior.sample((prior.lesion_numbers > 0).view(np.uint8), plane) > 0.5)
    return MatchedSlice(
        hu=np.array([prior_hu.reshape(shape), scan.hu[slab]], np.int16),
        outlined=np.array([was_outlined.reshape(shape), scan.lesion_numbers[slab] > 0]),
        spacing_mm=scan.spacing_mm,
        names=(
            slice_name(prior.slice_at(motion(point)), prior.image_numbers),
            slice_name(scan.slice_at(point), scan.image_numbers),
        ),
        caption=caption,
    )
