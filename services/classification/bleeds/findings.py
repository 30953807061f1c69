"""Makes a finding of a group of regions: its lesions' sites, shapes and sizes, each with its measured range."""

from dataclasses import dataclass

from services.classification.bleeds import votes
from services.classification.bleeds.cavity_frame import CavityFrame
from services.classification.bleeds.judging import JudgedRegion
from services.classification.bleeds.measurement_errors import MeasurementErrors, sum_of_ranges
from services.classification.bleeds.morphology import density_of, shape_of
from services.classification.bleeds.regions import Region
from services.classification.bleeds.sites import sites_of
from services.classification.bleeds.thickness import Thickness, greatest_thickness
from services.classification.bleeds.wording import explain
from services.classification.learners.kd_tree import KDTree
from shared.bleed_wording import thickness_in_words
from shared.records.head_ct import EXTRA_AXIAL, Anatomy, Bleed, Caliper, Lesion, Range, Size, Volume


@dataclass(frozen=True)
class FindingMaker:
    """Describes the findings of one scan."""

    volume: Volume
    anatomy: Anatomy
    frame: CavityFrame | None
    errors: MeasurementErrors
    forest: KDTree
    partial: bool  # whether the scan has missing parts

    def finding(self, group: list[JudgedRegion]) -> tuple[Bleed, list[Caliper]]:
        """Returns the finding that a group's largest region names, and a line where extra-axial blood is thickest."""
        label, rule, largest = group[0].label, group[0].rule, group[0].region
        regions = [judged.region for judged in group]
        thicknesses = [self._thickness(region, label) for region in regions]
        lesions = [self._lesion(region, label, across) for region, across in zip(regions, thicknesses, strict=True)]
        thickest = max(filter(None, thicknesses), key=lambda thickness: thickness.mm, default=None)
        size = self._size(
            sum(region.volume_ml for region in regions),
            sum_of_ranges([lesion.volume_range_ml for lesion in lesions]),
            thickest,
        )
        bleed = Bleed(
            **dict(lesions[0]) | dict(size),
            label=label,
            score=round(max(region.descriptors["blood_score"] for region in regions), 4),
            side=largest.side,
            explanation="",
            volume_is_lower_bound=self.partial,
            mean_hu=round(largest.descriptors["mean_hu"], 1),
            rule=str(rule),
            second_opinion=votes.second_opinion(largest.descriptors, self.forest),
            descriptors=[region.descriptors for region in regions],
            lesions=lesions,
        )
        bleed = bleed.replace(explanation=explain(bleed, self.volume.image_numbers, is_taught=group[0].is_taught))
        if not thickest:
            return bleed, []
        text = thickness_in_words(bleed, with_range=False)
        return bleed, [Caliper(kind="thickness", slab=thickest.slab, ends_px=thickest.ends_px, text=text)]

    def _thickness(self, region: Region, label: str) -> Thickness | None:
        return greatest_thickness(region.voxels, self.volume, self.anatomy) if label in EXTRA_AXIAL else None

    def _lesion(self, region: Region, label: str, thickness: Thickness | None) -> Lesion:
        sites = sites_of(region.voxels, label, self.frame)
        site = sites[0] if sites else None
        bounds = self.errors.volume_range(region.volume_ml, region.descriptors["edge_step_hu"])
        key_slice = self.volume.slice_of_slab(region.key_slab)
        return Lesion(
            **dict(self._size(region.volume_ml, bounds, thickness)),
            site=site,
            further_lobes=sites[1:],
            shape=shape_of(region.descriptors, label, site),
            density=density_of(region.descriptors),
            key_slice=key_slice,
            key_image=self.volume.image_number(key_slice),
        )

    def _size(self, volume_ml: float, bounds_ml: Range | None, thickness: Thickness | None) -> Size:
        size = size_of(volume_ml, bounds_ml)
        if not thickness:
            return size
        thickness_mm = round(thickness.mm, 1)
        bounds_mm = self.errors.thickness_range(thickness_mm)
        return size.replace(
            thickness_mm=thickness_mm,
            thickness_range_mm=bounds_mm,
            thickness_error_mm=_error(thickness_mm, bounds_mm),
            thickness_slice=self.volume.slice_of_slab(thickness.slab),
        )


def size_of(volume_ml: float, bounds_ml: Range | None) -> Size:
    """Returns a volume with its range and its error."""
    return Size(volume_ml=round(volume_ml, 3), volume_range_ml=bounds_ml, volume_error_ml=_error(volume_ml, bounds_ml))


def _error(value: float, bounds: Range | None) -> float | None:
    """Returns the distance to the further end of the range, which is always the upper."""
    return None if bounds is None else round(bounds[1] - value, 2)
