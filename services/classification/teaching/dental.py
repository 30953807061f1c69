"""Teaching the patterns that teeth are matched against."""

from typing import cast

import numpy as np

from services.classification.dental import THRESHOLD
from services.classification.learners.patterns import exemplars
from services.classification.learners.rules import Range
from services.classification.teaching.scope import marked_ranges
from services.classification.teeth.conditions import (
    FALSE_ALARM,
    LOOKS,
    MISSED,
    RULES_FILE,
    SitePatterns,
    Table,
    Weighing,
    describe_teeth,
    descriptors_of,
    evidence_on,
    load_rules,
    taught_space,
)
from services.classification.teeth.shapes import tooth_shapes
from shared.errors import InputError
from shared.records.dental import CONDITIONS, UNNUMBERED, Condition, DentalRead, Kind, Mouth, Outlines, Radiograph
from shared.records.marks import Example, MarkedFinding, Point

FILE, EXAMPLES_FILE, LABELS = RULES_FILE, "dental_examples.json", CONDITIONS
FEWEST_PATIENTS = 3  # whose marks dispute a condition, before they make a pattern
PATTERN_WEIGHT = 8.0  # in logits: a close match overrules the networks
# A pattern holds this far beyond the teeth that were marked: in logits, and in the chance of a kind of tooth.
LOOK_MARGIN, PLACE_MARGIN = 1.0, 0.3


def describe_point(
    point: Point, radiograph: Radiograph, mouth: Mouth, outlines: Outlines, read: DentalRead
) -> tuple[MarkedFinding, Example]:
    """The tooth whose territory holds the point: a cavity may lie just outside its outline."""
    rows, columns = radiograph.source_shape
    if point.row >= rows or point.column >= columns or point.slice:
        raise InputError(f"The point lies outside the image, which has {columns} columns and {rows} rows.")
    marked = np.zeros(radiograph.upright_shape, bool)
    radiograph.as_source(marked)[point.row, point.column] = True  # a view
    y, x = (np.argwhere(marked)[0] + 0.5) / marked.shape * radiograph.grey.shape
    (x0, y0, x1, y1), (height, width) = mouth.box, mouth.territories.shape
    inside = x0 <= x < x1 and y0 <= y < y1
    label = mouth.territories[int((y - y0) / (y1 - y0) * height), int((x - x0) / (x1 - x0) * width)] if inside else 0
    if not label:
        raise InputError("No tooth was found at the point. Columns and rows count from 0.")
    tooth, shapes = int(label) - 1, tooth_shapes(outlines.teeth)
    subject = MarkedFinding(
        tooth=None if read.numbers[tooth] == UNNUMBERED else read.numbers[tooth],
        image=mouth.tooth_images[tooth] if mouth.tooth_images else None,
        box=radiograph.source_box(mouth.radiograph_box(shapes[tooth].box)),
    )
    descriptors = descriptors_of(describe_teeth(mouth, outlines, shapes), tooth, radiograph.kind)
    return subject, Example(patient="", label=None, descriptors=descriptors)


def _table(examples: list[Example]) -> Table:
    return {name: np.array([one.descriptors[name] for one in examples]) for name in examples[0].descriptors}


def _condition(example: Example) -> Condition:
    """Each example is about one condition of its tooth."""
    return cast("Condition", example.label or example.claimed)


def judge(model: bytes, examples: list[Example]) -> list[str | None]:
    rules, answers = load_rules(model), list[str | None]()
    for example in examples:
        kind: Kind = "intraoral" if example.descriptors["intraoral"] else "panoramic"
        condition, evidence = _condition(example), evidence_on(_table([example]), rules.patterns, rules.taught)
        weighing = rules.weighings[kind].get(condition)
        answers.append(condition if weighing and evidence.scores(condition, weighing)[0] >= THRESHOLD else None)
    return answers


def induce(basis: bytes, shipped: list[Example], site: list[Example]) -> bytes:
    # A finding that was relabelled is a false alarm too.
    site = site + [one.replace(label=None) for one in site if one.label and one.claimed not in (None, one.label)]
    right = [
        one for one, answer in zip(shipped + site, judge(basis, shipped + site), strict=True) if answer == one.label
    ]
    wrong = [one for one, answer in zip(site, judge(basis, site), strict=True) if answer != one.label]
    rules, taught = load_rules(basis), {}
    for condition in CONDITIONS:
        usual, disputed = ([one for one in part if _condition(one) == condition] for part in (right, wrong))
        groups = {
            FALSE_ALARM: [one for one in disputed if not one.label],
            MISSED: [one for one in disputed if one.label],
        }
        groups = {
            name: group for name, group in groups.items() if len({one.patient for one in group}) >= FEWEST_PATIENTS
        }
        if groups and usual:
            taught[condition] = _patterns(condition, usual, groups)
    weighings = {
        kind: {name: _heeding_site(weighing) if name in taught else weighing for name, weighing in by_name.items()}
        for kind, by_name in rules.weighings.items()
    }
    return rules.replace(taught=taught, weighings=weighings).model_dump_json().encode() + b"\n"


def _heeding_site(weighing: Weighing) -> Weighing:
    return weighing.replace(weights=weighing.weights | {"site_pattern": PATTERN_WEIGHT})


def _patterns(condition: Condition, usual: list[Example], groups: dict[str, list[Example]]) -> SitePatterns:
    """The usual examples are all kept, so that each one shields its neighbourhood from the new patterns."""
    known = taught_space(_table(usual), condition)
    mean, deviation = known.mean(0), np.where(known.std(0) > 0, known.std(0), 1)
    marked = {name: (taught_space(_table(group), condition) - mean) / deviation for name, group in groups.items()}
    chosen = {name: points[exemplars(points)] for name, points in marked.items()} | {
        "usual": (known - mean) / deviation
    }
    rounded = {name: points.round(3).tolist() for name, points in chosen.items()}
    ranges = {name: _scope(condition, group) for name, group in groups.items()}
    return SitePatterns(mean=mean.tolist(), deviation=deviation.tolist(), exemplars=rounded, ranges=ranges)


def _scope(condition: Condition, marked: list[Example]) -> dict[str, Range]:
    """How marked the disease looked, and in which kinds of tooth."""
    looks = marked_ranges(marked, [f"{condition}_{look}" for look in LOOKS], margin=LOOK_MARGIN)
    return looks | marked_ranges(marked, ("molar", "wisdom"), margin=PLACE_MARGIN)


def in_lines(model: bytes) -> list[str]:
    return [
        f"{condition}, {name.replace('_', ' ')}: five features and two looks near "
        + ", ".join(f"{value:.3g}" for value in np.multiply(point, patterns.deviation) + patterns.mean)
        + "".join(f"; {low:g} < {what} <= {high:g}" for what, (low, high) in patterns.ranges.get(name, {}).items())
        for condition, patterns in load_rules(model).taught.items()
        for name in (FALSE_ALARM, MISSED)
        for point in patterns.exemplars.get(name, [])
    ]
