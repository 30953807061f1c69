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

Site = Literal[
    "frontal",
    "parietal",
    "temporal",
    "occipital",
    "basal_ganglia",  # with the thalamus
    "brainstem",
    "cerebellum",
    "falx",
    "tentorium",
    "basal_cisterns",
    "ventricles",
]
LOBES: tuple[Site, ...] = ("frontal", "parietal", "temporal", "occipital")
LesionShape = Literal["lens", "crescent", "layer", "sulcal", "rounded", "irregular", "speck"]
Density = Literal["hyperdense", "isodense", "hypodense", "mixed"]  # beside the brain's
Range = tuple[float, float]  # low and high
SPECK_ML = 0.5  # a smaller finding is named in the headline only if there is nothing larger
NOTABLE_SHIFT_MM = 3.0


class Volume(Record):
    """A head in HU. A slab is one source slice, or the mean of thin ones that together are about 5 mm thick."""

    hu: NDArray[np.int16]
    thickness_mm: list[float]  # the thickness that each slab stands for, along the normal
    slab_of_slice: list[int]  # for each source slice
    geometry: Geometry
    gaps: list[Reason]  # holes in the series, and images that could not be read
    blank_slices: list[int]  # of one value throughout: padding, or a failed copy
    bone_kernel: bool
    image_numbers: list[int] = Field(default_factory=list)  # the PACS's, of each source slice; empty if it has none
    sides_known: bool = True  # false if the header cannot be believed on which side is the patient's left
    warnings: list[str] = Field(default_factory=list)
    models: dict[str, str] = Field(default_factory=dict)

    @property
    def spacing_mm(self) -> tuple[float, float]:
        """Returns the distance between the upright rows, and between the upright columns."""
        return self.geometry.upright_spacing_mm

    @property
    def pixel_mm2(self) -> float:
        """Returns the area of one pixel."""
        return self.spacing_mm[0] * self.spacing_mm[1]

    def slice_of_slab(self, slab: int) -> int:
        """Returns the index of the middle one of the slab's source slices."""
        return self.slab_of_slice.index(slab) + self.slab_of_slice.count(slab) // 2

    def image_number(self, index: int) -> int | None:
        """Returns the PACS's number for a source slice, or None if the images are not numbered."""
        return self.image_numbers[index] if self.image_numbers else None


class CoarseMap(Record):
    """Values on a coarser grid, whose last two axes span `box` of the volume's pixels."""

    values: NDArray[Any]
    box: tuple[int, int, int, int]  # left, top, right, bottom; it may reach outside the volume

    def at(self, slabs: NDArray[np.intp], rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray[Any]:
        """Returns the values at these pixels of the volume, interpolated bilinearly, shaped (pixel, ...)."""
        left, top, right, bottom = self.box
        height, width = self.values.shape[-2:]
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
    """The skull's cavity, the midline, and the density and noise of the brain."""

    depth_mm: CoarseMap  # below the skull's inner surface; 0 in bone and negative outside the contour
    cavity: CoarseMap | None = None  # whether a cell is soft tissue inside the skull; older records lack it
    cavity_cm2: list[float]  # per slab
    midline_px: list[tuple[float, float]]  # per slab, a (row, column) on it
    leftward: tuple[float, float]  # the (row, column) unit vector from the midline to the patient's left
    brain_hu: float
    noise_hu: float


class Segmentation(Record):
    """The anatomy, and the networks' probabilities of blood and of its subtypes."""

    anatomy: Anatomy
    blood: NDArray[np.uint8]  # probability x 255, at full resolution
    subtypes: CoarseMap  # (slab, subtype, row, column): the probability of each, given blood
    slab_scores: NDArray[np.float32]  # (slab, 6): any blood, then each subtype
    models: dict[str, str]


class Outline(Record):
    """The voxels that clustering has outlined as blood."""

    blood: NDArray[np.bool_]


class Size(Record):
    """How large a bleed is. A range or an error is None if it has not been measured for the networks in use.

    An error is the distance to the further end of its range.
    """

    volume_ml: float
    volume_error_ml: float | None = None
    volume_range_ml: Range | None = None
    thickness_mm: float | None = None  # the greatest, of extra-axial blood
    thickness_error_mm: float | None = None
    thickness_range_mm: Range | None = None
    thickness_slice: int | None = None


class Appearance(Record):
    """Where a bleed lies and how it appears. Reports of version 0.1.0 have none of this."""

    site: Site | None = None  # None if the scan shows too little of the head to tell
    further_lobes: list[Site] = Field(default_factory=list)  # into which it reaches from the lobe in `site`
    shape: LesionShape | None = None
    density: Density | None = None


class Lesion(Size, Appearance):
    """One connected region of blood."""

    key_slice: int
    key_image: int | None = None


class SecondOpinion(Record):
    """The subtype that the KD-Tree forest gives a lesion by its shape and place alone."""

    label: str
    similar_cases: list[str]  # the subtypes of the most similar training regions, nearest first


class Bleed(Size, Appearance, Finding):
    """The blood of one subtype on one side. Appearance, key slice and rule are those of its largest lesion."""

    volume_is_lower_bound: bool
    key_slice: int  # index into `slice_scores` and the mask
    key_image: int | None = None  # the PACS's number for that slice
    mean_hu: float
    rule: str
    lesions: list[Lesion]
    second_opinion: SecondOpinion

    @property
    def is_low_density(self) -> bool:
        """Returns whether this is a collection of fluid or old blood, which is not called a haemorrhage."""
        return self.label == "subdural" and self.density == "hypodense"

    @property
    def is_speck(self) -> bool:
        """Returns whether this is too little to stand in the headline beside a larger finding."""
        return self.volume_ml < SPECK_ML


class AirOutline(Record):
    """A closed line around air, on one source slice or on the thin ones that were read as one slab."""

    first_slice: int
    slices: int
    points: list[tuple[float, float]]  # (column, row) in the source's pixels, from the first pixel's outer corner

    def lies_on(self, source_slice: int) -> bool:
        """Returns whether the outline belongs on this slice, counted from 0 at the foot."""
        return self.first_slice <= source_slice < self.first_slice + self.slices


class IntracranialAir(Finding):
    """All the air inside the skull. Its score is the greatest share of a pocket's surroundings that is brain."""

    is_bilateral: bool  # it then has no `side`
    volume_ml: float
    volume_is_lower_bound: bool
    key_slice: int
    outlines: list[AirOutline]  # from the foot; on each slice the longest first


class MidlineShift(Measurement):
    """How far the brain's midline lies from the skull's."""

    name: str = "midline_shift"
    unit: str = "mm"
    toward: Literal["left", "right"] | None  # the patient's; None at 0 mm, and if the sides are unknown
    key_slice: int

    @property
    def is_notable(self) -> bool:
        """Returns whether the shift is beyond what normal heads measure, and so stands in the headline."""
        return self.value >= NOTABLE_SHIFT_MM


class Caliper(Record):
    """A line along which a length was measured, to be drawn on the pictures."""

    kind: Literal["thickness", "shift", "midline", "candidate"]  # a candidate is a box, given by opposite corners
    slab: int
    ends_px: list[tuple[float, float]]  # two of (row, column)
    text: str = ""


class Diagnosis(Record):
    """The verdict on a head CT, with the mask and the slabs that its picture shows."""

    verdict: Verdict
    mask: NDArray[np.uint8]  # 0, or 1 + the subtype's index
    lesion_numbers: NDArray[np.uint16] | None = None  # 0, or from 1 through the findings' lesions in order
    key_slabs: list[int]  # the most informative first
    rulers: list[Caliper] = Field(default_factory=list)
