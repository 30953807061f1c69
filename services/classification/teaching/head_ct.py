"""Teaching the rules that judge regions of blood."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy import ndimage

from services.classification.bleeds import rules as bleed_rules
from services.classification.bleeds.regions import describe_regions
from services.classification.bleeds.rules import NOT_BLOOD, BleedRules
from services.classification.bleeds.wording import ATTRIBUTES
from services.classification.learners.grafting import graft, leaf_of
from services.classification.learners.id3 import ID3
from shared.errors import InputError
from shared.imaging.growing import grow_region
from shared.models.folder import Models
from shared.records.head_ct import SUBTYPES, Outline, Segmentation, Volume
from shared.records.marks import Example, Point

FILE, EXAMPLES_FILE, LABELS = bleed_rules.FILE, bleed_rules.EXAMPLES_FILE, SUBTYPES
FEWEST_PATIENTS = 3  # whose marks disagree with a rule, before it is refined
REACH_MM = 40  # of a grown region
BONE_HU = 110


def describe_point(
    point: Point, volume: Volume, segmentation: Segmentation, outline: Outline, models: Models
) -> Example:
    """Grow a region in the point's slab, over pixels nearer to its density than to the brain's."""
    stored = np.zeros_like(volume.geometry.as_stored(volume.hu[0]), bool)
    if point.slice >= len(volume.slab_of_slice) or point.row >= stored.shape[0] or point.column >= stored.shape[1]:
        size = f"{stored.shape[1]} columns, {stored.shape[0]} rows and {len(volume.slab_of_slice)} slices"
        raise InputError(f"The point lies outside the scan, which has {size}.")
    stored[point.row, point.column] = True
    slab, (row, column) = volume.slab_of_slice[point.slice], np.argwhere(volume.geometry.upright(stored))[0].tolist()
    hu = volume.hu[slab]
    if not 0 <= hu[row, column] < BONE_HU:
        raise InputError(f"The point has {hu[row, column]} HU, which is not blood. Columns and rows count from 0.")
    smooth = ndimage.gaussian_filter(np.clip(hu, 0, BONE_HU).astype(np.float32), 1.0)
    rows, columns = np.ogrid[: hu.shape[0], : hu.shape[1]]
    near = np.hypot((rows - row) * volume.spacing_mm[0], (columns - column) * volume.spacing_mm[1]) < REACH_MM
    tolerance = max(3.0, abs(float(smooth[row, column]) - segmentation.anatomy.brain_hu) / 2)
    rows, columns = np.nonzero(grow_region(smooth, (row, column), tolerance, near & (hu < BONE_HU), from_start=True))

    voxels = np.full_like(rows, slab), rows, columns
    rules = BleedRules.from_bytes(models.read(FILE))
    offered = outline.blood[voxels].any() and rules.score(segmentation.slab_scores[:, 0]) >= rules.threshold
    [region] = describe_regions([voxels], volume, segmentation)
    return Example(patient="", label=None, descriptors=region.descriptors, offered=bool(offered))


def induce(basis: bytes, shipped: list[Example], site: list[Example]) -> bytes:
    """Each rule that the marks dispute is refined by ID3, on the examples that it covers. The others stay as they
    are: a tree induced afresh would change everywhere, and nobody could review that."""
    rules = BleedRules.from_bytes(basis)
    tree, offered = rules.tree, [example for example in site if example.offered]
    covered, objectors = defaultdict(list), defaultdict(set)
    # Shipped examples that a rule gets wrong are left out, or it would also be refined in ways that nobody asked for.
    upheld = [
        example for example, answer in zip(shipped, judge(basis, shipped), strict=True) if answer == example.label
    ]
    for example in upheld + offered:
        covered[leaf_of(tree, example.descriptors)].append(example)
    for example, answer in zip(offered, judge(basis, offered), strict=True):
        if answer != example.label:
            objectors[leaf_of(tree, example.descriptors)].add(example.patient)
    rules_before = len(tree.nodes_)
    for leaf in sorted(leaf for leaf, patients in objectors.items() if len(patients) >= FEWEST_PATIENTS):
        names = [name for name in ATTRIBUTES if all(name in example.descriptors for example in covered[leaf])]
        branch = ID3(names, min_cases=FEWEST_PATIENTS, max_depth=4, class_weights=tree.class_weights)
        rows = [[example.descriptors[name] for name in names] for example in covered[leaf]]
        graft(tree, leaf, branch.fit(rows, [example.label or NOT_BLOOD for example in covered[leaf]]))
    for example, answer in zip(shipped, judge(basis, shipped), strict=True):  # yet they still count as errors
        if answer != example.label and (leaf := leaf_of(tree, example.descriptors)) >= rules_before:
            tree.nodes_[leaf].counts[tree.classes_.tolist().index(example.label or NOT_BLOOD)] += 1
    return replace(rules, tree=tree).to_bytes()


def judge(model: bytes, examples: list[Example]) -> list[str | None]:
    rules = BleedRules.from_bytes(model)
    labels = (rules.rule_for(example.descriptors).label for example in examples)
    return [None if label == NOT_BLOOD else str(label) for label in labels]


def in_lines(model: bytes) -> list[str]:
    return [str(rule) for rule in BleedRules.from_bytes(model).tree.rules()]
