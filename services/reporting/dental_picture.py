"""Draws a radiograph with its teeth and findings, and the tooth diagram below it."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from services.reporting.drawing import BACKGROUND, TEXT, font, wrap, write_on_image
from services.reporting.rendering import OVERVIEW_WIDTH_PX
from shared.charting.diagram import Diagram, tooth_diagram
from shared.charting.marks import Shape, image_caption, marks_on_image
from shared.charting.tooth_names import ToothNumbering
from shared.records.dental import UNNUMBERED, Box, Mouth, Outlines, Radiograph, jaw_of
from shared.records.report import Verdict

TALLEST_PX, TALLEST_MOUNT_PX = 760, 1400
MARGINS = (0.15, 0.45)  # round the mouth's box, as shares of its width and height: the jaws, where teeth may be buried
WHOLE_FROM_SHARE = 0.5  # of the radiograph's area: a crop this large is not worth what it leaves out
TOOTH_OUTLINE = (70, 215, 150)
TOOTH_OUTLINE_OPACITY = 0.45
NAME_TOWARDS_APEX_PX = 14  # from a tooth's middle, so that its name covers no cavity
CAPTION_SIZE = 14
SCALE_BAR_MM = 5
LINE_PX = 2
SUPERSAMPLING = 2  # Pillow draws lines with jagged edges


def draw_picture(
    radiograph: Radiograph, mouth: Mouth, outlines: Outlines, numbers: list[int], verdict: Verdict
) -> Image.Image:
    """Returns the marked radiograph above its diagram, if it has one, as wide as the overview."""
    image = _marked_radiograph(radiograph, mouth, outlines, numbers, verdict)
    diagram = tooth_diagram(verdict)
    whole = Image.new("RGB", (OVERVIEW_WIDTH_PX, image.height + (diagram.size[1] if diagram else 0)), BACKGROUND)
    whole.paste(image, ((OVERVIEW_WIDTH_PX - image.width) // 2, 0))
    if diagram:
        whole.paste(_drawn_diagram(diagram), (0, image.height))
    return whole


def resampled_labels(teeth: NDArray[np.uint8], size: tuple[int, int], box: Box | None = None) -> NDArray[np.uint8]:
    """Returns the labels at another size (width, height), with smooth outer edges."""
    inside = Image.fromarray(np.sign(teeth) * np.uint8(255)).resize(size, Image.Resampling.BILINEAR, box)
    grown = np.where(teeth > 0, teeth, ndimage.maximum_filter(teeth, 3))
    labels = np.array(Image.fromarray(grown).resize(size, Image.Resampling.NEAREST, box))
    labels[np.asarray(inside) < 128] = 0
    return labels


def _crop(radiograph: Radiograph, mouth: Mouth, marks: list[Shape]) -> NDArray[np.float64]:
    """Returns the two corners of what is shown. It is the whole radiograph, unless the film is small in it."""
    corners = np.reshape(mouth.box, (2, 2))
    points = np.vstack([corners, *(radiograph.upright_points(mark.points) for mark in marks)])
    margin = np.ptp(corners, axis=0) * MARGINS
    size = radiograph.grey.shape[::-1]
    crop: NDArray[np.float64] = np.clip([points.min(0) - margin, points.max(0) + margin], 0, size)
    if np.ptp(crop, axis=0).prod() > WHOLE_FROM_SHARE * radiograph.grey.size:
        return np.array([(0, 0), size], float)
    return crop


def _marked_radiograph(
    radiograph: Radiograph, mouth: Mouth, outlines: Outlines, numbers: list[int], verdict: Verdict
) -> Image.Image:
    marks = marks_on_image(verdict)
    crop = _crop(radiograph, mouth, marks)
    extent = np.ptp(crop, axis=0)
    scale = min((OVERVIEW_WIDTH_PX, TALLEST_MOUNT_PX if radiograph.mounted else TALLEST_PX) / extent)
    width, height = np.rint(extent * scale).astype(int).tolist()

    def shown(upright_points: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray((upright_points - crop[0]) * scale)

    x0, y0, x1, y1 = crop.ravel().tolist()
    grey = Image.fromarray(radiograph.grey).resize((width, height), Image.Resampling.BICUBIC, (x0, y0, x1, y1))
    picture = grey.convert("RGB")
    _outline_teeth(picture, outlines.teeth, shown(np.reshape(mouth.box, (2, 2))))
    _paint(picture, [Shape.through(shown(radiograph.upright_points(m.points)), m.colour, m.tint) for m in marks])
    draw = ImageDraw.Draw(picture)
    numbering = ToothNumbering.of(verdict.details)
    for number, (rows, columns) in zip(numbers, ndimage.find_objects(outlines.teeth), strict=True):
        if number != UNNUMBERED:
            x, y = shown(mouth.radiograph_points([(columns.start + columns.stop) / 2, (rows.start + rows.stop) / 2]))
            y += -NAME_TOWARDS_APEX_PX if jaw_of(number) == "upper" else NAME_TOWARDS_APEX_PX
            write_on_image(draw, (x, y), numbering.short_name(number), 12, TEXT, "mm")
    for caption, box, length_px in _captions(radiograph, verdict):
        (x0, y0), (x1, y1) = shown(radiograph.upright_points(np.reshape(box, (2, 2))))
        for row, line in enumerate(wrap(caption, CAPTION_SIZE, round(x1 - x0) - 8)):
            write_on_image(draw, (x0 + 5, y0 + 4 + row * (CAPTION_SIZE + 2)), line, CAPTION_SIZE)
        if length_px:
            length = length_px * (x1 - x0) / (box[2] - box[0])
            draw.rectangle((x0 + 6, y1 - 9, x0 + 6 + length, y1 - 5), TEXT, BACKGROUND)
            write_on_image(draw, (x0 + 6, y1 - 11), f"{SCALE_BAR_MM} mm", 12, TEXT, "ld")
    if radiograph.kind == "panoramic":
        write_on_image(draw, (10, height - 10), "R", 22, TEXT, "ld")
        write_on_image(draw, (width - 10, height - 10), "L", 22, TEXT, "rd")
    return picture


def _captions(radiograph: Radiograph, verdict: Verdict) -> Iterator[tuple[str, Box, float | None]]:
    """Yields each intraoral image's caption and box, and its scale bar's length, in the source's pixels."""
    if view := verdict.details.get("view"):
        rows, columns = radiograph.source_shape
        spacing_mm = radiograph.tags.spacing_mm
        yield view.capitalize(), (0, 0, columns, rows), spacing_mm and SCALE_BAR_MM / spacing_mm
    for image, entry in zip(radiograph.mounted, verdict.details.get("images", []), strict=True):
        length_px = None
        if image.tags.spacing_mm and image.box_in_file:
            zoom = (image.box[2] - image.box[0]) / (image.box_in_file[2] - image.box_in_file[0])
            length_px = zoom * SCALE_BAR_MM / image.tags.spacing_mm
        yield image_caption(entry), image.box, length_px


