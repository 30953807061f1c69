"""A NIfTI volume as slices in HU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.preprocessing.ct_slices import Slices
from shared.errors import DeclinedError
from shared.imaging.ct_frames import AIR_HU, LIKE_AIR_HU, clamped, padding_of, rescaled_to_hu
from shared.imaging.geometry import Geometry
from shared.imaging.nifti import nifti_header, stored_voxels
from shared.records.images import ImageHeader, Originals

MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
FILLED_CORNERS = 0.1  # the share of the slices' corners that are zero in a volume that a tool has filled
SAME_WITHIN_MM = 0.5  # at any corner of the volume; the qform's quaternion is rounded


def nifti_slices(image: ImageHeader, originals: Originals, axis_rank: int = 0) -> Slices:
    """Returns the slices across the axis that the header puts nearest to foot-to-head.

    With an `axis_rank` of 1 or 2 they are across one of the other axes, for a header that proves wrong on that.
    """
    nifti = nifti_header(originals.read(image))  # intake has checked the voxels
    header = nifti.header
    shape = (*nifti.shape, 1, 1)
    if np.prod(shape[3:]) > 1 or nifti.get_data_dtype().kind not in "iuf":
        raise DeclinedError("not_a_volume", f"{image.name}: it is not a single volume of grey values.")
    mm_per_unit = MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
    affine = np.diag([-1.0, -1.0, 1.0]) @ nifti.affine[:3] * mm_per_unit
    if not (header["sform_code"] or header["qform_code"]) or not abs(np.linalg.det(affine[:, :3])) > 0:
        raise DeclinedError("no_geometry", f"{image.name}: it has no sform or qform, so left and right are unknown.")
    spacing = np.linalg.norm(affine[:, :3], axis=0)
    directions = affine[:, :3] / spacing
    through = int(np.argsort(-np.abs(directions[2]), kind="stable")[axis_rank])
    across, down = (axis for axis in range(3) if axis != through)
    order = range(shape[through])[:: 1 if directions[2, through] >= 0 else -1]
    geometry = Geometry(
        orientation=[*directions[:, across], *directions[:, down]],
        spacing_mm=(spacing[down], spacing[across]),
        positions_mm=[tuple(affine[:, 3] + index * affine[:, through]) for index in order],
    )
    stored = stored_voxels(nifti).transpose(through, down, across)
    scaling = nifti.dataobj.slope, nifti.dataobj.inter
    is_filled = _is_filled_with_zeros(stored[:, ::4, ::4] * np.float32(scaling[0]) + np.float32(scaling[1]))

    def hu(index: int) -> NDArray[np.float32]:
        values = rescaled_to_hu(stored[order[index]], 8 * stored.itemsize, *scaling)
        if is_filled and values.any():  # a slice that is all zeros may be a lost one
            values[padding_of(values, 0)] = AIR_HU
        return clamped(values)

    warnings, mirrored = _compare_qform_with_sform(header, shape[:3], mm_per_unit)
    unstated: list[float | None] = [None if len(order) > 1 else spacing[through]] * len(order)
    return Slices(geometry, (shape[down], shape[across]), unstated, [], 0, hu, warnings, sides_known=not mirrored)


def _is_filled_with_zeros(hu: NDArray[np.floating[Any]]) -> bool:
    """Returns whether a tool that masked or turned this CT filled the rest with its default of 0, which is water.

    Air, if only the sinuses', tells such a CT from an MR image.
    """
    corners = hu[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    return bool(np.mean(corners == 0) > FILLED_CORNERS and np.any(hu < LIKE_AIR_HU))


def _compare_qform_with_sform(header: Any, shape: tuple[int, ...], mm_per_unit: float) -> tuple[list[str], bool]:
    """Returns a warning if the header's two geometries disagree, and whether they mirror each other."""
    if not (header["sform_code"] and header["qform_code"]):
        return [], False
    try:
        qform, sform = header.get_qform(), header.get_sform()
    except ValueError:  # its quaternion is no rotation
        return ["The file's qform is invalid, so it could not be held against the sform, which was used."], False
    if np.linalg.det(qform) * np.linalg.det(sform) < 0:
        return ["The file's qform and sform mirror each other, so no side is given."], True
    corners = np.array([(*corner, 1) for corner in np.ndindex(2, 2, 2)]) * (*np.subtract(shape, 1), 1)
    apart_mm = np.linalg.norm(corners @ (qform - sform).T, axis=1).max() * mm_per_unit
    if not apart_mm <= SAME_WITHIN_MM:
        return [f"The file's qform and sform disagree by up to {apart_mm:.0f} mm. The sform was used."], False
    return [], False
