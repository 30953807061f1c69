"""Finds the rigid motion between two scans of one head, and measures how well it brings their skulls together."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import SimpleITK
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

from shared.imaging.sections import BONE_MIN_HU
from shared.records.comparable_scan import ComparableScan, Points

GRID_MM = 2.5
HEAD_RADIUS_MM = 105  # around the cavity's centre; further off lie the jaw and the neck, which move by themselves
SKULL_WINDOW_HU = (-100, 300)  # in it, air, brain and bone differ, and a growing bleed hardly counts
START_NODS_DEGREES = (-30, -15, 0, 15, 30)
START_HEIGHTS_MM = range(-60, 61, 15)  # a partial scan's centre is not the head's
SEARCH_POINTS = 2500  # at which the skulls are compared during the search
CHECK_POINTS = 12_000  # and after it
MM_PER_VERSOR = 150.0  # about how far the skull moves for a change of 1 in a versor, which holds half the angle
MOST_ITERATIONS = 60
LEAST_OVERLAP = 0.5  # of the shorter scan


@dataclass(frozen=True)
class Motion:
    """A rotation followed by a shift, from one scan's millimetres to another's."""

    rotation: NDArray[np.float64]  # (3, 3)
    shift_mm: NDArray[np.float64]

    def __call__(self, points: Points) -> Points:
        """Returns the points in the other scan."""
        return self.rotation @ points + self.shift_mm[:, None]

    def inverse(self) -> "Motion":
        """Returns the motion back."""
        return Motion(self.rotation.T, -self.rotation.T @ self.shift_mm)


@dataclass(frozen=True)
class _Skull:
    """A scan in the skull's window, on a regular grid of GRID_MM."""

    values: NDArray[np.float32]
    origin_mm: NDArray[np.float64]
    shown: NDArray[np.bool_]  # the slabs of the grid that the scan has

    def at(self, points: Points) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Returns the values at these points, and whether the scan shows each."""
        indices = (points - self.origin_mm[:, None]) / GRID_MM
        values = ndimage.map_coordinates(self.values, indices, order=1, cval=np.nan)
        return values, np.isfinite(values) & self.shown.take(np.rint(indices[0]).astype(int), mode="clip")

    def image(self, values: NDArray[Any]) -> SimpleITK.Image:
        """Returns values on this grid as an image whose physical axes are the scan's, in their order."""
        image = SimpleITK.GetImageFromArray(np.ascontiguousarray(values.T))
        image.SetSpacing([GRID_MM] * 3)
        image.SetOrigin(self.origin_mm.tolist())
        return image


def register(scan: ComparableScan, prior: ComparableScan) -> tuple[Motion, float]:
    """Returns the motion from `scan` to `prior`, and the correlation of their skulls after it."""
    fixed, moving = _skull_of(scan), _skull_of(prior)
    points = _points_near_bone(fixed, scan.centre_mm)
    starts = _starts(scan, prior)
    start = max(starts, key=lambda motion: _correlation(fixed, moving, motion, points[:, :SEARCH_POINTS]))
    if not _correlation(fixed, moving, start, points):  # the library raises an error for scans that do not meet
        return start, 0
    motion = _refine(fixed, moving, start, scan.centre_mm)
    return motion, _correlation(fixed, moving, motion, points)


def _skull_of(scan: ComparableScan) -> _Skull:
    low_hu, high_hu = SKULL_WINDOW_HU
    windowed = scan.hu.clip(low_hu, high_hu).astype(np.float32)
    block_px = [1, *(round(GRID_MM / spacing) or 1 for spacing in scan.spacing_mm)]
    start_mm = np.subtract(scan.centre_mm, HEAD_RADIUS_MM)
    end_mm = np.add(scan.centre_mm, HEAD_RADIUS_MM)
    start_mm[0], end_mm[0] = max(start_mm[0], scan.origins_mm[0, 0]), min(end_mm[0], scan.origins_mm[-1, 0])
    grid = np.array(np.meshgrid(*map(np.arange, start_mm, end_mm, [GRID_MM] * 3), indexing="ij"))
    values = scan.sample(ndimage.uniform_filter(windowed, block_px), grid.reshape(3, -1), low_hu)
    is_blank = windowed.max((1, 2)) == low_hu  # it could not be read, or lies above the head
    axis = grid[:, :, 0, 0]
    beside_blank = np.interp(axis[0], scan.origins_mm[:, 0], is_blank) > 0
    smooth = ndimage.gaussian_filter(values.reshape(grid.shape[1:]), 0.7)
    return _Skull(smooth, start_mm, scan.spans(axis) & ~beside_blank)


