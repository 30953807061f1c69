"""Describes a region's shape, density and what it touches, as a radiologist does: slab by slab, then as a whole.

Each measure is taken within the slabs and averaged over them by area, so a single slice and a whole scan compare.
None rests on the networks' subtypes.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from services.classification.bleeds.voxels import Voxels, from_centre_mm, take, voxel_ml
from shared.imaging.sections import BLOOD_MAX_HU
from shared.records.head_ct import EXTRA_AXIAL, Anatomy, Density, LesionShape, Site, Volume

TOUCHING_MM = 2.5  # the inner table is known to about 2 mm
AGAINST_SKULL_SHARE = 0.15  # of the outline; a collection that lines the skull has about 0.5
FALX_CONTACT_MM = 6.0
ARC_STEP_DEGREES = 2
TIP_SHARE, MIDDLE_SHARE = 0.1, 0.3  # of a section's length
RIM_MM = (1.5, 4.0)  # outside the outline: past the blur of its edge, and still beside it
CORE_FROM_MM, EDGE_WITHIN_MM = 1.5, 3.0  # inside the outline
SMOOTHING_MM = 0.8
FLUID_SHARE_OF_BRAIN = 0.45  # cerebrospinal fluid is darker than this; oedema seldom is
VENTRICLE_DEPTH_MM = 8.0  # fluid nearer to the skull is in no ventricle
BESIDE_BONE_HU = 70  # a denser rim is blurred bone
DENSITY_STEP_HU = 8.0  # from the brain's density: the least that the eye calls denser or darker
FLUID_MAX_HU = 25.0  # a collection below this is hypodense, even where the scanner gives the brain only 30 HU
MIXED_SHARE, FRESH_BLOOD_ML = 0.1, 2.0  # so much dense blood within a dark collection makes it mixed
LENS_BULGE = 0.02
THICK_MM = 8.0  # a thinner collection follows the skull's curve, whichever side of the dura it is on
THIN_MM, SULCUS_MM, SPECK_MM2, ROUNDED_PLUMPNESS = 5.0, 8.0, 30.0, 0.4
ROUNDED_AXIS_RATIO = 2.5  # a longer section is a streak or a cast, however smooth


def describe_morphology(voxels: Voxels, volume: Volume, anatomy: Anatomy) -> dict[str, float]:
    """Returns the descriptors of a region's shape, contacts and densities; docs/head-ct.md lists them."""
    slabs, areas = np.unique(voxels[0], return_counts=True)
    sections = [_describe_section(take(voxels, voxels[0] == slab), volume, anatomy) for slab in slabs]
    whole = {name: float(np.average([each[name] for each in sections], weights=areas)) for name in sections[0]}
    volume_ml = float(voxel_ml(voxels, volume).sum())
    has_fresh_blood = whole["dense_share"] >= MIXED_SHARE or whole["dense_share"] * volume_ml >= FRESH_BLOOD_ML
    is_thick_collection = lies_against_skull(whole) and whole["mean_thickness_mm"] >= THICK_MM
    return whole | {
        "length_to_thickness": whole["along_skull_mm"] / whole["mean_thickness_mm"],
        "thick_collection_ml": volume_ml if is_thick_collection else 0.0,
        "fluid_share": 0.0 if has_fresh_blood else whole["dark_share"],
    }


def lies_against_skull(descriptors: Mapping[str, float]) -> bool:
    """Returns whether a fair part of a region's outline runs along the inner table."""
    return descriptors["skull_contact"] > AGAINST_SKULL_SHARE


def density_of(descriptors: Mapping[str, float]) -> Density:
    """Returns how a region's density compares with the brain's."""
    if descriptors["fluid_share"] > 0.5:
        return "hypodense"
    if descriptors["dark_share"] > 0.5 or min(descriptors["dark_share"], descriptors["dense_share"]) >= MIXED_SHARE:
        return "mixed"
    return "hyperdense" if descriptors["dense_share"] > 0.5 else "isodense"


def shape_of(descriptors: Mapping[str, float], label: str, site: Site | None) -> LesionShape:
    """Returns the word for the shape of a region of this subtype, at this site."""
    if descriptors["area_mm2"] < SPECK_MM2:
        return "speck"
    if label in EXTRA_AXIAL:
        lines_the_skull = lies_against_skull(descriptors) and site not in ("falx", "tentorium")
        if not lines_the_skull or descriptors["mean_thickness_mm"] < THIN_MM:
            return "layer"
        return "lens" if descriptors["inner_bulge"] > LENS_BULGE else "crescent"
    if label == "subarachnoid" and descriptors["mean_thickness_mm"] < SULCUS_MM:
        return "sulcal"
    is_rounded = descriptors["plumpness"] > ROUNDED_PLUMPNESS and descriptors["axis_ratio"] < ROUNDED_AXIS_RATIO
    return "rounded" if is_rounded else "irregular"


def _dark_below_hu(brain_hu: float) -> float:
    """Returns the density below which tissue is hypodense. It stays under the brain's, which is low in a newborn."""
    return float(np.clip(FLUID_MAX_HU, brain_hu - DENSITY_STEP_HU, brain_hu - DENSITY_STEP_HU / 2))


