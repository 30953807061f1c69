"""Keeps or rejects each region, names it, and gathers the regions of one haematoma under one name."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree as NearestPoints

from services.classification.bleeds import votes
from services.classification.bleeds.morphology import density_of
from services.classification.bleeds.regions import Region, find_regions
from services.classification.bleeds.rules import FILE, BleedRules
from services.classification.bleeds.voxels import positions_mm, thinned
from services.classification.learners.rules import Rule
from shared.models.folder import Models
from shared.records.head_ct import EXTRA_AXIAL, SPECK_ML, Outline, Segmentation, Volume
from shared.records.report import Side

SAME_HAEMATOMA_MM = 12.0  # bridges one slab in which the outline was lost
MOST_COMPARED_VOXELS = 5000


class FindingKey(NamedTuple):
    """What the regions of one finding have in common."""

    label: str
    side: Side | None
    is_low_density: bool


@dataclass(frozen=True)
class JudgedRegion:
    """A region with the rule that names or rejects it."""

    region: Region
    rule: Rule
    is_taught: bool  # whether the rule is a site's own

    @property
    def label(self) -> str:
        """Returns the subtype, or NOT_BLOOD."""
        return str(self.rule.label)

    @property
    def is_low_density(self) -> bool:
        """Returns whether the region is a collection of fluid or old blood."""
        return self.label == "subdural" and density_of(self.region.descriptors) == "hypodense"


def with_scores(region: Region, segmentation: Segmentation, models: Models) -> Region:
    """Returns the region with all that the rules test: its own score, and the leads of its subtypes."""
    region = BleedRules.from_bytes(models.read(FILE)).scored(region, segmentation.slab_scores[:, 0])
    forest = votes.load_forest(models.read(votes.FOREST_FILE))
    return replace(region, descriptors=votes.with_leads(region.descriptors, forest))


def judge_regions(volume: Volume, segmentation: Segmentation, outline: Outline, models: Models) -> list[JudgedRegion]:
    """Returns each region, largest first, with the rule that names or rejects it. Each is judged on its own."""
    rules = BleedRules.from_bytes(models.read(FILE))
    judged = []
    for found in sorted(find_regions(outline.blood, volume, segmentation), key=lambda region: -region.volume_ml):
        region = with_scores(found, segmentation, models)
        rule = rules.rule_for(region.descriptors)
        judged.append(JudgedRegion(region, rule, rule in rules.taught))
    return judged


def group_into_findings(kept: list[JudgedRegion], volume: Volume) -> list[list[JudgedRegion]]:
    """Returns a group for each finding, largest first. `kept` is ordered so too, and a group's first region names it.

    A radiologist reports "right subdural blood", not each clot. Fluid is reported apart from fresh blood.
    """
    groups: dict[FindingKey, list[JudgedRegion]] = defaultdict(list)
    collections: list[tuple[FindingKey, NearestPoints]] = []  # the extra-axial regions so far
    for judged in kept:
        key = FindingKey(judged.label, judged.region.side, judged.is_low_density)
        if judged.label in EXTRA_AXIAL:
            points_mm = positions_mm(thinned(judged.region.voxels, MOST_COMPARED_VOXELS), volume)
            # A fragment's own shape says little, so it takes the name of the collection beside it.
            beside = (
                other for other, points in collections if _may_join(judged, other) and _is_near(points_mm, points)
            )
            key = next(beside, key)
            collections.append((key, NearestPoints(points_mm)))
        groups[key].append(judged)
    return sorted(groups.values(), key=lambda group: -sum(judged.region.volume_ml for judged in group))


def _may_join(judged: JudgedRegion, finding: FindingKey) -> bool:
    """Returns whether a region may count as a fragment of a larger finding. A speck always may."""
    if judged.is_taught:
        return False
    on_opposite_sides = {judged.region.side, finding.side} == {"left", "right"}
    is_alike = not on_opposite_sides and judged.is_low_density == finding.is_low_density
    return is_alike or judged.region.volume_ml < SPECK_ML


def _is_near(points_mm: NDArray[np.float64], others: NearestPoints) -> bool:
    distances_mm, _ = others.query(points_mm, distance_upper_bound=SAME_HAEMATOMA_MM)
    return bool(distances_mm.min() < SAME_HAEMATOMA_MM)
