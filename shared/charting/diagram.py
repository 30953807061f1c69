"""The tooth diagram: both arches as a panoramic shows them, in the symbols of a dental chart.

A symbol is designed on a lower tooth: x runs from its axis towards the midline, and y from its biting edge to its apex.
"""

from dataclasses import dataclass

import numpy as np

from shared.charting.existing_work import existing_work
from shared.charting.marks import COLOURS, EXISTING_WORK, Colour, Shape
from shared.charting.tooth_names import ToothNumbering
from shared.records.dental import JAWS, WORDING, Position, Surface, ToothFinding, side_of
from shared.records.report import Verdict

WIDTH, MARGIN = 1200, 22  # the margin lies below the middle of the legend's last row
PITCH, MIDLINE_GAP = 70, 12  # between two teeth's axes, and added at the midline
BITE_Y, BITE_GAP, NAME_OFFSET = 122, 7, 102
LEGEND_Y, LEGEND_ROW, LEGEND_SCALE, LEGEND_LETTER_WIDTH = 254, 34, 0.36, 7.5
CROWN_LENGTH, LOST_CREST_Y, TOOTH_LENGTH = 28, 54, 78
HALF_WIDTHS = {1: 13, 2: 12, 3: 14, 4: 16, 5: 16, 6: 24, 7: 23, 8: 21}  # by place from the midline
CANINE, FIRST_MOLAR = 3, 6
CAVITY_CENTRES = {"mesial": (0.7, 14), "distal": (-0.7, 14), "occlusal": (0, 7), None: (0, 18)}  # x in half widths

IVORY: Colour = (225, 222, 210)
GREY: Colour = (150, 156, 164)
GHOST: Colour = (66, 72, 80)
# What each symbol means, in the order of the legend.
MEANINGS = {
    **{label: WORDING.get(label, label.replace("_", " ")) for label in COLOURS},
    "toothless": "toothless jaw",
    "absent": "no wisdom tooth",
    "uncertain": "not identified",
    "out_of_view": "outside the image",
}
NO_TOOTH = {"missing_tooth", "absent", "uncertain", "out_of_view", "toothless", "implant", "pontic"}


@dataclass(frozen=True)
class Label:
    """Text, which is centred on its position unless it `starts` there."""

    text: str
    position: Position
    colour: Colour
    starts: bool = False


@dataclass(frozen=True)
class ChartedTooth:
    """One place in the diagram."""

    number: int  # FDI
    name: Label
    description: str
    cell: tuple[float, float, float, float]  # x, y, width and height
    shapes: list[Shape]


@dataclass(frozen=True)
class Diagram:
    """The diagram: its teeth, and below them the shapes and words of its legend."""

    teeth: list[ChartedTooth]
    legend_shapes: list[Shape]
    legend_labels: list[Label]

    @property
    def size(self) -> tuple[int, int]:
        """Returns the grid's width and height, which grows with the legend's rows."""
        return WIDTH, round(self.legend_labels[-1].position[1]) + MARGIN

    @property
    def legend_cell(self) -> tuple[float, float, float, float]:
        """Returns the legend's x, y, width and height."""
        return 0, 2 * BITE_Y, WIDTH, self.size[1] - 2 * BITE_Y


