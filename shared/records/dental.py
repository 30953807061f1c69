"""What the stages of the dental read hand to each other.

Boxes are (x0, y0, x1, y1) on pixel edges. Arrays of a mouth share one grid, on which teeth have a standard size.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from shared.records.base import Record
from shared.records.report import Finding, Measurement, Side, Verdict

Box = tuple[float, float, float, float]
PixelBox = tuple[int, int, int, int]
Position = tuple[float, float]  # x and y
Jaw = Literal["upper", "lower"]
Surface = Literal["mesial", "distal", "occlusal"]
Kind = Literal["panoramic", "intraoral"]
Condition = Literal["caries", "impacted_tooth", "root_fracture"]
Work = Literal["filling", "crown", "root_filling"]  # a crown may hide a filling, so a tooth is given only one of them
Replacement = Literal["implant", "pontic"]

# Each arch from left to right in a panoramic, which shows the patient's right on the left.
UPPER_ARCH: tuple[int, ...] = (*range(18, 10, -1), *range(21, 29))
LOWER_ARCH: tuple[int, ...] = (*range(48, 40, -1), *range(31, 39))
ARCHES = UPPER_ARCH + LOWER_ARCH
JAWS: dict[Jaw, tuple[int, ...]] = {"upper": UPPER_ARCH, "lower": LOWER_ARCH}
WISDOM = 8  # the place from the midline, which is an FDI number's last digit
UNNUMBERED = 255
GATE_NETWORK = "dental_gate.onnx"
TOOTH_NETWORK = "dental_teeth.onnx"
LESION_NETWORK = "dental_lesions.onnx"
BONE_NETWORK = "dental_bone.onnx"
NETWORKS = (GATE_NETWORK, TOOTH_NETWORK, LESION_NETWORK, BONE_NETWORK)
INTRAORAL_MODALITY = "IO"
DENTAL_MODALITIES = {"PX", INTRAORAL_MODALITY}
CONDITIONS: tuple[Condition, ...] = ("caries", "impacted_tooth", "root_fracture")
# What the lesion network maps after the conditions. A restoration is a filling or a crown.
WORK_PLANES = ("restoration", "root_filling", "crown", "pontic")
# Root fracture was learnt from broken teeth.
WORDING = {
    "caries": "caries",
    "impacted_tooth": "impacted tooth",
    "missing_tooth": "missing tooth",
    "root_fracture": "broken crown or root",
    "bone_loss": "bone loss",
}


def side_of(number: int) -> Side:
    """Returns the patient's side of the tooth with this FDI number."""
    return "right" if number // 10 in (1, 4) else "left"


def jaw_of(number: int) -> Jaw:
    """Returns the jaw of the permanent tooth with this FDI number."""
    return "upper" if number in UPPER_ARCH else "lower"


class IntraoralTags(Record):
    """What DICOM says of an intraoral image."""

    teeth: list[int] = Field(default_factory=list)  # FDI numbers, in the order of ARCHES
    side: Side | None = None
    jaw: Jaw | None = None
    is_bitewing: bool = False
    directions: tuple[str, str] | None = None  # the patient's, along x and along y: each of A, P, L, R, H or F
    spacing_mm: float | None = None


class MountedImage(Record):
    """One image of a mount. They are numbered from 1, in rows from the top left."""

    box: PixelBox  # in the source's pixels
    standard: np.ndarray | None = None  # uint8, as the networks read it; None if it cannot be read
    not_read: str = ""  # why it cannot be read; empty if it can
    tags: IntraoralTags = IntraoralTags()
    # Where Readroom has laid a study's images out itself: the file that this one is from, and its box in that.
    instance_uid: str | None = None
    box_in_file: PixelBox | None = None

    def in_file(self, box: PixelBox) -> PixelBox | None:
        """Returns a box on the mount in the pixels of this image's own file, or None if the mount is that file."""
        if self.box_in_file is None:
            return None
        x0, x1 = np.interp(box[::2], self.box[::2], self.box_in_file[::2]).round().astype(int).tolist()
        y0, y1 = np.interp(box[1::2], self.box[1::2], self.box_in_file[1::2]).round().astype(int).tolist()
        return x0, y0, x1, y1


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
    tags: IntraoralTags = IntraoralTags()  # of a single intraoral image
    calibrated_spacing_mm: tuple[float, float] | None = None  # of a panoramic: between the source's rows, and columns
    age_years: float | None = None

    @property
    def upright_shape(self) -> tuple[int, int]:
        """Returns the source's rows and columns after turning."""
        return self.source_shape[::-1] if self.quarter_turns % 2 else self.source_shape

    def as_source(self, upright: np.ndarray) -> np.ndarray:
        """Returns an upright (rows, columns) array turned and mirrored back to lie as the source does."""
        return np.rot90(upright[:, ::-1] if self.mirrored else upright, -self.quarter_turns)

    def source_points(self, points: ArrayLike) -> np.ndarray:
        """Returns (x, y) points in the pixels of `grey` as points in the source's pixels."""
        shares = np.clip(np.asarray(points) / self.grey.shape[::-1], 0, 1)
        if self.mirrored:
            shares[:, 0] = 1 - shares[:, 0]
        for _ in range(self.quarter_turns):
            shares = np.column_stack([1 - shares[:, 1], shares[:, 0]])
        return np.asarray(shares * self.source_shape[::-1])

    def upright_points(self, points: ArrayLike) -> np.ndarray:
        """Returns (x, y) points in the source's pixels as points in the pixels of `grey`."""
        shares = np.asarray(points) / self.source_shape[::-1]
        for _ in range(self.quarter_turns):
            shares = np.column_stack([shares[:, 1], 1 - shares[:, 0]])
        if self.mirrored:
            shares[:, 0] = 1 - shares[:, 0]
        return np.asarray(shares * self.grey.shape[::-1])

    def source_box(self, box: Box) -> PixelBox:
        """Returns a box in the pixels of `grey` as a box in the source's pixels."""
        corners = np.sort(self.source_points(np.reshape(box, (2, 2))), axis=0)
        x0, y0, x1, y1 = corners.round().astype(int).ravel().tolist()
        return x0, y0, x1, y1


