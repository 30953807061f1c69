"""Which images may be dental radiographs. Tags only rule images out; the pixels decide later."""

import re

from shared.records.dental import DENTAL_MODALITIES, INTRAORAL_MODALITY
from shared.records.images import Choice, ImageHeader, Selection

RADIOGRAPHY = {"DX", "CR", "RG"}
UNSPECIFIC = {"", "OT", "SC", "XC"}  # scanned and photographed films come as any of these
MOST_IN_A_MOUNT = 28  # a full-mouth series has up to 22 images
LONGEST_ASPECT = 1.8  # a longer image may be a panoramic or a mount, and is read on its own
NEAR_THE_TEETH = re.compile(
    r"JAW|MANDIB|MAXILL|TEETH|TOOTH|DENT|MOUTH|ORAL|TMJ|HEAD|SKULL|FACE|PANO|OPG", re.IGNORECASE
)


def select(images: list[ImageHeader]) -> Choice:
    """Returns one selection for the study's intraoral images, and one for each other that may be dental."""
    # Beside a scan, an image of no particular modality is a screen capture or a dose sheet.
    beside_scan = any(image.modality in ("CT", "MR", "PT", "NM", "US") for image in images)
    chosen = [image for image in images if _may_be_dental(image, beside_scan)]
    groups = [[image] for image in chosen if not _is_single_intraoral(image)]
    intraoral = sorted(filter(_is_single_intraoral, chosen), key=_order_of_taking)
    groups += [intraoral[start : start + MOST_IN_A_MOUNT] for start in range(0, len(intraoral), MOST_IN_A_MOUNT)]
    return Choice(selections=[Selection(exam="dental_xray", images=group) for group in groups])


def _is_single_intraoral(image: ImageHeader) -> bool:
    is_long = image.shape is not None and max(image.shape) > LONGEST_ASPECT * min(image.shape)
    return image.modality == INTRAORAL_MODALITY and not is_long


def _order_of_taking(image: ImageHeader) -> tuple[float, int, int, str]:
    return image.acquired_at_s or 0, image.series_number or 0, image.instance_number or 0, image.instance_key


def _may_be_dental(image: ImageHeader, beside_scan: bool) -> bool:
    if image.format != "dicom":
        return image.format == "picture"
    if image.modality in DENTAL_MODALITIES:
        return True
    if image.frames > 1 or (image.body_part and not NEAR_THE_TEETH.search(image.body_part)):
        return False
    return image.modality in RADIOGRAPHY or (image.modality in UNSPECIFIC and not beside_scan)
