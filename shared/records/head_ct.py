"""What the stages of a head CT pass on. Arrays are indexed (slab, row, column), upright, from foot to head."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from shared.imaging.geometry import Geometry
from shared.records.base import Record
from shared.records.report import Finding, Measurement, Reason, Verdict

SUBTYPES = ("epidural", "subdural", "subarachnoid", "intraparenchymal", "intraventricular")
EXTRA_AXIAL = SUBTYPES[:2]  # those whose thickness is measured


class Volume(Record):
    """A head in HU. A slab is one source slice, or the mean of thin ones that together are about 5 mm thick."""

    hu: NDArray[np.int16]
    thickness_mm: list[float]  # that each slab stands for, along the normal
    slab_of_slice: list[int]  # for each source slice
    geometry: Geometry
    gaps: list[Reason]  # holes in the series, and images that could not be read
    blank_slices: list[int]  # of one value throughout: padding, or a failed copy
    bone_kernel: bool
    sides_known: bool = True  # false if the header cannot be believed on which side is the patient's left
    warnings: list[str] = Field(default_factory=list)
    models: dict[str, str] = Field(default_factory=dict)

    @property
    def spacing_mm(self) -> tuple[float, float]:
        return self.geometry.upright_spacing_mm

    @property
    def pixel_mm2(self) -> float:
        return self.spacing_mm[0] * self.spacing_mm[1]

    def slice_of_slab(self, slab: int) -> int:
        """The middle one of the slab's source slices."""
        return self.slab_of_slice.index(slab) + self.slab_of_slice.count(slab) // 2


class CoarseMap(Record):
    """Values on a coarser grid, whose last two axes span `box` of the volume's pixels."""

    values: NDArray[Any]
    box: tuple[int, int, int, int]  # left, top, right, bottom; it may reach outside the volume

    def at(self, slabs: NDArray[np.intp], rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray[Any]:
        """The values at these pixels of the volume, interpolated, one per pixel along the first axis."""
        (left, top, right, bottom), (height, width) = self.box, self.values.shape[-2:]
        y = np.clip((rows - top + 0.5) * height / (bottom - top) - 0.5, 0, height - 1)
        x = np.clip((columns - left + 0.5) * width / (right - left) - 0.5, 0, width - 1)
        corners = (
            self.values[slabs, ..., np.minimum(row, height - 1), np.minimum(column, width - 1)].T
            * ((1 - np.abs(y - row)) * (1 - np.abs(x - column)))
            for row in (y.astype(np.intp), y.astype(np.intp) + 1)
            for column in (x.astype(np.intp), x.astype(np.intp) + 1)
        )
        return np.asarray(sum(corners)).T


class Anatomy(Record):
    depth_mm: CoarseMap  # below the skull's inner surface; 0 in bone and negative outside the contour
    cavity_cm2: list[float]  # per slab
    midline_px: list[tuple[float, float]]  # per slab, a (row, column) on it
    leftward: tuple[float, float]  # the (row, column) unit vector from the midline to the patient's left
    brain_hu: float
    noise_hu: float


class Segmentation(Record):
    anatomy: Anatomy
    blood: NDArray[np.uint8]  # probability x 255, at full resolution
    subtypes: CoarseMap  # (slab, subtype, row, column): the probability of each, given blood
    slab_scores: NDArray[np.float32]  # (slab, 6): any blood, then each subtype
    models: dict[str, str]


class Outline(Record):
    blood: NDArray[np.bool_]


class Size(Record):
    """An error is None if it has not been measured for the network in use."""

    volume_ml: float
    volume_error_ml: float | None = None
    thickness_mm: float | None = None  # the greatest, of extra-axial blood
    thickness_error_mm: float | None = None
    thickness_slice: int | None = None


def plus_or_minus(error: float | None, unit: str, digits: int = 1) -> str:
    """To follow a figure. It is never rounded down to nothing."""
    return "" if error is None else f" (±{max(error, 10**-digits):.{digits}f} {unit})"


class Lesion(Size):
    key_slice: int


class SecondOpinion(Record):
    label: str
    similar_cases: list[str]  # the subtypes of the most similar training regions, nearest first


class Bleed(Size, Finding):
    """The blood of one subtype on one side. Density, key slice and rule are those of its largest lesion."""

    volume_is_lower_bound: bool
    key_slice: int  # index into `slice_scores` and the mask
    mean_hu: float
    rule: str
    lesions: list[Lesion]
    second_opinion: SecondOpinion


class MidlineShift(Measurement):
    name: str = "midline_shift"
    unit: str = "mm"
    toward: Literal["left", "right"] | None  # the patient's; None at 0 mm, and if the sides are unknown
    key_slice: int


class Caliper(Record):
    """Where a length was measured, for the pictures."""

    kind: Literal["thickness", "shift", "midline"]
    slab: int
    ends_px: list[tuple[float, float]]  # two of (row, column)
    text: str = ""


class Diagnosis(Record):
    verdict: Verdict
    mask: NDArray[np.uint8]  # 0, or 1 + the subtype's index
    key_slabs: list[int]  # most telling first
    rulers: list[Caliper] = Field(default_factory=list)
