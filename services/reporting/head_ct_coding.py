"""A head CT's findings in codes, and on the source's slices."""

import numpy as np
from numpy.typing import NDArray
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from scipy import ndimage
from skimage import measure

from services.reporting.coding import CodedFinding, Coding, Mark, Plane, Quantity, Regions, Segment, private_code
from services.reporting.head_ct import COLOURS
from shared.imaging.geometry import slice_normal
from shared.imaging.nifti import open_nifti
from shared.records.head_ct import SUBTYPES, Bleed
from shared.records.images import ImageHeader
from shared.records.report import Finding, Report

HAEMORRHAGES = {label: private_code(label, f"{label.capitalize()} haemorrhage") for label in SUBTYPES}
MILLILITRE = Code("ml", "UCUM", "mL")
HOUNSFIELD_UNIT = Code(codes.UCUM.HounsfieldUnit.value, "UCUM", "HU")
ALIKE_IN_SIZE = 0.25


def describe(finding: Finding) -> CodedFinding:
    bleed = Bleed.model_validate(finding.model_dump())
    at_least = "at least " * bleed.volume_is_lower_bound
    return CodedFinding(
        finding,
        HAEMORRHAGES[bleed.label],
        codes.SCT.IntracranialStructure,
        where=str(bleed.side),
        key_slice=str(bleed.key_slice + 1),
        size=f"{at_least}{bleed.volume_ml:.{1 if bleed.volume_ml >= 0.1 else 2}f} mL",
        measured=[_volume([bleed]), Quantity(codes.DCM.AttenuationCoefficient, bleed.mean_hu, HOUNSFIELD_UNIT)],
    )


def _volume(bleeds: list[Bleed]) -> Quantity:
    volume_ml = round(sum(bleed.volume_ml for bleed in bleeds), 3)
    return Quantity(codes.SCT.Volume, volume_ml, MILLILITRE, bleeds[0].volume_is_lower_bound)


def locate(report: Report, images: list[ImageHeader], mask_file: bytes) -> Regions:
    mask = np.asarray(open_nifti(mask_file).dataobj, np.uint8).T
    # Of images in one place, preprocessing read the sound one with the lowest digest.
    plane_at = {
        position: Plane(image, frame)
        for image in sorted(images, key=lambda image: (bool(image.damage), image.digest), reverse=True)
        for frame, position in reversed(list(enumerate(image.positions_mm)))
    }
    planes = [plane_at[tuple(position)] for position in report.details["slice_positions_mm"]]
    bleeds = [Bleed.model_validate(finding.model_dump()) for finding in report.findings]
    segments = [
        Segment(
            value,
            HAEMORRHAGES[label].meaning,
            codes.SCT.MorphologicallyAbnormalStructure,
            codes.SCT.IntracranialHemorrhage._replace(meaning="Intracranial hemorrhage"),
            codes.SCT.IntracranialStructure,
            COLOURS[label],
            [_volume(of_label)],
        )
        for value, label in enumerate(SUBTYPES, 1)
        if (of_label := [bleed for bleed in bleeds if bleed.label == label])
    ]
    marks = [Mark(planes[bleed.key_slice], _outline(_key_section(bleed, mask, planes))) for bleed in bleeds]
    return Regions(planes, mask, segments, marks)


def _key_section(bleed: Bleed, mask: NDArray[np.uint8], planes: list[Plane]) -> NDArray[np.bool_]:
    """The mask knows subtypes, not sides. So the lesion is told by its volume, and among its likes by its side."""
    blood = mask == 1 + SUBTYPES.index(bleed.label)
    first, last = np.flatnonzero(blood.any((1, 2)))[[0, -1]]
    blood = blood[first : last + 1]
    lesions = ndimage.label(blood, ndimage.generate_binary_structure(3, 2))[0]
    image, key = planes[0].image, lesions[bleed.key_slice - first]
    assert image.orientation
    assert image.spacing_mm
    heights_mm = [plane.image.positions_mm[plane.frame] for plane in planes] @ slice_normal(image.orientation)
    steps_mm = np.gradient(heights_mm) if len(planes) > 1 else np.array([image.thickness_mm or 5.0])
    volumes_ml = np.bincount(lesions[blood], steps_mm[first + np.nonzero(blood)[0]]) * np.prod(image.spacing_mm) / 1000
    present = np.unique(key[key > 0])
    misfit = np.abs(np.log(volumes_ml[present] / max(bleed.lesions[0].volume_ml, 0.001)))
    likes = present[misfit <= misfit.min() + ALIKE_IN_SIZE]
    leftward = np.multiply((image.orientation[3], image.orientation[0]), image.spacing_mm)
    from_right = likes[np.argsort(np.array(ndimage.center_of_mass(key > 0, key, likes)) @ leftward)]
    return np.asarray(key == from_right[{"right": 0, "left": -1}.get(str(bleed.side), len(likes) // 2)])


def _outline(section: NDArray[np.bool_]) -> NDArray[np.float64]:
    contour = max(measure.find_contours(np.pad(section, 1), 0.5, fully_connected="high"), key=len)
    return np.asarray(measure.approximate_polygon(contour, 0.3)[:, ::-1] - 0.5)


CODING = Coding(
    title="Head CT",
    procedure=codes.SCT.ComputedTomographyOfHead._replace(meaning="Computed tomography of head"),
    urgent=True,
    mask_file="mask.nii.gz",
    has_segments=lambda report: bool(report.findings),
    describe=describe,
    locate=locate,
)