def _describe_section(section: Voxels, volume: Volume, anatomy: Anatomy) -> dict[str, float]:
    slab, rows, columns = int(section[0][0]), section[1], section[2]
    margin = np.ceil(RIM_MM[1] / np.array(volume.spacing_mm)).astype(int) + 1
    top, left = np.maximum([rows.min(), columns.min()] - margin, 0)
    hu = volume.hu[slab, top : rows.max() + margin[0] + 1, left : columns.max() + margin[1] + 1]
    mask = np.zeros(hu.shape, bool)
    mask[rows - top, columns - left] = True

    def depth_of(chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
        down, across = np.nonzero(chosen)
        return anatomy.depth_mm.at(np.full_like(down, slab), down + top, across + left)

    sigma_px = SMOOTHING_MM / np.array(volume.spacing_mm)
    smooth = ndimage.gaussian_filter(np.clip(hu, 0, BLOOD_MAX_HU).astype(np.float32), sigma_px)
    inside_mm = ndimage.distance_transform_edt(np.pad(mask, 1), sampling=volume.spacing_mm)[1:-1, 1:-1]
    outside_mm = ndimage.distance_transform_edt(~mask, sampling=volume.spacing_mm)
    rim = (outside_mm > RIM_MM[0]) & (outside_mm <= RIM_MM[1])
    core = inside_mm >= min(CORE_FROM_MM, inside_mm.max())
    edge_hu = float(smooth[mask & (inside_mm <= max(EDGE_WITHIN_MM, *volume.spacing_mm))].mean())
    thickness_mm = 2 * float(inside_mm.max())
    points_mm = from_centre_mm(section, volume, anatomy).T
    return {
        "mean_thickness_mm": thickness_mm,
        "plumpness": np.pi / 4 * thickness_mm**2 / (len(rows) * volume.pixel_mm2),
        "skull_contact": float(np.mean(depth_of(mask & ~ndimage.binary_erosion(mask)) <= TOUCHING_MM)),
        "along_skull_mm": _along_skull_mm(points_mm[anatomy.depth_mm.at(*section) <= TOUCHING_MM]),
        "falx_contact": float(np.mean(np.abs(points_mm[:, 0]) <= FALX_CONTACT_MM)),
        **_long_axis(points_mm, volume.pixel_mm2**0.5),
        **_surroundings(smooth[rim], depth_of(rim), edge_hu, anatomy.brain_hu),
        "dense_share": float(np.mean(smooth[core] > anatomy.brain_hu + DENSITY_STEP_HU)),
        "dark_share": float(np.mean(smooth[core] < _dark_below_hu(anatomy.brain_hu))),
    }


def _along_skull_mm(touching_mm: NDArray[np.float64]) -> float:
    """Returns the length of the arc of the inner table on which these points lie, given from the cavity's centre."""
    if not len(touching_mm):
        return 0.0
    steps = np.unique(np.degrees(np.arctan2(*touching_mm.T)) // ARC_STEP_DEGREES)
    return float(np.radians(len(steps) * ARC_STEP_DEGREES) * np.linalg.norm(touching_mm, axis=1).mean())


def _long_axis(points_mm: NDArray[np.float64], pixel_mm: float) -> dict[str, float]:
    """Returns how a section's inner border curves, how elongated it is, and which way it runs."""
    centre = points_mm.mean(0)
    variances, axes = np.linalg.eigh(np.cov(points_mm.T, bias=True) + np.eye(2) * pixel_mm**2 / 12)
    across, along = ((points_mm - centre) @ axes).T
    inward = -across if centre @ axes[:, 0] > 0 else across
    length_mm = np.ptp(along) + pixel_mm
    position = (along - along.min()) / length_mm
    chord = (inward[position <= TIP_SHARE].mean() + inward[position >= position.max() - TIP_SHARE].mean()) / 2
    middle = inward[np.abs(position - position.max() / 2) <= MIDDLE_SHARE / 2]
    inner_border = np.quantile(middle, 0.95) if len(middle) else chord
    directedness = 1 - (variances[0] / variances[1]) ** 0.5  # a round section runs no way
    return {
        "inner_bulge": float((inner_border - chord) / length_mm),
        "elongation": float(np.log(variances[1] / variances[0]) / 2),
        "runs_forward": float(abs(axes[1, 1]) * directedness),
        "runs_outward": float(abs(centre @ axes[:, 1]) / (np.linalg.norm(centre) + pixel_mm) * directedness),
    }


def _surroundings(
    rim_hu: NDArray[np.float32], rim_depth_mm: NDArray[np.float64], edge_hu: float, brain_hu: float
) -> dict[str, float]:
    """Returns how much of a section's rim is ventricle, how dense the rim is, and the step in density to it."""
    is_ventricle = (rim_hu < FLUID_SHARE_OF_BRAIN * brain_hu) & (rim_depth_mm > VENTRICLE_DEPTH_MM)
    tissue_hu = rim_hu[(rim_depth_mm > 0) & (rim_hu < BESIDE_BONE_HU)]
    around_hu = float(tissue_hu.mean()) if len(tissue_hu) else brain_hu
    return {
        "fluid_contact": float(is_ventricle.sum() / max(len(rim_hu), 1)),
        "rim_contrast_hu": around_hu - brain_hu,
        "edge_step_hu": abs(edge_hu - around_hu),
    }
