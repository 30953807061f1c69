"""Which images may be dental radiographs. Tags only rule images out; the pixels decide later."""

import re

from shared.records.dental import DENTAL_MODALITIES
from shared.records.images import Choice, ImageHeader, Selection

RADIOGRAPHY = {"DX", "CR", "RG"}
UNSPECIFIC = {"", "OT", "SC", "XC"}  # scanned and photographed films come as any of these
NEAR_THE_TEETH = re.compile(
    r"JAW|MANDIB|MAXILL|TEETH|TOOTH|DENT|MOUTH|ORAL|TMJ|HEAD|SKULL|FACE|PANO|OPG", re.IGNORECASE
)


def select(images: list[ImageHeader]) -> Choice:
    """Returns one selection for each image that may be a dental radiograph."""
    # Beside a scan, an image of no particular modality is a screen capture or a dose sheet.
    beside_scan = any(image.modality in ("CT", "MR", "PT", "NM", "US") for image in images)
    chosen = [image for image in images if _may_be_dental(image, beside_scan)]
    return Choice(selections=[Selection(exam="dental_xray", images=[image]) for image in chosen])


def _may_be_dental(image: ImageHeader, beside_scan: bool) -> bool:
    if image.format != "dicom":
        return image.format == "picture"
    if image.modality in DENTAL_MODALITIES:
        return True
    if image.frames > 1 or (image.body_part and not NEAR_THE_TEETH.search(image.body_part)):
        return False
    return image.modality in RADIOGRAPHY or (image.modality in UNSPECIFIC and not beside_scan)