def tooth_diagram(verdict: Verdict) -> Diagram | None:
    """Returns the diagram of a verdict, or None if it charts no teeth."""
    if not verdict.details.get("tooth_chart"):
        return None
    findings = [ToothFinding.of(finding) for finding in verdict.findings]
    numbering = ToothNumbering.of(verdict.details)
    diagram = Diagram([], [], [])
    surfaces = {finding.tooth: finding.surface for finding in findings if finding.label == "caries"}
    work = existing_work(verdict)
    used = set()
    for jaw, arch in JAWS.items():
        down = -1 if jaw == "upper" else 1
        is_toothless = jaw in verdict.details.get("toothless_jaws", [])
        for column, number in enumerate(arch):
            symbols = [*(one.kind for one in work if one.tooth == number), *_symbols(verdict, number, findings)]
            words = ", ".join(MEANINGS[symbol] for symbol in symbols) or "present"
            if is_toothless:
                symbols = ["toothless", *(symbol for symbol in symbols if symbol in ("implant", "pontic"))]
            used.update(symbols)
            inward = 1 if side_of(number) == "right" else -1
            x = WIDTH / 2 + (column - (len(arch) - 1) / 2) * PITCH - inward * MIDLINE_GAP / 2
            shapes = _placed(
                _draw(number % 10, symbols, surfaces.get(number)), (x, BITE_Y + down * BITE_GAP), (inward, down)
            )
            colour = GREY if NO_TOOTH.intersection(symbols) else IVORY
            name = Label(numbering.short_name(number), (x, BITE_Y + down * NAME_OFFSET), colour)
            description = f"Tooth {numbering.short_name(number)}: {words}"
            cell = (x - PITCH / 2, 0 if jaw == "upper" else BITE_Y, PITCH, BITE_Y)
            diagram.teeth.append(ChartedTooth(number, name, description, cell, shapes))
    _add_legend(diagram, [symbol for symbol in MEANINGS if symbol in used], numbering)
    return diagram


def _symbols(verdict: Verdict, number: int, findings: list[ToothFinding]) -> list[str]:
    state = verdict.details["tooth_chart"][str(number)]
    labels = [finding.replaced_by or finding.label for finding in findings if finding.tooth == number]
    return [state, *labels] if state in MEANINGS else labels


def _add_legend(diagram: Diagram, symbols: list[str], numbering: ToothNumbering) -> None:
    middle = LEGEND_SCALE * TOOTH_LENGTH / 2
    x, top = PITCH / 2, LEGEND_Y
    diagram.legend_labels.append(Label(f"{numbering.system} numbers", (x, top + middle), GREY, starts=True))
    x += 2 * PITCH
    for symbol in symbols:
        width = 44 + LEGEND_LETTER_WIDTH * len(MEANINGS[symbol])
        if x + width > WIDTH:
            x, top = PITCH / 2 + 2 * PITCH, top + LEGEND_ROW
        diagram.legend_shapes.extend(_placed(_draw(FIRST_MOLAR, [symbol]), (x, top), (LEGEND_SCALE, LEGEND_SCALE)))
        diagram.legend_labels.append(Label(MEANINGS[symbol], (x + 16, top + middle), GREY, starts=True))
        x += width


def _placed(shapes: list[Shape], origin: Position, scale: Position) -> list[Shape]:
    return [Shape.through(np.multiply(shape.points, scale) + origin, shape.colour, shape.tint) for shape in shapes]


def _draw(place: int, symbols: list[str], surface: Surface | None = None) -> list[Shape]:
    """Returns the tooth at a place from the midline, with these symbols, and any cavity on this surface."""
    half = HALF_WIDTHS[place]
    colour, tint = (GHOST, 0.0) if NO_TOOTH.intersection(symbols) else (IVORY, 0.22)
    shapes = [Shape(_roots(place), colour, tint / 2), Shape(_crown(place), colour, tint)]
    if "implant" in symbols or "pontic" in symbols:
        shapes = shapes[1:]
    for symbol in symbols:
        if COLOURS.get(symbol) == EXISTING_WORK:
            shapes += _work(place, symbol)
        elif symbol in ("missing_tooth", "absent"):
            ends = [[(way * half, 4), (-way * half, TOOTH_LENGTH - 8)] for way in (-1, 1)]
            shapes += [Shape.through(line, COLOURS.get(symbol, GREY)) for line in ends]
        elif symbol == "toothless":  # the places' stretches join up to one line
            across = [(way * (PITCH + MIDLINE_GAP) / 2, CROWN_LENGTH / 2) for way in (-1, 1)]
            shapes.append(Shape(across, COLOURS["missing_tooth"]))
        elif symbol == "caries":
            x, y = CAVITY_CENTRES[surface]
            shapes.append(Shape(_ellipse((x * half, y), (6, 6)), COLOURS[symbol], 1))
        elif symbol == "impacted_tooth":
            shapes.append(Shape(_ellipse((0, 37), (half + 9, 46)), COLOURS[symbol], 0))
        elif symbol == "root_fracture":
            zigzag = [(x, CROWN_LENGTH + 6 * (-1) ** at) for at, x in enumerate(np.linspace(-half - 4, half + 4, 6))]
            shapes.append(Shape.through(zigzag, COLOURS[symbol]))
        elif symbol == "bone_loss":  # the crest, as a line across the root
            crest = [(-half - 7, LOST_CREST_Y - 6), (-half / 2, LOST_CREST_Y), (half / 2, LOST_CREST_Y)]
            shapes.append(Shape([*crest, (half + 7, LOST_CREST_Y - 6)], COLOURS[symbol]))
        elif symbol == "uncertain":
            shapes.append(Shape(_ellipse((0, CROWN_LENGTH / 2), (6, 6)), GREY, 0))
    return shapes


