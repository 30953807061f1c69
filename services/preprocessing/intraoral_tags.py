"""Reads what DICOM says of an intraoral image: its teeth, side, jaw, orientation and scale."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from pydicom import Dataset

from shared.records.dental import ARCHES, IntraoralTags, Jaw, jaw_of, side_of
from shared.records.report import Side

Value = TypeVar("Value")
SIDES: dict[str, Side] = {"L": "left", "R": "right"}
BITEWING = re.compile(r"bite[\s_-]?wing|\bBW[XRL]?\b", re.IGNORECASE)
NAMING_TAGS = ("SeriesDescription", "ImageComments", "ProtocolName", "ViewName", "ViewPosition")
PLAUSIBLE_SPACING_MM = (0.005, 0.3)  # some software writes 1 for a spacing that it does not know


def intraoral_tags(dataset: Dataset) -> IntraoralTags:
    """Returns what the tags say. One that is malformed counts as absent, and so do tooth codes of the other side."""
    side = SIDES.get(_optional(lambda: str(dataset.get("ImageLaterality") or dataset.get("Laterality"))) or "")
    teeth = _optional(lambda: _teeth(dataset)) or []
    sides = {side_of(number) for number in teeth}
    if side and teeth and side not in sides:  # one of the two tags is wrong
        side, teeth = None, []
    elif teeth:
        side = sides.pop() if len(sides) == 1 else None
    jaws = {jaw_of(number) for number in teeth} or _optional(lambda: _jaws(dataset)) or set()
    words = _optional(lambda: " ".join(str(dataset.get(keyword, "")) for keyword in NAMING_TAGS)) or ""
    return IntraoralTags(
        teeth=teeth,
        side=side,
        jaw=next(iter(jaws)) if len(jaws) == 1 else None,
        is_bitewing=len(jaws) == 2 or (not jaws and bool(BITEWING.search(words))),
        directions=_optional(lambda: _directions(dataset)),
        spacing_mm=_optional(lambda: _spacing_mm(dataset)),
    )


def _optional(read: Callable[[], Value]) -> Value | None:
    """Returns what `read` gives, or None for a malformed tag: pydicom raises many kinds when it first converts one."""
    with suppress(Exception):
        return read()
    return None


def _teeth(dataset: Dataset) -> list[int]:
    """Returns the coded teeth's FDI numbers in the order of ARCHES, or none unless all are permanent teeth."""
    items = dataset.get("PrimaryAnatomicStructureSequence")
    if not items:
        return []
    from pydicom.sr.coding import Code  # its tables are slow to import

    from shared.charting.tooth_codes import coded_tooth

    coded = {coded_tooth(Code(item.CodeValue, item.CodingSchemeDesignator, "")) for item in items}
    return [] if None in coded else [number for number in ARCHES if number in coded]


def _jaws(dataset: Dataset) -> set[Jaw]:
    items = dataset.get("AnatomicRegionSequence")
    if not items:
        return set()
    from pydicom.sr.codedict import codes
    from pydicom.sr.coding import Code

    coded = [Code(item.CodeValue, item.CodingSchemeDesignator, "") for item in items]
    regions: dict[Jaw, Code] = {"upper": codes.cid4016.Maxilla, "lower": codes.cid4016.Mandible}
    return {jaw for jaw, code in regions.items() if code in coded}


def _directions(dataset: Dataset) -> tuple[str, str]:
    rightwards, downwards = dataset.PatientOrientation
    return rightwards[0], downwards[0]


def _spacing_mm(dataset: Dataset) -> float | None:
    between_rows, between_columns = map(float, dataset.get("PixelSpacing") or dataset.ImagerPixelSpacing)
    is_plausible = PLAUSIBLE_SPACING_MM[0] <= between_columns <= PLAUSIBLE_SPACING_MM[1]
    return between_columns if is_plausible and math.isclose(between_rows, between_columns, rel_tol=0.02) else None
