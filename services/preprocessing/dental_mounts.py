"""Where the images of a mount lie: between strips of plain card, or on either side of a straight seam.

Boxes are (x0, y0, x1, y1) on pixel edges. Differences in level are given for a picture that spans 0 to 255.
"""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from shared.records.dental import PixelBox

CELLS = 256  # along the picture's longer side, in the grid on which the card is traced
GUTTER_CELLS = 14  # the shortest straight run of card that parts two images
SMALLEST_SIDE_CELLS = 11
SMALLEST_SIDE_PX = 40
CARD_TOLERANCES = (1.5, 6, 16, 32)  # from a drawn card to a photographed one
PLAIN_SPREAD = 16
RINGING_PX = 8  # how far JPEG smears an edge
FILM_ASPECT = 2.2  # the longest film, size 3, is 54 x 27 mm
CRISP_SHARE = 0.35  # of a film's outline, at least; the rest may be air or enamel of the card's own level
CLEARLY_BETTER = 0.1  # the gain in merit for which a looser tolerance replaces a tighter one
SEAM_BANDS = 64
SEAM_SHARE = 0.65  # of a seam's length along which the step must show
LIKELY_SEAM_SHARE = 0.45  # beside another seam, or in a part that is too long for one film
SEAM_BREAK = 2  # how much more than nearby the levels must differ across it
EDGE_VIEW_PX = 256
TILTS_DEGREES = np.linspace(-12, 12, 33)

Levels = NDArray[Any]
Mask = NDArray[np.bool_]


def crop(levels: Levels, box: PixelBox) -> Levels:
    """Returns the part of a picture inside a box."""
    return levels[box[1] : box[3], box[0] : box[2]]


def area(box: PixelBox) -> int:
    """Returns the number of pixels in a box."""
    return (box[2] - box[0]) * (box[3] - box[1])


def shorter_side(box: PixelBox) -> int:
    """Returns the lesser of a box's width and height."""
    return min(box[2] - box[0], box[3] - box[1])


def aspect(box: PixelBox) -> float:
    """Returns a box's longer side over its shorter one."""
    return area(box) / shorter_side(box) ** 2


def find_images(levels: Levels) -> list[PixelBox]:
    """Returns the boxes of a picture's separate parts, in rows from the top left. One radiograph gives one box."""
    cell = math.ceil(max(levels.shape) / CELLS)
    low, high = np.percentile(levels[::cell, ::cell], (0.1, 99.9)).tolist()
    level = max(high - low, 1) / 255
    sheet = _Sheet(_evenly_lit(levels, cell, level), cell, level)
    best: list[PixelBox] = [(0, 0, levels.shape[1], levels.shape[0])]
    best_merit = 0.0
    for card in sheet.card_levels():
        for tolerance in CARD_TOLERANCES:
            boxes = sheet.islands(card, tolerance)
            merit = sum(sheet.crispness(box, card, tolerance) - CRISP_SHARE for box in boxes)
            if merit > best_merit + CLEARLY_BETTER:
                best, best_merit = boxes, merit
    parts = [part for box in best for part in sheet.cut_at_seams(box)]
    return _in_rows([box for box in parts if not sheet.is_plain(box)])


def _evenly_lit(levels: Levels, cell: int, level: float) -> Levels:
    """Returns the levels without the slope of light across a photographed or scanned card, if its rim shows one."""
    sampled = levels[::cell, ::cell]
    rim = np.ones(sampled.shape, bool)
    rim[1:-1, 1:-1] = False
    places = np.column_stack([np.argwhere(rim) * cell, np.ones(rim.sum())])
    down, across, _ = plane = np.linalg.lstsq(places, sampled[rim])[0]
    unexplained = np.percentile(np.abs(places @ plane - sampled[rim]), 90)
    if unexplained > level * PLAIN_SPREAD / 2 or np.ptp(places @ plane) < max(unexplained, 2 * level):
        return levels
    rows, columns = (np.arange(side, dtype=np.float32) for side in levels.shape)
    return np.asarray(levels - np.float32(down) * rows[:, None] - np.float32(across) * columns)


def _in_rows(boxes: list[PixelBox]) -> list[PixelBox]:
    ordered: list[PixelBox] = []
    remaining = sorted(boxes, key=lambda box: box[1] + box[3])
    while remaining:
        row = [box for box in remaining if (box[1] + box[3]) / 2 < remaining[0][3]]
        ordered += sorted(row)
        remaining = remaining[len(row) :]
    return ordered


