"""The volume and thickness of a finding and of its lesions, each with its measured error."""

from services.classification.bleeds.measurement_errors import MeasurementErrors
from services.classification.bleeds.regions import Region
from services.classification.bleeds.thickness import Thickness, greatest_thickness
from shared.records.head_ct import EXTRA_AXIAL, Anatomy, Caliper, Lesion, Size, Volume


def measure_finding(
    regions: list[Region], label: str, volume: Volume, anatomy: Anatomy, errors: MeasurementErrors
) -> tuple[Size, list[Lesion], list[Caliper]]:
    """Returns a finding's size, each of its lesions, and a line to draw where extra-axial blood is thickest."""

    def size_of(volume_ml: float, measure: str, thickness: Thickness | None) -> Size:
        size = Size(volume_ml=round(volume_ml, 3), volume_error_ml=errors.error(measure, volume_ml))
        if not thickness:
            return size
        return size.replace(
            thickness_mm=round(thickness.mm, 1),
            thickness_error_mm=errors.error("thickness", thickness.mm),
            thickness_slice=volume.slice_of_slab(thickness.slab),
        )

    across = [greatest_thickness(part.voxels, volume, anatomy) if label in EXTRA_AXIAL else None for part in regions]
    lesions = [
        Lesion(
            **dict(size_of(part.volume_ml, "lesion_volume", thickness)), key_slice=volume.slice_of_slab(part.key_slab)
        )
        for part, thickness in zip(regions, across, strict=True)
    ]
    most = max(filter(None, across), key=lambda thickness: thickness.mm, default=None)
    rulers = [Caliper(kind="thickness", slab=most.slab, ends_px=most.ends_px, text=f"{most.mm:.1f} mm")] if most else []
    return size_of(sum(part.volume_ml for part in regions), "total_volume", most), lesions, rulers