def _work(place: int, symbol: str) -> list[Shape]:
    """Returns the symbol of one kind of existing work."""
    half = HALF_WIDTHS[place]
    if symbol == "filling":
        return [Shape(_symmetric([(0.5, 6), (0.45, 13), (0.25, 16)], place), EXISTING_WORK, 1)]
    if symbol == "crown":
        return [Shape(_crown(place), EXISTING_WORK, 0.6)]
    if symbol == "root_filling":
        canals = (-0.5 * half, 0.5 * half) if place >= FIRST_MOLAR else (0,)
        top = CROWN_LENGTH + 2
        return [Shape([(0.8 * x - 2.5, top), (0.8 * x + 2.5, top), (x, 69)], EXISTING_WORK, 1) for x in canals]
    if symbol == "pontic":  # a crown without a root, on a bar that joins it to its neighbours
        bars = [[(way * half, y), (way * PITCH / 2, y)] for way in (-1, 1) for y in (11, 16)]
        return [Shape(_crown(place), EXISTING_WORK, 0.6), *(Shape.through(bar, EXISTING_WORK) for bar in bars)]
    body = [(-7, CROWN_LENGTH), (7, CROWN_LENGTH), (5, 70), (-5, 70)]
    threads = [[(-10, y + 2), (10, y - 2)] for y in range(CROWN_LENGTH + 8, 70, 8)]
    return [Shape.through(body, EXISTING_WORK, 0.5), *(Shape.through(thread, EXISTING_WORK) for thread in threads)]


def _crown(place: int) -> list[Position]:
    if place >= FIRST_MOLAR:
        edge = [(0, 5), (0.25, 1), (0.55, 0), (0.85, 3)]
    elif place >= CANINE:
        edge = [(0, 0), (0.3, 1), (0.85, 7)]
    else:
        edge = [(0, 1), (0.9, 1)]
    return _symmetric([*edge, (1, 11), (0.95, 20), (0.75, CROWN_LENGTH)], place)


def _roots(place: int) -> list[Position]:
    if place >= FIRST_MOLAR:
        side = [(0.8, 52), (0.62, 70), (0.45, 73), (0.3, 56), (0, 42)]
    else:
        side = [(0.58, 54), (0.25, TOOTH_LENGTH - 3), (0, TOOTH_LENGTH)]
    return _symmetric([(0.75, CROWN_LENGTH), *side], place)


def _symmetric(side: list[tuple[float, int]], place: int) -> list[Position]:
    """Returns an outline from one side of it, whose x is in half widths of the tooth."""
    half = HALF_WIDTHS[place]
    return [*((half * x, y) for x, y in side), *((-half * x, y) for x, y in reversed(side))]


def _ellipse(centre: Position, radii: Position) -> list[Position]:
    angles = np.linspace(0, 2 * np.pi, 28, endpoint=False)
    return [(centre[0] + radii[0] * np.cos(angle), centre[1] + radii[1] * np.sin(angle)) for angle in angles]
