"""Makes a second scan from a real one: turned, resliced and noisier, and perhaps with a lesion grown."""

import nibabel
import numpy as np
import SimpleITK
from numpy.typing import NDArray
from scipy import ndimage

from shared.imaging.sections import BLOOD_MAX_HU, spread
from shared.records.head_ct import Volume

MOST_DEGREES = (10, 5, 20)  # of nodding, of an ear toward a shoulder, and of turning about the scanner's axis
MOST_SHIFT_MM = 5
NOISE_HU = 3
FADES_OVER_MM = 15  # the brain around a grown lesion is pushed aside over this distance


def rescanned(hu: NDArray[np.int16], volume: Volume, rng: np.random.Generator) -> bytes:
    """Returns a NIfTI file of `hu`, which is on the grid of `volume`, as if the head had lain differently."""
    spacing_mm = (*volume.spacing_mm[::-1], float(np.median(volume.thickness_mm)))
    image = SimpleITK.GetImageFromArray(hu.astype(np.float32))
    image.SetSpacing(spacing_mm)
    centre = image.TransformContinuousIndexToPhysicalPoint([size / 2 for size in image.GetSize()])
    angles = np.radians(rng.uniform(-1, 1, 3) * MOST_DEGREES)
    motion = SimpleITK.Euler3DTransform(centre, *angles, rng.uniform(-MOST_SHIFT_MM, MOST_SHIFT_MM, 3).tolist())
    moved = SimpleITK.Resample(image, motion, SimpleITK.sitkLinear, useNearestNeighborExtrapolator=True)
    values = SimpleITK.GetArrayFromImage(moved)
    values += NOISE_HU * rng.standard_normal(values.shape, np.float32)
    affine = np.diag([-spacing_mm[0], -spacing_mm[1], spacing_mm[2], 1])
    return nibabel.Nifti1Image(np.rint(values).astype(np.int16).T, affine).to_bytes()


def grown(volume: Volume, lesion: NDArray[np.bool_], factor: float) -> NDArray[np.int16]:
    """Returns the volume's HU with the lesion's border pushed outward in each slice, to `factor` times its volume.

    The lesion keeps its density and its edge, and the skull stays where it is.
    """
    slabs = np.flatnonzero(lesion.any((1, 2)))
    pushes = [_push(volume.hu[slab], lesion[slab], volume.spacing_mm) for slab in slabs]

    def source_of(index: int, distance_mm: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Returns for each pixel that moves where it is, and where it takes its value from."""
        pixels, step_px, is_clear_of_bone = pushes[index]
        source = np.rint(pixels - distance_mm * step_px).astype(np.intp)
        source = source.clip(0, np.reshape(lesion.shape[1:], (2, 1)) - 1)
        may_move = is_clear_of_bone[tuple(source)]
        return pixels[:, may_move], source[:, may_move]

    def pushed(values: NDArray, distance_mm: float) -> NDArray:
        result = values[slabs]
        for index, slab in enumerate(slabs):
            pixels, source = source_of(index, distance_mm)
            result[index][tuple(pixels)] = values[slab][tuple(source)]
        return result

    low_mm, high_mm = 0.0, FADES_OVER_MM / 2
    for _ in range(9):
        distance_mm = (low_mm + high_mm) / 2
        if pushed(lesion, distance_mm).sum() < factor * lesion.sum():
            low_mm = distance_mm
        else:
            high_mm = distance_mm
    hu = volume.hu.copy()
    hu[slabs] = pushed(volume.hu, high_mm)
    return hu


def _push(
    hu: NDArray[np.int16], lesion: NDArray[np.bool_], spacing_mm: tuple[float, float]
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.bool_]]:
    """Returns the (2, n) pixels that move, their steps for each millimetre of growth, and where bone's blur ends."""
    is_soft = hu < BLOOD_MAX_HU
    is_clear_of_bone = ~spread(~is_soft, 3)
    outside_mm = ndimage.distance_transform_edt(~lesion, spacing_mm)
    # Bone counts as inside, so that a collection grows away from the skull and stays against it.
    inside_mm = ndimage.distance_transform_edt(lesion | ~is_clear_of_bone, spacing_mm)
    signed_mm = ndimage.gaussian_filter(np.where(lesion, -inside_mm, outside_mm), 2)
    parts, _ = ndimage.label(is_soft & (outside_mm < FADES_OVER_MM))
    moves = np.isin(parts, parts[lesion & is_soft])
    outward = np.array(np.gradient(signed_mm, *spacing_mm))[:, moves].clip(-1, 1)
    step_px = outward * (1 - outside_mm[moves] / FADES_OVER_MM) / np.reshape(spacing_mm, (2, 1))
    return np.array(np.nonzero(moves)), step_px, is_clear_of_bone
