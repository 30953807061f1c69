"""Measures each lesion alike in two registered scans.

The networks' outline of one bleed varies with the head's pose by more than a third, most of all along the skull. Its
density does not. So the outlines say where to measure, and the two scans' densities there say how much has changed.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from services.classification.comparison.registration import Motion
from shared.imaging.sections import BLOOD_MAX_HU, spread
from shared.records.comparable_scan import ComparableScan, OutlinedLesion, Points

Indices = NDArray[np.intp]  # for each point, into both scans' lesions, this scan's first

SAME_LESION_MM = 3  # outlines nearer than this are of one lesion; slabs are 5 mm apart
MEASURED_MARGIN_PX = 2  # measured around the outlines
FULL_FROM = (0.3, 0.9)  # of the lesion's contrast with the brain: a voxel counts from not at all to fully
LEAST_CONTRAST_HU = 8  # a fainter lesion cannot be told from the brain by its density
FEWEST_POINTS = 10
LOST_HU = -1020  # real air, as after an operation, measures about -1000
LEAST_SHOWN = 0.8  # the share of a lesion's place that both scans must show
POSE_ERROR_ML = 6
BEYOND_OUTLINES = 1.2  # a clot also gains and loses density, so the measure may go only this far past both outlines


@dataclass(frozen=True)
class Remeasured:
    """One lesion in both scans."""

    lesion: OutlinedLesion  # this scan's if it has one there, else the prior's
    outlined_ml: float  # by this read
    prior_outlined_ml: float
    volume_ml: float  # as `outlined_ml`, unless that is 0
    prior_volume_ml: float
    was_outlined: bool  # the prior's read outlined blood of this kind there
    is_shown_by_both: bool
    key_point: Points  # (3, 1): the middle of the largest section of its outline, or else of the prior's

    @property
    def greater_ml(self) -> float:
        """Returns the greater of the lesion's two volumes."""
        return max(self.volume_ml, self.prior_volume_ml)

    @property
    def outline_has_doubled(self) -> bool:
        """Returns whether this read's outline is over twice the prior's, and by more than a pose can cause."""
        return 0 < self.prior_outlined_ml < min(self.outlined_ml / 2, self.outlined_ml - POSE_ERROR_ML)


@dataclass(frozen=True)
class _Samples:
    """One scan at the points that are measured."""

    contrast_hu: NDArray[np.float32]  # with its own brain
    is_outlined: NDArray[np.bool_]
    is_beside_bone: NDArray[np.bool_]
    is_shown: NDArray[np.bool_]


def remeasure(scan: ComparableScan, prior: ComparableScan, motion: Motion) -> list[Remeasured]:
    """Returns each lesion of `scan`, and then each lesion of `prior` that none of them touches."""
    voxels, prior_voxels = np.nonzero(scan.lesion_numbers), np.nonzero(prior.lesion_numbers)
    points = scan.points_of(voxels)
    prior_points = motion.inverse()(prior.points_of(prior_voxels))
    owners = scan.lesion_numbers[voxels].astype(np.intp) - 1
    prior_lesions = prior.lesion_numbers[prior_voxels].astype(np.intp) - 1
    lesions = [*scan.lesions, *prior.lesions]
    prior_owners = _owners_of_prior(points, owners, prior_points, len(scan.lesions) + prior_lesions, lesions)
    prior_lesion_ml = np.take([lesion.volume_ml for lesion in prior.lesions], prior_lesions)
    prior_voxel_ml = prior_lesion_ml / np.bincount(prior_lesions)[prior_lesions]
    prior_outlined_ml = np.bincount(prior_owners, prior_voxel_ml, len(lesions))

    all_points, all_owners = np.hstack([points, prior_points]), np.concatenate([owners, prior_owners])
    if not len(all_owners):
        return []
    measured, voxel_mm = _points_around(scan, prior_points)
    measured_owners = all_owners[KDTree(all_points.T).query(measured.T)[1]]
    # Between this scan's slabs, so that interpolation blurs both scans alike.
    measured = np.hstack([measured + np.outer([step, 0, 0], voxel_mm) for step in (-0.25, 0.25)])
    measured_owners, voxel_mm = np.tile(measured_owners, 2), np.tile(voxel_mm, 2)
    now, before = _samples(scan, measured), _samples(prior, motion(measured))
    is_shown = _shows(scan, all_points) & _shows(prior, motion(all_points))
    is_usable = now.is_shown & before.is_shown & ~now.is_beside_bone & ~before.is_beside_bone

    results = []
    for owner in np.unique(all_owners):
        is_outlined = owner < len(scan.lesions)
        outlined_ml = lesions[owner].volume_ml if is_outlined else 0.0
        amounts = _amounts(now, before, is_usable & (measured_owners == owner), voxel_mm)
        volume_ml, prior_volume_ml = _volumes_ml(outlined_ml, float(prior_outlined_ml[owner]), amounts)
        outline = points[:, owners == owner] if is_outlined else prior_points[:, prior_owners == owner]
        prior_labels = {prior.lesions[index].label for index in np.unique(prior_lesions[prior_owners == owner])}
        result = Remeasured(
            lesion=lesions[owner],
            outlined_ml=outlined_ml,
            prior_outlined_ml=float(prior_outlined_ml[owner]),
            volume_ml=volume_ml,
            prior_volume_ml=prior_volume_ml,
            was_outlined=lesions[owner].label in prior_labels,
            is_shown_by_both=bool(is_shown[all_owners == owner].mean() >= LEAST_SHOWN),
            key_point=_middle_of_largest_section(scan, outline),
        )
        results.append(result)
    return results


