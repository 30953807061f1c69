"""Whether a scan shows the whole head well enough for "nothing detected" to mean something."""

import numpy as np

from shared.records.head_ct import Anatomy, Volume
from shared.records.report import Reason

VERTEX_CM2 = 40  # real scans often stop a slice or two short of the top
BASE_SHARE = 0.4  # of the widest section: the posterior and middle fossae are smaller than that
SHORTEST_CAVITY_MM = 75
SMALLEST_WIDEST_CM2 = 50
CAVITY_CM2 = 3  # less is a speck
BONE_KERNEL_NOISE_HU = 16
METAL_HU, METAL_MM2 = 3000, 10


def missing_parts(volume: Volume, anatomy: Anatomy) -> list[Reason]:
    if len(volume.slab_of_slice) == 1:
        return [Reason(code="single_slice", message="Only one slice was received.")]
    area = np.array(anatomy.cavity_cm2)
    length_mm = float(np.sum(volume.thickness_mm, where=area > CAVITY_CM2))
    lacking = []
    if area[0] > BASE_SHARE * area.max():
        lacking.append("the skull base")
    if area[-1] > CAVITY_CM2 and not (len(area) > 1 and area[-1] < min(VERTEX_CM2, area[-2])):
        lacking.append("the vertex")
    if area.max() < SMALLEST_WIDEST_CM2 or (not lacking and length_mm < SHORTEST_CAVITY_MM):
        message = "The scan shows too little of the cranial cavity."
    elif lacking:
        message = f"The scan does not reach {' or '.join(lacking)}."
    else:
        return volume.gaps
    return [*volume.gaps, Reason(code="partial_head", message=message)]


def poor_quality(volume: Volume, anatomy: Anatomy) -> list[Reason]:
    if volume.bone_kernel:
        return [Reason(code="bone_kernel", message="Only a bone kernel was received; its noise can hide blood.")]
    if anatomy.noise_hu > BONE_KERNEL_NOISE_HU:
        message = f"The brain is as noisy as with a bone kernel ({anatomy.noise_hu:.0f} HU), which can hide blood."
        return [Reason(code="bone_kernel", message=message)]
    return []


def cautions(volume: Volume, anatomy: Anatomy) -> list[str]:
    warnings = []
    if CAVITY_CM2 < anatomy.cavity_cm2[-1] < VERTEX_CM2 and not missing_parts(volume, anatomy):
        warnings.append("The scan stops just short of the vertex; it is counted as whole.")
    at_brain = [hu for hu, area in zip(volume.hu, anatomy.cavity_cm2, strict=True) if area > CAVITY_CM2]
    if any(np.count_nonzero(hu >= METAL_HU) * volume.pixel_mm2 > METAL_MM2 for hu in at_brain):
        warnings.append("There is metal at the level of the brain; its streaks can hide or mimic blood.")
    return warnings