def _near_bone(skull: _Skull, centre_mm: tuple[float, float, float]) -> NDArray[np.bool_]:
    """Returns the voxels in and beside the skull's bones. A mean over the whole head would hide a misfit there."""
    near = ndimage.maximum_filter(skull.values > BONE_MIN_HU, 5) & skull.shown[:, None, None]
    offsets_mm = (np.argwhere(near) * GRID_MM + skull.origin_mm) - centre_mm
    near[near] = np.linalg.norm(offsets_mm, axis=1) < HEAD_RADIUS_MM
    return np.asarray(near)


def _points_near_bone(skull: _Skull, centre_mm: tuple[float, float, float]) -> Points:
    voxels = np.random.default_rng(0).permutation(np.argwhere(_near_bone(skull, centre_mm)))
    return np.asarray((voxels[:CHECK_POINTS] * GRID_MM + skull.origin_mm).T)


def _starts(scan: ComparableScan, prior: ComparableScan) -> list[Motion]:
    """Returns motions that bring the two midlines and centres together, with several nods and heights."""
    starts = []
    for nod, height_mm in product(START_NODS_DEGREES, START_HEIGHTS_MM):
        # About the slab axis to face up, about the column axis to nod, and back to the prior's turn.
        rotation = Rotation.from_euler("xzx", [scan.turn_degrees, nod, -prior.turn_degrees], degrees=True).as_matrix()
        starts.append(Motion(rotation, np.add(prior.centre_mm, (height_mm, 0, 0)) - rotation @ scan.centre_mm))
    return starts


def _correlation(fixed: _Skull, moving: _Skull, motion: Motion, points: Points) -> float:
    """Returns the correlation of the two scans at these points, or 0 if they have too few of them in common."""
    ours, _ = fixed.at(points)
    theirs, is_shown = moving.at(motion(points))
    possible_share = min(1, moving.shown.sum() / fixed.shown.sum())
    if is_shown.sum() <= LEAST_OVERLAP * possible_share * len(is_shown) or not np.ptp(theirs[is_shown]):
        return 0
    return float(np.corrcoef(ours[is_shown], theirs[is_shown])[0, 1])


def _refine(fixed: _Skull, moving: _Skull, start: Motion, centre_mm: tuple[float, float, float]) -> Motion:
    """Returns the motion near `start` at which the skulls correlate best."""
    transform = SimpleITK.VersorRigid3DTransform()
    transform.SetCenter(centre_mm)
    transform.SetMatrix(start.rotation.ravel().tolist())
    transform.SetTranslation((start.shift_mm + start.rotation @ centre_mm - centre_mm).tolist())
    near_bone = _near_bone(fixed, centre_mm)
    is_shown = np.broadcast_to(moving.shown[:, None, None], moving.values.shape)

    method = SimpleITK.ImageRegistrationMethod()
    method.SetNumberOfThreads(1)  # sums from several threads differ from run to run
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(fixed.image(near_bone.astype(np.uint8)))
    method.SetMetricMovingMask(moving.image(is_shown.astype(np.uint8)))
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1, SEARCH_POINTS / near_bone.sum()), seed=1)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(SimpleITK.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=4.0,
        minStep=0.05,
        numberOfIterations=MOST_ITERATIONS,
        relaxationFactor=0.6,
        gradientMagnitudeTolerance=1e-12,
    )
    method.SetOptimizerScales([MM_PER_VERSOR**2] * 3 + [1.0] * 3)
    method.SetInitialTransform(transform, inPlace=True)
    method.Execute(fixed.image(fixed.values), moving.image(moving.values))
    rotation = np.reshape(transform.GetMatrix(), (3, 3))
    return Motion(rotation, np.array(transform.TransformPoint((0.0, 0.0, 0.0))))
