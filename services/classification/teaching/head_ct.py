"""Learns from a site's marks exceptions to the rules that judge regions of blood."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from services.classification.bleeds import rules as bleed_rules
from services.classification.bleeds.judging import with_scores
from services.classification.bleeds.regions import IMAGE_ATTRIBUTES, describe_regions
from services.classification.bleeds.rules import NOT_BLOOD, BleedRules
from services.classification.learners.grafting import leaf_of
from services.classification.learners.id3 import ID3
from services.classification.learners.rules import Condition, Label, Rule, intersection
from services.classification.teaching.scope import FEWEST_OBJECTING_PATIENTS, marked_ranges
from shared.errors import InputError
from shared.imaging.growing import grow_region
from shared.imaging.sections import BLOOD_MAX_HU
from shared.models.folder import Models
from shared.records.head_ct import SUBTYPES, Outline, Segmentation, Volume
from shared.records.marks import Example, MarkedFinding, Point

FILE, EXAMPLES_FILE, LABELS = bleed_rules.FILE, bleed_rules.EXAMPLES_FILE, SUBTYPES
REACH_MM = 40  # of a grown region
# A site's rule holds this far beyond the regions that were marked, since no two outlines of one thing are alike.
SIZE_MARGIN, PLACE_MARGIN_MM = 0.2, 4.0
PLACE = ("mean_depth_mm", "midline_mm", "leftward_mm", "forward_mm")
# No rule may turn on what else the scan holds, nor on a descriptor that is only estimated for an older mark.
OWN_ATTRIBUTES = (
    "blood_score",
    *(f"{name}_score" for name in SUBTYPES),
    *IMAGE_ATTRIBUTES,
    *("skull_contact", "falx_contact", "fluid_contact", "plumpness"),
)


def describe_point(
    point: Point, volume: Volume, segmentation: Segmentation, outline: Outline, models: Models
) -> tuple[MarkedFinding, Example]:
    """Returns the region grown in the point's slab, over pixels nearer to its density than to the brain's."""
    stored = np.zeros_like(volume.geometry.as_stored(volume.hu[0]), bool)
    if point.slice >= len(volume.slab_of_slice) or point.row >= stored.shape[0] or point.column >= stored.shape[1]:
        size = f"{stored.shape[1]} columns, {stored.shape[0]} rows and {len(volume.slab_of_slice)} slices"
        raise InputError(f"The point lies outside the scan, which has {size}.")
    stored[point.row, point.column] = True
    slab = volume.slab_of_slice[point.slice]
    row, column = np.argwhere(volume.geometry.upright(stored))[0].tolist()
    hu = volume.hu[slab]
    if not 0 <= hu[row, column] < BLOOD_MAX_HU:
        raise InputError(f"The point has {hu[row, column]} HU, which is not blood. Columns and rows count from 0.")
    smooth = ndimage.gaussian_filter(np.clip(hu, 0, BLOOD_MAX_HU).astype(np.float32), 1.0)
    rows, columns = np.ogrid[: hu.shape[0], : hu.shape[1]]
    near = np.hypot((rows - row) * volume.spacing_mm[0], (columns - column) * volume.spacing_mm[1]) < REACH_MM
    tolerance = max(3.0, abs(float(smooth[row, column]) - segmentation.anatomy.brain_hu) / 2)
    grown = grow_region(smooth, (row, column), tolerance, near & (hu < BLOOD_MAX_HU), from_start=True)
    rows, columns = np.nonzero(grown)

    voxels = np.full_like(rows, slab), rows, columns
    offered = outline.blood[voxels].any()
    region = with_scores(describe_regions([voxels], volume, segmentation)[0], segmentation, models)
    [(down, across)] = ndimage.find_objects(volume.geometry.as_stored(grown).astype(np.uint8))
    subject = MarkedFinding(
        side=region.side,
        key_slice=point.slice,
        key_image=volume.image_number(point.slice),
        box=(across.start, down.start, across.stop, down.stop),
    )
    return subject, Example(patient="", label=None, descriptors=region.descriptors, offered=bool(offered))


def induce(basis: bytes, shipped: list[Example], site: list[Example]) -> bytes:
    """Returns the installed rules, with exceptions to each that the marks dispute.

    ID3 finds them among the examples that the rule covers. The tree stays as it is: one induced afresh would change
    everywhere, and nobody could review that.
    """
    rules = BleedRules.from_bytes(basis)
    marked = [one.replace(descriptors=rules.completed(one.descriptors)) for one in site if one.offered]
    shipped = [one.replace(descriptors=rules.completed(one.descriptors)) for one in shipped]
    by_leaf = defaultdict(list)
    for example in marked:
        by_leaf[leaf_of(rules.tree, example.descriptors)].append(example)
    # Shipped examples that a rule gets wrong are left out, or it would also be refined in ways that nobody asked for.
    upheld = [example for example in shipped if rules.rule_for(example.descriptors).label == _class_of(example)]
    taught = list(rules.taught)
    for _, marked_in_leaf in sorted(by_leaf.items()):
        for conditions, label in _exceptions(rules, marked_in_leaf, upheld):
            rule = Rule(conditions, label, {})
            covered = [example for example in shipped + marked if rule.covers(example.descriptors)]
            taught.append(replace(rule, class_counts=dict(Counter(map(_class_of, covered)))))
    return replace(rules, taught=tuple(taught)).to_bytes()


def _class_of(example: Example) -> Label:
    return example.label or NOT_BLOOD


def _exceptions(
    rules: BleedRules, marked: list[Example], upheld: list[Example]
) -> Iterator[tuple[tuple[Condition, ...], Label]]:
    """Yields the conditions and label with which enough patients' marks overrule the rule that covers them all."""
    disputed = rules.tree.rule_for([marked[0].descriptors[name] for name in rules.tree.attributes])
    covered = marked + [example for example in upheld if disputed.covers(example.descriptors)]
    names = [name for name in OWN_ATTRIBUTES if all(name in example.descriptors for example in covered)]
    rows = [[example.descriptors[name] for name in names] for example in covered]
    branch = ID3(names, min_cases=FEWEST_OBJECTING_PATIENTS, max_depth=4, class_weights=rules.tree.class_weights)
    for rule in branch.fit(rows, [_class_of(example) for example in covered]).rules():
        objections = [one for one in marked if _class_of(one) == rule.label and rule.covers(one.descriptors)]
        if rule.label != disputed.label and len({one.patient for one in objections}) >= FEWEST_OBJECTING_PATIENTS:
            scope = _scope(objections, were_missed=disputed.label == NOT_BLOOD)
            yield intersection([*disputed.conditions, *rule.conditions, *scope]), rule.label


def _scope(marked: list[Example], *, were_missed: bool) -> list[Condition]:
    """Returns the sizes and places that were marked. A missed lesion is grown in one slab, so it has no volume."""
    sizes = ("area_mm2",) if were_missed else ("area_mm2", "volume_ml")
    ranges = marked_ranges(marked, sizes, share=SIZE_MARGIN) | marked_ranges(marked, PLACE, margin=PLACE_MARGIN_MM)
    return [Condition(name, "between", bounds) for name, bounds in ranges.items()]


def judge(model: bytes, examples: list[Example]) -> list[str | None]:
    """Returns for each example the subtype that the model gives it, or None if it is rejected."""
    rules = BleedRules.from_bytes(model)
    labels = (rules.rule_for(example.descriptors).label for example in examples)
    return [None if label == NOT_BLOOD else str(label) for label in labels]


def rule_lines(model: bytes) -> list[str]:
    """Returns each rule as a line of text for review, a site's own first."""
    rules = BleedRules.from_bytes(model)
    return [str(rule) for rule in (*rules.taught, *rules.tree.rules())]
