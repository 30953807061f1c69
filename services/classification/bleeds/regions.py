"""Splits an outline of blood into regions, and describes each by the attributes that the rules test."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from services.classification.bleeds.morphology import describe_morphology
from services.classification.bleeds.voxels import Voxels, from_centre_mm, pieces, take, voxel_ml
from services.classification.regions.shapes import Shape, describe_shape, radial_distances
from shared.records.head_ct import SUBTYPES, Segmentation, Volume
from shared.records.report import Side

SMALLEST_MM2 = 6.0
# The descriptors that rest on the image alone, and on no other region of it.
IMAGE_ATTRIBUTES = (
    "mean_hu",
    "sd_hu",
    "contrast_hu",
    "least_depth_mm",
    "mean_depth_mm",
    "area_mm2",
    "perimeter_mm",
    "length_mm",
    "width_mm",
    "axis_ratio",
    "midline_mm",
    "volume_ml",
)
# Blood runs on from one compartment into the next, but no one collection is both epidural and subdural.
COMPARTMENTS = np.array([[1, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]], np.float32).T
SURE_SCORE = 0.9
VENTRICLES, VENTRICULAR_SHARE = 3, 0.35  # a haematoma that is likely by this share to be in them has broken through
OWN_REGION_SHARE, OWN_REGION_ML = 0.2, (0.3, 1.5)  # a fair part: that share, within these bounds
MIDLINE_MM = 3.0
ONE_SIDED_SHARE = 0.4  # by which one side must hold more of a region than the other
BELOW_BRAIN = "below_brain_mm"
LEAST_CAVITY_CM2 = 25
WIDE_SHARE, WIDE_CM2 = 0.4, 45  # the floor of the mouth lies inside bone too, but is smaller


@dataclass(frozen=True)
class Region:
    """One connected piece of outlined blood, in one compartment."""

    voxels: Voxels
    key_slab: int  # where it is largest
    volume_ml: float
    side: Side | None  # None if the scan's left and right are unknown
    descriptors: dict[str, float]


def find_regions(blood: NDArray[np.bool_], volume: Volume, segmentation: Segmentation) -> list[Region]:
    """Returns the described regions of a (slab, row, column) mask, leaving out those under SMALLEST_MM2."""
    parts = [part for piece in pieces(np.nonzero(blood)) for part in _by_compartment(piece, volume, segmentation)]
    return describe_regions(
        [part for part in parts if len(part[0]) * volume.pixel_mm2 >= SMALLEST_MM2], volume, segmentation
    )


def _by_compartment(piece: Voxels, volume: Volume, segmentation: Segmentation) -> list[Voxels]:
    """Returns the piece whole, unless the networks are sure that a fair part is in another compartment."""
    scores = segmentation.subtypes.at(*piece) @ COMPARTMENTS
    each_ml = voxel_ml(piece, volume)
    likely_ml, sure_ml = each_ml @ scores, each_ml @ (scores > SURE_SCORE)
    has_own_region = sure_ml >= np.clip(OWN_REGION_SHARE * each_ml.sum(), *OWN_REGION_ML)
    has_own_region[VENTRICLES] |= likely_ml[VENTRICLES] >= max(VENTRICULAR_SHARE * each_ml.sum(), OWN_REGION_ML[1])
    owners = np.where((scores * has_own_region).max(1) > 0.5, scores.argmax(1), likely_ml.argmax())
    return [take(piece, owners == owner) for owner in np.unique(owners)]


def describe_regions(parts: list[Voxels], volume: Volume, segmentation: Segmentation) -> list[Region]:
    """Returns each set of voxels as a region, with its side, volume and descriptors."""
    keys = [int(np.bincount(slabs).argmax()) for slabs, _, _ in parts]
    shapes = [_shape(take(part, part[0] == key), volume) for part, key in zip(parts, keys, strict=True)]
    regions = []
    for voxels, key, shape, radial in zip(parts, keys, shapes, radial_distances(shapes), strict=True):
        left_mm, forward_mm = from_centre_mm(voxels, volume, segmentation.anatomy)
        volume_ml = float(voxel_ml(voxels, volume).sum())
        attributes = {
            **_network_attributes(voxels, segmentation),
            **_density_attributes(voxels, volume, segmentation),
            **_shape_attributes(shape, volume),
            **describe_morphology(voxels, volume, segmentation.anatomy),
            "radial_distance": radial.normalised,
            "midline_mm": float(np.abs(left_mm).mean()),
            "leftward_mm": float(left_mm.mean()),
            "forward_mm": float(forward_mm.mean()),
            "volume_ml": volume_ml,
            **_height_attributes(voxels, volume, segmentation),
        }
        descriptors = {name: round(value, 3) for name, value in attributes.items()}
        side = _side(left_mm) if volume.sides_known else None
        regions.append(Region(voxels, key, volume_ml, side, descriptors))
    return regions


def _shape(section: Voxels, volume: Volume) -> Shape:
    mask = np.zeros(volume.hu.shape[1:], bool)
    mask[section[1:]] = True
    return describe_shape(mask)


def _height_attributes(voxels: Voxels, volume: Volume, segmentation: Segmentation) -> dict[str, float]:
    """Returns how far the region's middle lies below the cavity's lowest wide section, if there is a cavity."""
    area_cm2 = np.array(segmentation.anatomy.cavity_cm2)
    heights_mm = np.cumsum(volume.thickness_mm)
    if area_cm2.max() < LEAST_CAVITY_CM2:
        return {}
    wide = (area_cm2 > max(WIDE_CM2, WIDE_SHARE * area_cm2.max())) | (area_cm2 == area_cm2.max())
    return {BELOW_BRAIN: max(0.0, float(heights_mm[wide.argmax()] - np.median(heights_mm[voxels[0]])))}


def _side(left_mm: NDArray[np.float64]) -> Side:
    left, right = np.mean(left_mm > MIDLINE_MM), np.mean(left_mm < -MIDLINE_MM)
    if abs(left - right) < ONE_SIDED_SHARE:
        return "midline"
    return "left" if left > right else "right"


def _network_attributes(voxels: Voxels, segmentation: Segmentation) -> dict[str, float]:
    probability = segmentation.blood[voxels] / 255
    subtypes = np.average(segmentation.subtypes.at(*voxels), 0, probability + 1e-3)
    slab_scores = segmentation.slab_scores[voxels[0], 0]
    # A slice's score may be owed to another region in it, so the region's own pixels must agree.
    return {
        "blood_score": float(min(slab_scores.max(), np.quantile(probability, 0.9))),
        **{f"{name}_score": float(score) for name, score in zip(SUBTYPES, subtypes, strict=True)},
    }


def _density_attributes(voxels: Voxels, volume: Volume, segmentation: Segmentation) -> dict[str, float]:
    hu = volume.hu[voxels]
    depth_mm = segmentation.anatomy.depth_mm.at(*voxels).astype(np.float32)
    return {
        "mean_hu": float(hu.mean()),
        "sd_hu": float(hu.std()),
        "contrast_hu": float(hu.mean()) - segmentation.anatomy.brain_hu,
        "least_depth_mm": float(depth_mm.min()),
        "mean_depth_mm": float(depth_mm.mean()),
    }


def _shape_attributes(shape: Shape, volume: Volume) -> dict[str, float]:
    pixel_mm = volume.pixel_mm2**0.5
    return {
        "area_mm2": shape.area * volume.pixel_mm2,
        "perimeter_mm": shape.perimeter * pixel_mm,
        "length_mm": shape.major_axis * pixel_mm,
        "width_mm": shape.minor_axis * pixel_mm,
        "axis_ratio": (shape.major_axis + 1) / (shape.minor_axis + 1),
    }
