"""Is it a head? Judged from the pixels, since body-part tags are often absent or wrong."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from shared.imaging.sections import IN_PLANE, largest_per_slice, opened, sections_of

SMALLEST_CRANIUM_CM2 = 25
SMALLEST_BRAIN_CM2 = 70
LARGEST_HEAD_CM2 = 450  # a large adult's is about 300
LONGEST_WITHOUT_CRANIUM_MM = 70


def why_not_a_head(
    hu: NDArray[np.int16], spacing_mm: tuple[float, float], length_mm: float, labelled_head: bool | None
) -> str | None:
    """A few slices of the face or the vertex show no cranium either, and get the benefit of the doubt."""
    sections = sections_of(hu, spacing_mm, block_mm=3)
    body_cm2 = sections.area_cm2(sections.body)
    filled = ndimage.binary_fill_holes(sections.body, IN_PLANE)
    filled_cm2 = sections.area_cm2(filled)
    cranium_cm2 = sections.area_cm2(largest_per_slice(opened(sections.walled_in, 2)))
    # After a craniectomy the wall is open, but only a brain is so large and so evenly less dense than muscle.
    brain_cm2 = sections.area_cm2(largest_per_slice(opened((sections.hu > 0) & (sections.hu < 45), 3)))
    walled = (cranium_cm2 > SMALLEST_CRANIUM_CM2) & (cranium_cm2 > 0.4 * filled_cm2)
    open_skull = (brain_cm2 > SMALLEST_BRAIN_CM2) & (brain_cm2 > 0.55 * filled_cm2) & sections.bone.any((1, 2))
    if np.any((walled | open_skull) & (filled_cm2 < LARGEST_HEAD_CM2)):
        return None
    if filled_cm2.max() > LARGEST_HEAD_CM2:
        return "the body is too wide for a head"
    if np.any(filled_cm2 - body_cm2 > np.maximum(0.25 * filled_cm2, 30)):
        return "it shows lungs"
    if np.concatenate([filled[:, [0, -1]].ravel(), filled[:, :, [0, -1]].ravel()]).mean() > 0.5:
        return "it shows a small field inside the body"
    if labelled_head is False or (length_mm > LONGEST_WITHOUT_CRANIUM_MM and not labelled_head):
        return "no slice shows a skull around a brain"
    return None
