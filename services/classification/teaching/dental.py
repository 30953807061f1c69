"""Learns from a site's marks the patterns that teeth are matched against."""

from typing import cast

import numpy as np

from services.classification.learners.patterns import exemplars
from services.classification.learners.rules import Range
from services.classification.teaching.earlier_finding import EarlierFinding
from services.classification.teaching.scope import FEWEST_OBJECTING_PATIENTS, marked_ranges
from services.classification.teeth.assessment import FINDING_THRESHOLD
from services.classification.teeth.conditions import (
    BELOW_BITE_DEPTHS,
    FALSE_ALARM,
    MISSED,
    NETWORK_KEYS,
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
from shared.imaging.boxes import intersection_over_union
from shared.records.dental import (
    CONDITIONS,
    UNNUMBERED,
    Condition,
    DentalRead,
    Kind,
    Mouth,
    Outlines,
    Radiograph,
    ToothFinding,
)
from shared.records.marks import Example, MarkedFinding, Point

FILE, EXAMPLES_FILE, LABELS = RULES_FILE, "dental_examples.json", CONDITIONS
PATTERN_WEIGHT = 8.0  # in logits: a close match overrules the networks
# A pattern holds this far beyond the teeth that were marked: in logits, and in the chance of a kind of tooth.
LOGIT_MARGIN, PLACE_MARGIN = 1.0, 0.3
SAME_TOOTH_OVERLAP = 0.5  # of two reads' boxes: their intersection over their union


def describe_point(
    point: Point, radiograph: Radiograph, mouth: Mouth, outlines: Outlines, read: DentalRead
) -> tuple[MarkedFinding, Example]:
    """Returns the tooth whose territory holds the point: a cavity may lie just outside its outline."""
    rows, columns = radiograph.source_shape
    if point.row >= rows or point.column >= columns or point.slice:
        raise InputError(f"The point lies outside the image, which has {columns} columns and {rows} rows.")
    marked = np.zeros(radiograph.upright_shape, bool)
    radiograph.as_source(marked)[point.row, point.column] = True  # a view
    y, x = (np.argwhere(marked)[0] + 0.5) / marked.shape * radiograph.grey.shape
    x0, y0, x1, y1 = mouth.box
    height, width = mouth.territories.shape
    inside = x0 <= x < x1 and y0 <= y < y1
    label = mouth.territories[int((y - y0) / (y1 - y0) * height), int((x - x0) / (x1 - x0) * width)] if inside else 0
    if not label:
        raise InputError("No tooth was found at the point. Columns and rows count from 0.")
    tooth = int(label) - 1
    shapes = tooth_shapes(outlines.teeth)
    subject = MarkedFinding(
        tooth=None if read.numbers[tooth] == UNNUMBERED else read.numbers[tooth],
        image=mouth.tooth_images[tooth] if mouth.tooth_images else None,
        box=radiograph.source_box(mouth.radiograph_box(shapes[tooth].box)),
    )
    descriptors = descriptors_of(describe_teeth(mouth, outlines, shapes), tooth, radiograph.kind)
    return subject, Example(patient="", label=None, descriptors=descriptors)


def describe_again(earlier: EarlierFinding, radiograph: Radiograph, mouth: Mouth, outlines: Outlines) -> list[Example]:
    """Returns the tooth that has an earlier finding's box, whatever its number is now, or nothing if none has."""
    box = ToothFinding.of(earlier.findings[earlier.index]).box
    shapes = tooth_shapes(outlines.teeth)
    boxes = [radiograph.source_box(mouth.radiograph_box(shape.box)) for shape in shapes]
    overlaps = [intersection_over_union(box, other) for other in boxes]
    if max(overlaps, default=0) < SAME_TOOTH_OVERLAP:
        return []
    descriptors = descriptors_of(describe_teeth(mouth, outlines, shapes), int(np.argmax(overlaps)), radiograph.kind)
    return [Example(patient="", label=None, descriptors=descriptors)]


def _table(examples: list[Example]) -> Table:
    # A stored mark may lack the crown's depth, which then speaks neither for nor against impaction.
    rows = [{"crown_depth": float(np.mean(BELOW_BITE_DEPTHS))} | one.descriptors for one in examples]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _condition(example: Example) -> Condition:
    """Returns the one condition of its tooth that an example is about."""
    return cast("Condition", example.label or example.claimed)


def judge(model: bytes, examples: list[Example]) -> list[str | None]:
    """Returns for each example its condition if the model would report it, else None."""
    rules = load_rules(model)
    answers: list[str | None] = []
    for example in examples:
        kind: Kind = "intraoral" if example.descriptors["intraoral"] else "panoramic"
        condition = _condition(example)
        evidence = evidence_on(_table([example]), rules.patterns, rules.taught)
        weighing = rules.weighings[kind].get(condition)
        answers.append(condition if weighing and evidence.scores(condition, weighing)[0] >= FINDING_THRESHOLD else None)
    return answers


def induce(basis: bytes, shipped: list[Example], site: list[Example]) -> bytes:
    """Returns the rules in `basis`, with a pattern for each mistake that enough patients' marks show."""
    # A finding that was relabelled is a false alarm too.
    site = site + [one.replace(label=None) for one in site if one.label and one.claimed not in (None, one.label)]
    right = [
        one for one, answer in zip(shipped + site, judge(basis, shipped + site), strict=True) if answer == one.label
    ]
    wrong = [one for one, answer in zip(site, judge(basis, site), strict=True) if answer != one.label]
    rules = load_rules(basis)
    taught = {}
    for condition in CONDITIONS:
        usual, disputed = ([one for one in part if _condition(one) == condition] for part in (right, wrong))
        groups = {
            FALSE_ALARM: [one for one in disputed if not one.label],
            MISSED: [one for one in disputed if one.label],
        }
        groups = {
            name: group
            for name, group in groups.items()
            if len({one.patient for one in group}) >= FEWEST_OBJECTING_PATIENTS
        }
        if groups and usual:
            taught[condition] = _patterns(condition, usual, groups)
    weighings = {
        kind: {
            name: _with_site_patterns(weighing) if name in taught else weighing for name, weighing in by_name.items()
        }
        for kind, by_name in rules.weighings.items()
    }
    return rules.replace(taught=taught, weighings=weighings).model_dump_json().encode() + b"\n"


def _with_site_patterns(weighing: Weighing) -> Weighing:
    return weighing.replace(weights=weighing.weights | {"site_pattern": PATTERN_WEIGHT})


def _patterns(condition: Condition, usual: list[Example], groups: dict[str, list[Example]]) -> SitePatterns:
    """Returns a condition's patterns. Every usual example is kept, to shield its neighbourhood from the new ones."""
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
    """Returns the ranges of the networks' logits and of the kinds of tooth among the marked examples."""
    logits = marked_ranges(marked, [f"{condition}_{network}" for network in NETWORK_KEYS], margin=LOGIT_MARGIN)
    return logits | marked_ranges(marked, ("molar", "wisdom"), margin=PLACE_MARGIN)


def rule_lines(model: bytes) -> list[str]:
    """Returns a line of text for each exemplar that a site has taught, for review."""
    lines = []
    for condition, patterns in load_rules(model).taught.items():
        for name in (FALSE_ALARM, MISSED):
            title = name.replace("_", " ")
            ranges = patterns.ranges.get(name, {})
            scope = "".join(f"; {low:g} < {what} <= {high:g}" for what, (low, high) in ranges.items())
            for point in patterns.exemplars.get(name, []):
                values = ", ".join(f"{value:.3g}" for value in np.multiply(point, patterns.deviation) + patterns.mean)
                lines.append(f"{condition}, {title}: five features and two networks' logits near {values}{scope}")
    return lines
