"""Drawn images with known answers, for trying Readroom without a patient's data."""

from collections.abc import Collection

from pydicom import Dataset

from shared.phantoms.dental import Dentition, draw_panoramic
from shared.phantoms.head_ct import Haematoma, head_series


def head_ct(bleed: bool = True, size_px: int = 256) -> list[Dataset]:
    """Returns 36 slices of a drawn head CT, 5 mm apart. The bleed is 14.5 ml, in the brain's left side."""
    return head_series(Haematoma() if bleed else None, size_px=size_px)


def panoramic(missing: Collection[int] = (), caries: Collection[int] = (), impacted: Collection[int] = ()) -> Dataset:
    """Returns a drawn panoramic X-ray of 700 by 1,400 pixels, with these conditions on teeth of these FDI numbers."""
    return draw_panoramic(Dentition(missing=missing, caries=caries, impacted=impacted)).dataset()