def _owners_of_prior(
    points: Points, owners: Indices, prior_points: Points, prior_owners: Indices, lesions: list[OutlinedLesion]
) -> Indices:
    """Returns `prior_owners` with each point given to the nearest lesion of this scan, if its own lesion touches one.

    Two reads may part and name one haematoma differently, so a prior lesion may be shared out. But fluid never
    continues as blood: a fresh bleed into an old collection is new.
    """
    is_fluid = np.array([lesion.is_low_density for lesion in lesions], bool)
    shared_out = prior_owners.copy()
    for fluid in (False, True):
        ours, theirs = is_fluid[owners] == fluid, is_fluid[prior_owners] == fluid
        if ours.any() and theirs.any():
            distances_mm, nearest = KDTree(points[:, ours].T).query(prior_points[:, theirs].T)
            own = prior_owners[theirs]
            touches = np.isin(own, own[distances_mm < SAME_LESION_MM])
            shared_out[theirs] = np.where(touches, owners[ours][nearest], own)
    return shared_out


def _points_around(scan: ComparableScan, prior_points: Points) -> tuple[Points, NDArray[np.float64]]:
    """Returns the centres of this scan's voxels in and around both reads' outlines, and the thickness of each."""
    outlined = scan.lesion_numbers > 0
    last = np.reshape(outlined.shape, (3, 1)) - 1
    for step_mm in (-2, 2):  # a prior slab has a thickness, and may reach into two of these
        indices = scan.indices_of(prior_points + np.array([[step_mm], [0], [0]]))
        outlined[tuple(np.rint(indices).astype(np.intp).clip(0, last))] = True
    voxels = np.nonzero(spread(outlined, MEASURED_MARGIN_PX))
    return scan.points_of(voxels), np.take(scan.thickness_mm, voxels[0])


def _shows(scan: ComparableScan, points: Points) -> NDArray[np.bool_]:
    """Returns whether the scan has pixels at each point. Preprocessing has made air of whatever it could not read."""
    return scan.spans(points) & (scan.sample(scan.hu, points, outside=LOST_HU, order=0) > LOST_HU)


def _samples(scan: ComparableScan, points: Points) -> _Samples:
    smooth = ndimage.uniform_filter(scan.hu.clip(-20, BLOOD_MAX_HU).astype(np.float32), (1, 3, 3))
    return _Samples(
        contrast_hu=scan.sample(smooth, points) - scan.brain_hu,
        is_outlined=scan.sample((scan.lesion_numbers > 0).view(np.uint8), points) > 0.5,
        is_beside_bone=scan.sample(spread(scan.hu > BLOOD_MAX_HU, 1).view(np.uint8), points) > 0.01,
        is_shown=_shows(scan, points),
    )


def _amounts(
    now: _Samples, before: _Samples, chosen: NDArray[np.bool_], weights: NDArray[np.float64]
) -> tuple[float, float] | None:
    """Returns how much of the chosen points is as dense as the lesion in each scan, or None if density cannot tell."""
    outlined = [samples.contrast_hu[chosen & samples.is_outlined] for samples in (now, before)]
    levels_hu = [float(np.median(values)) for values in outlined if len(values) >= FEWEST_POINTS]
    if not levels_hu or min(np.abs(levels_hu)) < LEAST_CONTRAST_HU or levels_hu[0] * levels_hu[-1] < 0:
        return None

    def amount(samples: _Samples, level_hu: float) -> float:
        return float(np.interp(samples.contrast_hu[chosen] / level_hu, FULL_FROM, (0, 1)) @ weights[chosen])

    return amount(now, levels_hu[0]), amount(before, levels_hu[-1])


def _volumes_ml(
    outlined_ml: float, prior_outlined_ml: float, amounts: tuple[float, float] | None
) -> tuple[float, float]:
    """Returns the lesion's volume now and before: one as it was outlined, and the other in proportion to it."""
    if amounts is None:
        return outlined_ml, prior_outlined_ml
    now, before = amounts
    if not outlined_ml:
        return prior_outlined_ml * now / max(now, before, 1e-6), prior_outlined_ml
    least_ml, most_ml = sorted((outlined_ml, prior_outlined_ml))
    prior_ml = outlined_ml * before / now if now else prior_outlined_ml
    return outlined_ml, float(np.clip(prior_ml, least_ml / BEYOND_OUTLINES, most_ml * BEYOND_OUTLINES))


def _middle_of_largest_section(scan: ComparableScan, outline: Points) -> Points:
    """Returns the mean of the points in the slab that holds most of them."""
    slabs = np.rint(scan.indices_of(outline)[0]).astype(np.intp)
    return np.asarray(outline[:, slabs == np.bincount(slabs).argmax()].mean(1, keepdims=True))
