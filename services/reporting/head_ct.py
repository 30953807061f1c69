"""A head CT's results: its key slices with their outlines, its mask, and its findings in codes."""

import gzip
import io

import nibabel
import numpy as np
from numpy.typing import NDArray
from pydicom.sr.codedict import codes
from scipy import ndimage
from skimage import measure

from services.reporting.coding import Coding, FindingOutline, Plane, Regions
from services.reporting.head_ct_codes import describe, overall, segments_of
from services.reporting.head_ct_picture import AIR_VALUE, air_on_slice, draw_key_slices
from services.reporting.head_ct_slices import draw_slice
from services.reporting.rendering import Rendering
from shared.bleed_wording import air_in_words, bleed_in_words, slice_name
from shared.imaging.geometry import slice_normal
from shared.records.head_ct import SUBTYPES, Bleed, Diagnosis, IntracranialAir, Volume
from shared.records.images import ImageHeader
from shared.records.report import Report

MASK_FILE = "mask.nii.gz"
ALIKE_IN_SIZE = 0.25
HEADER_LEFT = [1.0, 0.0, 0.0]  # for reports that do not say where the anatomy has it


def run(volume: Volume, diagnosis: Diagnosis) -> Rendering:
    """Returns the picture of the key slices, a line of text for each finding, and the mask."""
    verdict = diagnosis.verdict
    lines = []
    for bleed in map(Bleed.of, verdict.findings):
        words = bleed_in_words(bleed, with_range=True)
        lines.append(f"{words[0].upper()}{words[1:]}; largest on {slice_name(bleed.key_slice, volume.image_numbers)}.")
    for air in map(IntracranialAir.of, verdict.other_findings):
        lines.append(
            f"Intracranial air, {air_in_words(air)}; most on {slice_name(air.key_slice, volume.image_numbers)}."
        )
    lines += verdict.measurement_notes
    return Rendering(verdict, draw_key_slices(volume, diagnosis), lines, {MASK_FILE: _mask(volume, diagnosis)})


def _mask(volume: Volume, diagnosis: Diagnosis) -> bytes:
    """Returns the mask as gzipped NIfTI on the source's grid.

    It is written a slice at a time: whole, a thin-slice scan's mask would take more memory than the read.
    """
    slabs = volume.geometry.as_stored(diagnosis.mask)
    packed = io.BytesIO()
    placeholder = np.broadcast_to(slabs[0], (len(volume.slab_of_slice), *slabs.shape[1:])).T
    image = nibabel.Nifti1Image(placeholder, volume.geometry.nifti_affine(volume.thickness_mm[0]))
    image.set_sform(image.affine, "scanner")  # only the sform can hold a tilted gantry's shear
    image.header.set_xyzt_units("mm")
    image.header.set_slope_inter(1, 0)
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=1, mtime=0) as stream:
        image.header.write_to(stream)
        for slab in volume.slab_of_slice:
            stream.write(slabs[slab].tobytes())
    return packed.getvalue()


def locate(report: Report, images: list[ImageHeader], mask_file: bytes) -> Regions:
    """Returns the mask, its segments and each finding's outline, on the source's frames."""
    mask = np.require(nibabel.Nifti1Image.from_bytes(gzip.decompress(mask_file)).dataobj, np.uint8, "W").T
    # Of images in one place, preprocessing read the sound one with the lowest digest.
    plane_at = {
        position: Plane(image, frame)
        for image in sorted(images, key=lambda image: (bool(image.damage), image.digest), reverse=True)
        for frame, position in reversed(list(enumerate(image.positions_mm)))
    }
    planes = [plane_at[tuple(position)] for position in report.details["slice_positions_mm"]]
    bleeds = [Bleed.of(finding) for finding in report.findings]
    left = report.details.get("patient_left") or HEADER_LEFT
    outlines = [
        FindingOutline(planes[bleed.key_slice], _outline(_key_section(bleed, mask, planes, left))) for bleed in bleeds
    ]
    for air in map(IntracranialAir.of, report.other_findings):
        longest = next(ring for ring in air.outlines if ring.lies_on(air.key_slice))
        outlines.append(FindingOutline(planes[air.key_slice], np.array(longest.points)))
        for index, section in enumerate(mask):
            section[air_on_slice(air, index, section.shape) & (section == 0)] = AIR_VALUE
    return Regions(planes, mask, segments_of(report), outlines)


def _key_section(bleed: Bleed, mask: NDArray[np.uint8], planes: list[Plane], left: list[float]) -> NDArray[np.bool_]:
    """Returns the pixels of a finding's largest lesion on its key slice.

    The mask holds subtypes, not sides. So the lesion is picked by its volume, and among similar ones by its side.
    """
    blood = mask == 1 + SUBTYPES.index(bleed.label)
    first, last = np.flatnonzero(blood.any((1, 2)))[[0, -1]]
    [box] = ndimage.find_objects(blood.any(0).astype(np.uint8))  # a bleed fills little of its slices
    blood = blood[first : last + 1, *box]
    lesions = ndimage.label(blood, ndimage.generate_binary_structure(3, 2))[0]
    image = planes[0].image
    key = lesions[bleed.key_slice - first]
    assert image.orientation
    assert image.spacing_mm
    heights_mm = [plane.image.positions_mm[plane.frame] for plane in planes] @ slice_normal(image.orientation)
    steps_mm = np.abs(np.gradient(heights_mm)) if len(planes) > 1 else np.array([image.thickness_mm or 5.0])
    volumes_ml = np.bincount(lesions[blood], steps_mm[first + np.nonzero(blood)[0]]) * np.prod(image.spacing_mm) / 1000
    present = np.unique(key[key > 0])
    misfit = np.abs(np.log(volumes_ml[present] / max(bleed.lesions[0].volume_ml, 0.001)))
    similar = present[misfit <= misfit.min() + ALIKE_IN_SIZE]
    leftward = np.reshape(image.orientation, (2, 3))[::-1] @ left * image.spacing_mm
    from_right = similar[np.argsort(np.array(ndimage.center_of_mass(key > 0, key, similar)) @ leftward)]
    place = {"right": 0, "left": -1}.get(str(bleed.side), len(similar) // 2)
    section = np.zeros(mask.shape[1:], bool)
    section[box] = key == from_right[place]
    return section


def _outline(section: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Returns the longest contour of a 2-D mask as (column, row) points."""
    contour = max(measure.find_contours(np.pad(section, 1), 0.5, fully_connected="high"), key=len)
    return np.asarray(measure.approximate_polygon(contour, 0.3)[:, ::-1] - 0.5)


CODING = Coding(
    procedure=codes.SCT.ComputedTomographyOfHead._replace(meaning="Computed tomography of head"),
    mask_file=MASK_FILE,
    has_segments=lambda report: bool(report.findings or report.other_findings),
    describe=describe,
    locate=locate,
    overall=overall,
    draw_slice=draw_slice,
)