@dataclass(frozen=True)
class _Sheet:
    """A picture that may be a mount: images on a card."""

    levels: Levels
    cell: int  # pixels
    level: float  # one of 255 steps from the darkest to the brightest, in the picture's own units

    @property
    def smallest_side(self) -> int:
        return max(SMALLEST_SIDE_PX, SMALLEST_SIDE_CELLS * self.cell)

    def is_plain(self, box: PixelBox) -> bool:
        """Returns whether the box holds no image: it is an empty window, or a strip of the surround."""
        inside = crop(self.levels, box)[self.cell : -self.cell : self.cell, self.cell : -self.cell : self.cell]
        return bool(np.ptp(np.percentile(inside, (2, 98))) < self.level * PLAIN_SPREAD / 2)

    def card_levels(self) -> list[float]:
        """Returns the two commonest levels of the rows and columns that are plain from end to end."""
        lines = self.levels[:, :: 4 * self.cell], self.levels[:: 4 * self.cell].T
        low, middle, high = np.hstack([np.percentile(part, (15, 50, 85), axis=1) for part in lines])
        plain = middle[high - low <= 2 * PLAIN_SPREAD * self.level]
        found: list[float] = []
        plainest = middle[high - low <= (high - low).min() + 2 * self.level]
        while len(plain) and len(found) < 2:
            # Nearly plain lines may also run through an image, so the plainest come first.
            candidates = plain if found else plainest
            found.append(float(np.quantile(candidates, 0.5, method="nearest")))
            plain = plain[np.abs(plain - found[-1]) > PLAIN_SPREAD * self.level]
        return found

    def islands(self, card: float, tolerance: float) -> list[PixelBox]:
        """Returns the boxes of what stands out from the card, without labels and specks."""
        limits = card - tolerance * self.level, card + tolerance * self.level
        gutters = self._upright_runs(self.levels, *limits) | self._upright_runs(self.levels.T, *limits).T
        solid = ndimage.maximum_filter(ndimage.minimum_filter(~gutters, 5), 5)
        pieces = [(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(ndimage.label(solid)[0])]
        pieces = [box for box in pieces if max(box[2] - box[0], box[3] - box[1]) >= SMALLEST_SIDE_CELLS]
        boxes = [self._pixel_box(box, card) for box in _rejoined(pieces, solid)]
        return [box for box in boxes if shorter_side(box) >= self.smallest_side]

    def _upright_runs(self, levels: Levels, low: float, high: float) -> Mask:
        """Returns the cells through which a column of card runs, be it one pixel wide."""
        rows = levels[:: self.cell]
        centres = ndimage.minimum_filter1d((rows >= low) & (rows <= high), GUTTER_CELLS + 1, axis=0)
        cells = np.logical_or.reduceat(centres, np.arange(0, rows.shape[1], self.cell), axis=1)
        return np.asarray(ndimage.maximum_filter1d(cells, GUTTER_CELLS + 1, axis=0))

    def _pixel_box(self, cells: PixelBox, card: float) -> PixelBox:
        x0, y0, x1, y1 = (self.cell * side for side in cells)
        rows, columns = self.levels.shape
        across, down = self.levels[y0 : y1 : self.cell], self.levels[:, x0 : x1 : self.cell].T
        return (
            self._left_edge(across, x0, card),
            self._left_edge(down, y0, card),
            columns - self._left_edge(across[:, ::-1], max(columns - x1, 0), card),
            rows - self._left_edge(down[:, ::-1], max(rows - y1, 0), card),
        )

    def _left_edge(self, rows: Levels, near: int, card: float) -> int:
        """Returns the first column at which the rows leave the card's level steeply."""
        start, stop = max(near - 2 * self.cell - 1, 0), near + self.cell + RINGING_PX
        # Capped, so that a dark image's edge on black card outweighs a bright tooth just inside it.
        apart = np.minimum(np.abs(rows[:, start:stop].astype(np.float32) - card), 3 * PLAIN_SPREAD * self.level).mean(0)
        apart[: np.flatnonzero(apart <= apart.min() + self.level)[-1]] = apart.min()  # a label, with card after it
        before = 0 if start == 0 else apart[0]
        rises = np.diff(apart, prepend=before)
        return start + int((rises >= rises.max() / 2).argmax())

    def crispness(self, box: PixelBox, card: float, tolerance: float) -> float:
        """Returns the share of a box's sides at which the card ends abruptly, as at a film and not in anatomy."""
        x0, y0, x1, y1 = box
        rows, columns = self.levels.shape
        across, down = self.levels[y0 : y1 : self.cell], self.levels[:, x0 : x1 : self.cell].T
        sides = (across, x0), (down, y0), (across[:, ::-1], columns - x1), (down[:, ::-1], rows - y1)
        shares = []
        for lines, edge in sides:
            if edge > 0:
                inwards = lines[:, max(edge - 2, 0) : edge + self.smallest_side].astype(np.float32)
                apart = np.abs(inwards - card) / self.level
                is_card = apart <= tolerance
                # A tilted film begins further in. Only the first run of card on each line counts.
                in_first_run = is_card & (np.cumsum(~is_card, axis=1) <= 2)
                leaves_card = in_first_run[:, :-3] & (apart[:, 3:] > 2 * tolerance + 8)
                shares.append(leaves_card.any(1).mean())
        return float(np.mean(shares)) if shares else 0

    def cut_at_seams(self, box: PixelBox, was_cut: bool = False) -> list[PixelBox]:
        """Returns the box cut into the images that touch in it, or whose gutter was too faint to trace."""
        x0, y0, x1, y1 = box
        inside = crop(self.levels, box)
        (upright, x), (lying, y) = self._best_seam(inside), self._best_seam(inside.T)
        needed = LIKELY_SEAM_SHARE if was_cut or aspect(box) > FILM_ASPECT else SEAM_SHARE
        if max(upright, lying) < needed:
            return [box]
        if upright >= lying:
            halves = (x0, y0, x0 + x, y1), (x0 + x, y0, x1, y1)
        else:
            halves = (x0, y0, x1, y0 + y), (x0, y0 + y, x1, y1)
        return [part for half in halves for part in self.cut_at_seams(half, was_cut=True)]

    def _best_seam(self, levels: Levels) -> tuple[float, int]:
        """Returns the share of the height that the clearest upright seam covers, and the first column after it."""
        rows, columns = levels.shape
        margin = max(self.smallest_side, min(rows, columns) // 4)
        if columns <= 2 * margin + 1:
            return 0, 0
        sampled = Image.fromarray(levels[:: max(1, rows // (3 * SEAM_BANDS))].astype(np.float32))
        bands = np.asarray(sampled.resize((columns, SEAM_BANDS), Image.Resampling.BOX)) / np.float32(self.level)
        steps = np.abs(np.diff(bands))
        beside = ndimage.correlate1d(steps, [1, 1, 1, 0, 0, 0, 1, 1, 1], axis=1) / 6
        # The picture runs on across a scratch or a faulty line of the detector, and not across a seam.
        breaks = np.pad(np.abs(bands[:, 3:] - bands[:, :-3]).mean(0), 1)
        is_break = breaks > SEAM_BREAK * ndimage.median_filter(breaks, 61)
        shares = ((steps > 2.5 * beside + 2).mean(0) * is_break)[margin:-margin]
        return float(shares.max()), margin + 1 + int(shares.argmax())


def _rejoined(pieces: list[PixelBox], solid: Mask) -> list[PixelBox]:
    """Returns the pieces with those of one image joined. Air as black as the card can part a bitewing's arches."""
    for first, second in combinations(pieces, 2):
        union = (*np.minimum(first[:2], second[:2]).tolist(), *np.maximum(first[2:], second[2:]).tolist())
        shared = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
        overlap = shared.clip(0).prod() > 0.2 * min(area(first), area(second))
        if overlap or (aspect(union) < 1.9 and _are_arches(first, second, shared, solid)):
            return _rejoined([union, *(piece for piece in pieces if piece not in (first, second))], solid)
    return pieces


def _are_arches(first: PixelBox, second: PixelBox, shared: NDArray[np.int_], solid: Mask) -> bool:
    """Returns whether two pieces lie close along their length and face each other with ragged sides, unlike films."""
    along = int(shared.argmax())
    lengths, depths = ([box[axis + 2] - box[axis] for box in (first, second)] for axis in (along, 1 - along))
    is_strip = any(length > 1.7 * depth for length, depth in zip(lengths, depths, strict=True))
    if not is_strip or shared[along] < 0.6 * max(lengths) or -shared[1 - along] > 0.7 * max(depths):
        return False
    before, after = (crop(solid, box) for box in sorted((first, second), key=lambda box: box[1 - along]))
    facing = (before[-1], after[0]) if along == 0 else (before[:, -1], after[:, 0])
    return all(side.mean() < 0.7 for side in facing)


def straight_edge_share(grey: NDArray[np.uint8]) -> float:
    """Returns how completely a straight, nearly upright edge runs down a picture's middle, from 0 to 1.

    Anatomy has no such edge, and a mount has one between any two images, however it is tilted or lit.
    """
    columns = grey.shape[1]
    left, right = 0.3 * columns, 0.7 * columns
    spreads = np.ptp(np.percentile(grey[:, round(left) : round(right) : 4], (10, 90), axis=1), axis=0)
    filled_rows = np.flatnonzero(spreads >= min(PLAIN_SPREAD, spreads.max()))  # leaves out the card above and below
    top, bottom = (np.percentile(filled_rows, (8, 92)) + np.array([0, 1])).tolist()
    width = min(EDGE_VIEW_PX, round(right - left))
    height = max(round(width * (bottom - top) / (right - left)), SMALLEST_SIDE_PX)
    view = Image.fromarray(grey).resize((width, height), Image.Resampling.BOX, (left, top, right, bottom))
    steps = np.abs(ndimage.correlate1d(np.asarray(view, np.float32)[::2], [-1, 0, 1], axis=1))
    level_step = 256 // np.count_nonzero(np.bincount(grey[::4, ::4].ravel()))  # few levels make edges of every slope
    least = 2.5 * ndimage.median_filter(steps, (1, 21)) + 11 + level_step
    edges = ndimage.maximum_filter1d(steps > least, 2, axis=1)
    edges[:, [0, -1]] = False
    y, x = np.ogrid[: len(edges), :width]
    length = int(min(0.75 * height, 0.9 * width)) // 2
    best = 0.0
    for slope in np.tan(np.radians(TILTS_DEGREES)):
        shifts = np.rint(slope * (2 * y - height / 2)).astype(int)
        totals = np.pad(edges[y, (x + shifts).clip(0, width - 1)], ((1, 0), (0, 0))).cumsum(0)
        best = max(best, float((totals[length:] - totals[:-length]).max()) / length)
    return best
