"""A report's findings in the words that the pictures and the documents use."""

from dataclasses import dataclass
from typing import Any

from shared import bleed_wording as wording
from shared.records.head_ct import Bleed, IntracranialAir


@dataclass(frozen=True)
class Heading:
    """The name of a finding, and the figures that stand beside it."""

    name: str
    facts: list[str]


def slice_name(index: int, report: dict[str, Any]) -> str:
    """Returns the PACS's name for a source slice of the report's scan."""
    return wording.slice_name(index, report["details"].get("image_numbers", []))


def scan_heading(finding: dict[str, Any], report: dict[str, Any]) -> Heading:
    """Returns the heading of a head CT's finding, which is a bleed or intracranial air."""
    key_slice = slice_name(finding["key_slice"], report)
    if finding["label"] == "intracranial_air":
        air = IntracranialAir.model_validate(finding)
        name = f"Intracranial air, {wording.air_side_in_words(air)}"
        return Heading(name, [wording.air_volume_in_words(air), key_slice])
    bleed = Bleed.model_validate(finding)
    facts = [wording.density_in_words(bleed), wording.volume_in_words(bleed, at_least=bleed.volume_is_lower_bound)]
    if bleed.thickness_mm is not None:
        facts.append(f"{wording.thickness_in_words(bleed, at_least=bleed.volume_is_lower_bound)} thick")
    return Heading(wording.name_in_words(bleed).capitalize(), [*facts, key_slice, f"score {bleed.score:.2f}"])
