"""What an exam's reporting module hands to the part of reporting that all exams share."""

from dataclasses import dataclass

from PIL import Image

from shared.records.report import Verdict

OVERVIEW_WIDTH_PX = 1200


@dataclass(frozen=True)
class Rendering:
    """An exam's picture, lines of text and mask, with the verdict that they show."""

    verdict: Verdict
    picture: Image.Image  # RGB, OVERVIEW_WIDTH_PX wide; the headline, warnings and notice are added around it
    lines: list[str]  # printed under the picture, one per finding
    files: dict[str, bytes]  # the mask, by its file name
