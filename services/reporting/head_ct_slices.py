"""A head CT's source slices with their outlines, pixel for pixel as the scanner stored them."""

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset

from services.reporting.coding import Regions
from services.reporting.drawing import FAINT, TEXT, WARNING_COLOUR, outline, windowed, wrap, write_on_image
from services.reporting.head_ct_picture import LABEL_COLOURS, WINDOWS_HU, labels_in, legend, window_for
from shared.errors import InputError
from shared.imaging.ct_frames import frame_hu
from shared.records.head_ct import Bleed
from shared.records.report import Report

COLUMNS_PER_FONT_PX = 50  # at which the notice takes one line
SMALLEST_FONT_PX = 8
INSET_PX = 4


def draw_slice(report: Report, regions: Regions, index: int, source: Dataset | None) -> Image.Image:
    """Returns one plane in RGB with its outlines, their names, the revision and the notice.

    `source` is the plane's image, or None if it cannot be read. The whole series has the largest finding's window.
    """
    section = regions.mask[index]
    plane = regions.planes[index]
    window = window_for(Bleed.of(report.findings[0])) if report.findings else "brain"
    remarks = [(f"Readroom, revision {report.revision}", TEXT), (f"{window.capitalize()} window", FAINT)]
    if report.warnings:
        remarks.append(("Warnings: see the overview", WARNING_COLOUR))
    try:
        if source is None:
            raise InputError("the image is damaged")
        grey = windowed(frame_hu(source, plane.frame, plane.image.has_rescale), WINDOWS_HU[window])
    except InputError:
        grey = np.zeros_like(section)
        remarks.append(("This image could not be read", WARNING_COLOUR))

    picture = Image.fromarray(grey).convert("RGB")
    draw = ImageDraw.Draw(picture)
    size = max(picture.width // COLUMNS_PER_FONT_PX, SMALLEST_FONT_PX)
    line_px = round(1.25 * size)
    for line, (text, colour) in enumerate(remarks):
        write_on_image(draw, (INSET_PX, INSET_PX + line * line_px), text, size, colour)
    for line, text in enumerate(reversed(wrap(report.notice, size, picture.width - 2 * INSET_PX))):
        write_on_image(draw, (INSET_PX, picture.height - INSET_PX - line * line_px), text, size, anchor="ld")
    for line, (value, label) in enumerate(labels_in(section).items()):
        corner = picture.width - INSET_PX, INSET_PX + line * line_px
        write_on_image(draw, corner, legend(report)[label], size, LABEL_COLOURS[label], "ra")
        picture.paste(LABEL_COLOURS[label], mask=Image.fromarray(outline(section == value)))
    return picture
