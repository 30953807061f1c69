"""The outline of the body and of the brain in each slab, on a coarse grid. The checks of a head CT start from them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from shared.imaging.sections import IN_PLANE, Sections, largest_per_slice, opened, sections_of

OUTLINE_BLOCK_MM = 3


@dataclass(frozen=True)
class Outlines:
    """The body and the brain, as masks indexed (slab, row, column) in the blocks of `sections`."""

    sections: Sections
    body: NDArray[np.bool_]  # with the air that it encloses
    brain: NDArray[np.bool_]  # the largest piece of soft tissue that bone walls in

    @property
    def body_cm2(self) -> NDArray[np.float64]:
        """Returns the body's area in each slab."""
        return self.sections.area_cm2(self.body)

    @property
    def brain_cm2(self) -> NDArray[np.float64]:
        """Returns the brain's area in each slab."""
        return self.sections.area_cm2(self.brain)


def outlines_of(hu: NDArray[np.int16], spacing_mm: tuple[float, float]) -> Outlines:
    """Returns the body and the brain in slabs of HU, indexed (slab, row, column)."""
    sections = sections_of(hu, spacing_mm, OUTLINE_BLOCK_MM)
    body = ndimage.binary_fill_holes(sections.body, IN_PLANE)
    return Outlines(sections, body, largest_per_slice(opened(sections.walled_in, 2)))