def _outline_teeth(picture: Image.Image, teeth: NDArray[np.uint8], corners: NDArray[np.float64]) -> None:
    """Draws faint outlines of the labels, whose grid lies between these corners of the picture."""
    x0, y0, x1, y1 = np.rint(corners).astype(int).ravel().tolist()
    labels = resampled_labels(teeth, (x1 - x0, y1 - y0))
    on_edge = (labels[:-1, :-1] != labels[1:, :-1]) | (labels[:-1, :-1] != labels[:-1, 1:])
    picture.paste(TOOTH_OUTLINE, (x0, y0), Image.fromarray(on_edge * np.uint8(255 * TOOTH_OUTLINE_OPACITY)))


def _paint(picture: Image.Image, shapes: Iterable[Shape], line_px: float = LINE_PX) -> None:
    """Draws the shapes with smooth edges, each through a mask of its own size."""
    for shape in shapes:
        points = np.array(shape.points)
        corner = np.floor(points.min(0) - line_px).astype(int)
        size = np.ceil(points.max(0) + line_px).astype(int) - corner
        line = [(x, y) for x, y in ((points - corner) * SUPERSAMPLING).tolist()]
        mask = Image.new("L", tuple(size * SUPERSAMPLING))
        draw = ImageDraw.Draw(mask)
        if shape.tint is not None:
            draw.polygon(line, round(255 * shape.tint))
            line.append(line[0])
        draw.line(line, 255, round(line_px * SUPERSAMPLING))
        picture.paste(shape.colour, tuple(corner), mask.reduce(SUPERSAMPLING))


def _drawn_diagram(diagram: Diagram) -> Image.Image:
    picture = Image.new("RGB", diagram.size, BACKGROUND)
    _paint(
        picture, [*(shape for tooth in diagram.teeth for shape in tooth.shapes), *diagram.legend_shapes], line_px=1.5
    )
    draw = ImageDraw.Draw(picture)
    for label in (*(tooth.name for tooth in diagram.teeth), *diagram.legend_labels):
        draw.text(label.position, label.text, label.colour, font(15), "lm" if label.starts else "mm")
    return picture