class WorkSign(Record):
    """What one of the lesion network's planes of work shows in one tooth."""

    tooth: int  # its row
    plane: str  # one of WORK_PLANES
    logit: float
    outline: list[Position] = Field(default_factory=list)  # on the mouth's grid; a faint sign has none


class Mouth(Record):
    """The part of a radiograph that holds teeth, as the networks see it. Tooth k has label k + 1 and row k."""

    box: Box  # in the radiograph's pixels
    grey: np.ndarray  # uint8
    tooth_probability: np.ndarray  # uint8, 255 for certain
    territories: np.ndarray  # uint8 labels: each tooth with a margin round it
    number_probabilities: np.ndarray  # (teeth, 32), in the order of ARCHES
    condition_logits: np.ndarray  # (teeth, CONDITIONS, 2): from the whole mouth, and from a close-up
    caries_spots: np.ndarray  # (teeth, 2): x and y of each tooth's most suspicious place
    caries_logits: np.ndarray | None = None  # the lesion network's map, which covers the grid in coarser cells
    work_signs: list[WorkSign] | None = None  # None if the lesion network has no planes of work
    pontics: list[list[Position]] = Field(default_factory=list)  # their outlines, on a panoramic
    mixed_dentition: float  # 0 to 1: how far the teeth look like a child's
    tooth_images: list[int] = Field(default_factory=list)  # in a mount, the number of the image that shows each tooth

    def radiograph_points(self, points: ArrayLike) -> np.ndarray:
        """Returns (x, y) points on the mouth's grid as points in the radiograph's pixels."""
        extent = np.subtract(self.box[2:], self.box[:2])
        return np.asarray(np.asarray(points) * extent / self.grey.shape[::-1] + self.box[:2])

    def radiograph_box(self, box: Box) -> Box:
        """Returns a box on the mouth's grid as a box in the radiograph's pixels."""
        x0, y0, x1, y1 = self.radiograph_points(np.reshape(box, (2, 2))).ravel().tolist()
        return x0, y0, x1, y1


class Outlines(Record):
    """The teeth as clustering has outlined them."""

    teeth: np.ndarray  # uint8 labels, as in the mouth
    features: np.ndarray  # (teeth, 5): each tooth's mean of the five features
    cavities: dict[int, list[Position]] = Field(default_factory=dict)  # by the tooth's row, round its caries spot


class ToothFinding(Finding):
    """One condition of one tooth."""

    tooth: int | None  # FDI number
    box: PixelBox  # round the tooth or its gap, in source pixels
    image: int | None = None  # which image of a mount, from 1
    box_in_file: PixelBox | None = None  # in that image's own pixels, if the mount is of a study's images
    jaw: Jaw | None = None  # on an intraoral image, if it is known
    outline: list[Position] = Field(default_factory=list)  # of the cavity, tooth or replacement, in source pixels
    replaced_by: Replacement | None = None  # what was found in the place of a missing tooth
    surface: Surface | None = None  # of a cavity, or of the worse bone loss, in a numbered tooth of a panoramic
    reaches_inner_half: bool | None = None  # of a cavity, toward the pulp; None if not judged, or in doubt
    share_of_root: float | None = None  # that has lost its bone
    loss_mm: float | None = None  # the same as a length, if the image is calibrated


class ExistingWork(Record):
    """One kind of work in one tooth. It is charted, but is no finding. The fields are as a finding's."""

    kind: Work
    score: float
    tooth: int | None
    box: PixelBox
    image: int | None = None
    outline: list[Position] = Field(default_factory=list)


class BoneLevelMeasurement(Measurement):
    """The share of a tooth's length that lies in bone."""

    name: str = "bone_level"
    unit: str = "share of the tooth's length"
    label: str = "bone_loss"
    tooth: int  # FDI number


class BoneLossMeasurement(Measurement):
    """The share of a root, on one side, that lies between the cemento-enamel junction and the crest."""

    name: str = "bone_loss"
    unit: str = "share of the root"
    label: str = "bone_loss"
    tooth: int  # FDI number
    surface: Surface
    loss_mm: float | None = None  # the same as a length, if the image is calibrated


class DentalRead(Record):
    """The verdict on a radiograph, with its teeth's numbers."""

    verdict: Verdict
    numbers: list[int]  # for each tooth its FDI number, or UNNUMBERED
