"""Laying intraoral images out on a card, as imaging programs and scanners do."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tests.dental import diseased

LYING, UPRIGHT = (320, 240), (220, 300)


def grid(columns, rows, gutter, margin=20, size=LYING):
    """Boxes in rows from the top left."""
    width, height = size
    corners = [
        (margin + column * (width + gutter), margin + row * (height + gutter))
        for row in range(rows)
        for column in range(columns)
    ]
    return [(x, y, x + width, y + height) for x, y in corners]


def full_mouth(gutter, margin=20):
    """Eighteen boxes: three rows of two lying films on each side, and two rows of three upright ones between."""
    side = grid(2, 3, gutter, margin)
    front = np.add(grid(3, 2, gutter, margin, UPRIGHT), [side[1][2] + gutter - margin, 60] * 2)
    other_side = np.add(side, [front[2][2] + gutter - margin, 0] * 2)
    return side + [tuple(box) for box in (*front.tolist(), *other_side.tolist())]


def fitted(image, box):
    return np.asarray(Image.fromarray(image).resize((box[2] - box[0], box[3] - box[1]), Image.Resampling.BICUBIC))


def mounted(images, boxes, card, radius=0, labels=False):
    """The margin at the top left is repeated at the bottom right."""
    size = np.max(boxes, axis=0)[2:] + np.min(boxes, axis=0)[:2]
    sheet = Image.new("L", tuple(size.tolist()), card)
    for number, (image, box) in enumerate(zip(images, boxes, strict=True), 1):
        film = Image.fromarray(fitted(image, box))
        window = Image.new("L", film.size)
        ImageDraw.Draw(window).rounded_rectangle((0, 0, film.width - 1, film.height - 1), radius, 255)
        sheet.paste(film, box[:2], window)
        if labels:
            ink, font = 255 if card < 128 else 0, ImageFont.load_default(14)
            ImageDraw.Draw(sheet).text((box[0] + 20, box[3] + 2), f"Image {number}, 70 kV, 0.16 s", ink, font)
    return np.asarray(sheet)


def drawn_films():
    """Four parts of the drawn panoramic, of which the second shows the cavity."""
    from_the_left = np.s_[280:520, 780:1100], np.s_[395:610, 355:585], np.s_[400:620, 820:1080], np.s_[220:440, 600:800]
    return [diseased().grey[part] for part in from_the_left]
