"""Lays a study's intraoral images out as a mount: upper teeth, bitewings, lower teeth, the patient's right first."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shared.records.dental import ARCHES, UPPER_ARCH, IntraoralTags, MountedImage, Radiograph

LONGEST_SIDE_PX = 800  # of an image in the mount. The networks read each from its own pixels.
GUTTER_PX = 16
MOST_IN_A_ROW = 7
BLANK = np.full((3, 4), 40, np.uint8)  # stands for an image that cannot be shown
ROWS = ("upper", "bitewing", "lower", None)  # the last holds images whose tags do not say
MIDDLE_COLUMN = (len(UPPER_ARCH) - 1) / 2
COLUMN_OF_SIDE = {"right": MIDDLE_COLUMN - 4, None: MIDDLE_COLUMN, "left": MIDDLE_COLUMN + 4}


@dataclass(frozen=True)
class Film:
    """One image for the mount. Its `box` is still in its own file's pixels."""

    image: MountedImage
    grey: NDArray[np.uint8] | None = None  # of that box, perhaps reduced


def study_mount(films: list[Film], age_years: float | None) -> Radiograph:
    """Returns the films as one mount, which then stands for the source. Films of one place keep their order."""
    to_scale = all(film.image.tags.spacing_mm for film in films if film.grey is not None)
    longest = max(max(_extent(film, to_scale)) for film in films if film.grey is not None)

    def size_of(film: Film) -> tuple[int, int]:
        extent = _extent(film, to_scale)
        zoom = LONGEST_SIDE_PX / (longest if to_scale and film.grey is not None else max(extent))
        return max(1, round(zoom * extent[0])), max(1, round(zoom * extent[1]))

    rows = [[(film, size_of(film)) for film in row] for row in _rows(films)]
    widths = [sum(width + GUTTER_PX for _, (width, _) in row) + GUTTER_PX for row in rows]
    heights = [max(height for _, (_, height) in row) for row in rows]
    card = Image.new("L", (max(widths), sum(heights) + GUTTER_PX * (len(rows) + 1)))
    images = []
    top = GUTTER_PX
    for row, row_width, row_height in zip(rows, widths, heights, strict=True):
        x = GUTTER_PX + (card.width - row_width) // 2
        for film, (width, height) in row:
            y = top + (row_height - height) // 2
            grey = BLANK if film.grey is None else film.grey
            card.paste(Image.fromarray(grey).resize((width, height), Image.Resampling.BILINEAR), (x, y))
            images.append(film.image.replace(box=(x, y, x + width, y + height), box_in_file=film.image.box))
            x += width + GUTTER_PX
        top += row_height + GUTTER_PX
    shape = card.height, card.width
    return Radiograph(grey=np.asarray(card), mounted=images, kind="intraoral", source_shape=shape, age_years=age_years)


def _extent(film: Film, in_mm: bool) -> tuple[float, float]:
    if film.grey is None:
        return BLANK.shape[1], BLANK.shape[0]
    x0, y0, x1, y1 = film.image.box
    unit = (in_mm and film.image.tags.spacing_mm) or 1
    return unit * (x1 - x0), unit * (y1 - y0)


def _rows(films: list[Film]) -> list[list[Film]]:
    rows = []
    for name in ROWS:
        members = [film for film in films if _row_of(film.image.tags) == name]
        members.sort(key=lambda film: _column_of(film.image.tags))
        # Images without a place have no row to keep to, and are larger in a block.
        length = MOST_IN_A_ROW if name else max(math.ceil(len(members) ** 0.5), 1)
        rows += [members[start : start + length] for start in range(0, len(members), length)]
    return rows


def _row_of(tags: IntraoralTags) -> str | None:
    return "bitewing" if tags.is_bitewing else tags.jaw


def _column_of(tags: IntraoralTags) -> float:
    """Returns where the image's teeth lie along the arch, from the patient's right, in teeth."""
    if tags.teeth:
        return float(np.mean([ARCHES.index(number) % len(UPPER_ARCH) for number in tags.teeth]))
    return COLUMN_OF_SIDE[tags.side]
