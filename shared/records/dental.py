"""What the stages of the dental read hand to each other.

Boxes are (x0, y0, x1, y1) on pixel edges. Arrays of a mouth share one grid, on which teeth have a standard size.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from shared.records.base import Record
from shared.records.report import Finding, Measurement, Side, Verdict

Box = tuple[float, float, float, float]
PixelBox = tuple[int, int, int, int]
Kind = Literal["panoramic", "intraoral"]
Condition = Literal["caries", "impacted_tooth", "root_fracture"]

# Each arch from left to right in a panoramic, which shows the patient's right on the left.
UPPER_ARCH = (*range(18, 10, -1), *range(21, 29))
LOWER_ARCH = (*range(48, 40, -1), *range(31, 39))
ARCHES = UPPER_ARCH + LOWER_ARCH
UNNUMBERED = 255
GATE_NETWORK = "dental_gate.onnx"
TOOTH_NETWORK = "dental_teeth.onnx"
LESION_NETWORK = "dental_lesions.onnx"
NETWORKS = (GATE_NETWORK, TOOTH_NETWORK, LESION_NETWORK)
DENTAL_MODALITIES = {"PX", "IO"}
CONDITIONS: tuple[Condition, ...] = ("caries", "impacted_tooth", "root_fracture")
# Root fracture was learnt from broken teeth.
WORDING = {
    "caries": "caries",
    "impacted_tooth": "impacted tooth",
    "missing_tooth": "missing tooth",
    "root_fracture": "broken crown or root",
    "bone_loss": "bone loss",
}


class MountedImage(Record):
    """One image of a mount. They are numbered from 1, in rows from the top left."""

    box: PixelBox  # in the source's pixels
    standard: np.ndarray | None = None  # uint8, as the networks read it; None if it cannot be read
    not_read: str = ""  # why it cannot be read; empty if it can


class Radiograph(Record):
    """A decoded dental radiograph or mount, and how it was turned to stand upright."""

    grey: np.ndarray  # uint8, upright, dense matter bright, perhaps reduced; in the source's tones, for people
    standard: np.ndarray | None = None  # the same with a standard histogram, for the networks; a mount has none
    mounted: list[MountedImage] = Field(default_factory=list)  # empty unless it is a mount
    kind: Kind
    source_shape: tuple[int, int]
    quarter_turns: int = 0  # anticlockwise, from the source to `grey`
    mirrored: bool = False  # after turning
    inverted: bool = False  # the source showed dense matter dark
    sides_tagged: bool = False  # a panoramic's left and right come from its tags, not from convention
    side: Side | None = None  # of an intraoral image, if its tags say
    age_years: float | None = None

    @property
    def upright_shape(self) -> tuple[int, int]:
        """Returns the source's rows and columns after turning."""
        return self.source_shape[::-1] if self.quarter_turns % 2 else self.source_shape

    def as_source(self, upright: np.ndarray) -> np.ndarray:
        """Returns an upright (rows, columns) array turned and mirrored back to lie as the source does."""
        return np.rot90(upright[:, ::-1] if self.mirrored else upright, -self.quarter_turns)

    def source_box(self, box: Box) -> PixelBox:
        """Returns a box in the pixels of `grey` as a box in the source's pixels."""
        corners = np.clip(np.reshape(box, (2, 2)) / self.grey.shape[::-1], 0, 1)
        if self.mirrored:
            corners[:, 0] = 1 - corners[:, 0]
        for _ in range(self.quarter_turns):
            corners = np.column_stack([1 - corners[:, 1], corners[:, 0]])
        x0, y0, x1, y1 = (np.sort(corners, axis=0) * self.source_shape[::-1]).round().astype(int).ravel().tolist()
        return x0, y0, x1, y1


class Mouth(Record):
    """The part of a radiograph that holds teeth, as the networks see it. Tooth k has label k + 1 and row k."""

    box: Box  # in the radiograph's pixels
    grey: np.ndarray  # uint8
    tooth_probability: np.ndarray  # uint8, 255 for certain
    territories: np.ndarray  # uint8 labels: each tooth with a margin round it
    number_probabilities: np.ndarray  # (teeth, 32), in the order of ARCHES
    condition_logits: np.ndarray  # (teeth, CONDITIONS, 2): from the whole mouth, and from a close-up
    caries_spots: np.ndarray  # (teeth, 2): x and y of each tooth's most suspicious place
    mixed_dentition: float  # 0 to 1: how far the teeth look like a child's
    tooth_images: list[int] = Field(default_factory=list)  # in a mount, the number of the image that shows each tooth

    def radiograph_box(self, box: Box) -> Box:
        """Returns a box on the mouth's grid as a box in the radiograph's pixels."""
        x0, y0, x1, y1 = self.box
        across = (x1 - x0) / self.grey.shape[1]
        down = (y1 - y0) / self.grey.shape[0]
        return x0 + box[0] * across, y0 + box[1] * down, x0 + box[2] * across, y0 + box[3] * down


class Outlines(Record):
    """The teeth as clustering has outlined them."""

    teeth: np.ndarray  # uint8 labels, as in the mouth
    features: np.ndarray  # (teeth, 5): each tooth's mean of the five features


class ToothFinding(Finding):
    """One condition of one tooth."""

    tooth: int | None  # FDI number
    box: PixelBox  # round the tooth or its gap, in source pixels
    image: int | None = None  # which image of a mount, from 1


class BoneLevelMeasurement(Measurement):
    """The share of a tooth's length that lies in bone."""

    name: str = "bone_level"
    unit: str = "share of the tooth's length"
    label: str = "bone_loss"
    tooth: int  # FDI number


class DentalRead(Record):
    """The verdict on a radiograph, with the places that its picture marks."""

    verdict: Verdict
    numbers: list[int]  # for each tooth its FDI number, or UNNUMBERED
    finding_boxes: list[Box]  # on the mouth's grid
    crests: list[tuple[float, float]]  # x and y on the mouth's grid, where the bone level was measured
    cavities: list[tuple[float, float]]  # the same, where each caries finding is most suspicious
