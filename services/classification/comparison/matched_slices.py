"""Reslices the prior scan in the plane of one of this scan's slabs."""

import numpy as np

from services.classification.comparison.registration import Motion
from services.classification.comparison.remeasuring import Remeasured
from services.classification.comparison.wording import lesion_in_words
from shared.bleed_wording import slice_name
from shared.records.comparable_scan import ComparableScan, Points
from shared.records.comparison import Change, MatchedSlice, MatchedSlices
from shared.records.head_ct import EXTRA_AXIAL

MOST_MATCHED_SLICES = 2
NOT_SHOWN_HU = -1000


def matched_slices(
    scan: ComparableScan, prior: ComparableScan, motion: Motion, judged: list[tuple[Change, Remeasured]]
) -> MatchedSlices:
    """Returns the slabs of the first lesions that have changed, or else of the first lesion, or else the middle one."""
    changed = [(change, lesion) for change, lesion in judged if change != "unchanged"]
    pairs: dict[int, MatchedSlice] = {}  # by slab
    for change, lesion in changed or judged[:1]:
        slab = scan.slab_at(lesion.key_point)
        if slab not in pairs and len(pairs) < MOST_MATCHED_SLICES:
            pair = _matched_slice(scan, prior, motion, lesion.key_point, lesion_in_words(change, lesion))
            is_clot_on_skull = lesion.lesion.label in EXTRA_AXIAL and not lesion.lesion.is_low_density
            pairs[slab] = pair.replace(window="subdural") if is_clot_on_skull else pair
    if pairs:
        return MatchedSlices(pairs=list(pairs.values()))
    centre = np.reshape(scan.centre_mm, (3, 1))
    return MatchedSlices(pairs=[_matched_slice(scan, prior, motion, centre, "no blood was found on either scan")])


def _matched_slice(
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
