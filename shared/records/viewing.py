"""A case's images as a viewer shows them. Outlines and boxes are in the source's pixels, like a mark's point."""

from typing import Literal

from pydantic import Field

from shared.records.base import Record

Window = Literal["brain", "subdural", "bone"]


class Contour(Record):
    """The outline of a finding or a tooth in one frame."""

    label: str = Field(description="A finding's label, or a tooth's number.")
    path: str = Field(description="As the `d` of an SVG path.")


class Frame(Record):
    """A radiograph, a slice, or thin slices that were read as one slab."""

    name: str = Field(default="", description="Of a scan's frame, by the PACS's image numbers: \"Image 17\".")
    first_slice: int = 0
    slices: int = 1
    contours: list[Contour]


class View(Record):
    """The size and orientation of a case's images, and the outlines in each."""

    columns: int = Field(description="Of the upright image. Its picture may have fewer.")
    rows: int
    pixel_aspect: float = Field(default=1, description="A pixel's height over its width.")
    upright: list[float] = Field(description="From the source's pixels to the upright ones, as an SVG matrix.")
    shows_sides: bool = Field(description="The patient's right is on the left.")
    frames: list[Frame] = Field(description="From the foot.")
