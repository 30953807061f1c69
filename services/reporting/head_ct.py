"""A head CT's results: its key slices with their outlines, its mask, and its findings in codes."""

import gzip
import io
import math

import nibabel
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from scipy import ndimage
from skimage import measure

from services.reporting.coding import (
    CodedFinding,
    Coding,
    FindingOutline,
    Plane,
    Quantity,
    Regions,
    Segment,
    private_code,
)
from services.reporting.drawing import BACKGROUND, FAINT, TEXT, font, outline, windowed
from services.reporting.rendering import OVERVIEW_WIDTH_PX, Rendering
from shared.imaging.geometry import slice_normal
from shared.imaging.nifti import open_nifti
from shared.records.head_ct import SUBTYPES, Bleed, Caliper, Diagnosis, MidlineShift, Volume, plus_or_minus
from shared.records.images import ImageHeader
from shared.records.report import Finding, Report

MASK_FILE = "mask.nii.gz"
BRAIN_WINDOW_HU = (0, 80)
TILE_WIDTH_MM = 215
SUBTYPE_COLOURS = dict(
    zip(SUBTYPES, [(255, 170, 40), (255, 90, 200), (250, 235, 60), (255, 70, 60), (60, 210, 255)], strict=True)
)
LEGEND_PX = 34
HAEMORRHAGES = {label: private_code(label, f"{label.capitalize()} haemorrhage") for label in SUBTYPES}
MILLILITRE = Code("ml", "UCUM", "mL")
HOUNSFIELD_UNIT = Code(codes.UCUM.HounsfieldUnit.value, "UCUM", "HU")
MILLIMETRE = Code("mm", "UCUM", "mm")
THICKNESS = private_code("thickness", "Greatest thickness")
THICKNESS_ERROR = private_code("thickness_error", "Error of the thickness, plus or minus")
VOLUME_ERROR = private_code("volume_error", "Error of the volume, plus or minus")
MIDLINE_SHIFT = private_code("midline_shift", "Midline shift to the left (negative: right), not validated")
RULER_COLOUR = (110, 255, 130)
ALIKE_IN_SIZE = 0.25
UNKNOWN_SIDE = "side unknown"
HEADER_LEFT = [1.0, 0.0, 0.0]  # for reports that do not say where the anatomy has it


def run(volume: Volume, diagnosis: Diagnosis) -> Rendering:
    """Returns the picture of the key slices, a line of text for each finding, and the mask."""
    bleeds = [Bleed.of(finding) for finding in diagnosis.verdict.findings]
    lines = [*map(_line, bleeds), *diagnosis.verdict.measurement_notes]
    return Rendering(diagnosis.verdict, _picture(volume, diagnosis), lines, {MASK_FILE: _mask(volume, diagnosis)})


def _line(bleed: Bleed) -> str:
    size = f"{bleed.volume_ml:.1f} mL{_volume_error(bleed)}" if bleed.volume_ml >= 0.1 else "under 0.1 mL"
    if bleed.thickness_mm is not None:
        size += f" and {_thickness(bleed)} thick"
    seen = " in the slices received" if bleed.volume_is_lower_bound else ""
    where = f"{bleed.label.capitalize()}, {bleed.side or UNKNOWN_SIDE}"
    return f"{where}: {size}{seen}, {bleed.mean_hu:.0f} HU, largest on slice {bleed.key_slice + 1}."


def _volume_error(bleed: Bleed) -> str:
    return plus_or_minus(bleed.volume_error_ml, "mL")


def _thickness(bleed: Bleed) -> str:
    return f"{bleed.thickness_mm:.1f} mm{plus_or_minus(bleed.thickness_error_mm, 'mm')}"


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


def _picture(volume: Volume, diagnosis: Diagnosis) -> Image.Image:
    slabs = sorted(diagnosis.key_slabs)
    across = 2 if len(slabs) in (1, 2, 4) else 3
    tile_px = OVERVIEW_WIDTH_PX // across
    height = tile_px * math.ceil(len(slabs) / across)
    picture = Image.new("RGB", (OVERVIEW_WIDTH_PX, height + LEGEND_PX), BACKGROUND)
    left = tile_px // 2 if len(slabs) == 1 else 0
    for at, slab in enumerate(slabs):
        picture.paste(_tile(volume, diagnosis, slab, tile_px), (left + at % across * tile_px, at // across * tile_px))

    draw = ImageDraw.Draw(picture)
    x = 24.0
    for label in dict.fromkeys(finding.label for finding in diagnosis.verdict.findings):
        draw.rectangle((x, height + 11, x + 14, height + 25), outline=SUBTYPE_COLOURS[label], width=2)
        draw.text((x + 22, height + 18), label, TEXT, font(16), "lm")
        x += 44 + font(16).getlength(label)
    note = f"Window {BRAIN_WINDOW_HU[0]} to {BRAIN_WINDOW_HU[1]} HU. Slices count from the foot."
    draw.text((OVERVIEW_WIDTH_PX - 24, height + 18), note, FAINT, font(15), "rm")
    return picture


def _tile(volume: Volume, diagnosis: Diagnosis, slab: int, size_px: int) -> Image.Image:
    box = _field(volume, diagnosis, slab)
    grey = windowed(volume.hu[slab], BRAIN_WINDOW_HU)
    pixels = np.array(
        Image.fromarray(grey).crop(box).resize((size_px, size_px), Image.Resampling.BICUBIC).convert("RGB")
    )
    for number in np.flatnonzero(np.bincount(diagnosis.mask[slab].ravel())[1:]):
        region = Image.fromarray((diagnosis.mask[slab] == number + 1).astype(np.uint8) * 255).crop(box)
        scaled = np.asarray(region.resize((size_px, size_px), Image.Resampling.BILINEAR)) > 100
        pixels[outline(scaled)] = SUBTYPE_COLOURS[SUBTYPES[number]]
    tile = Image.fromarray(pixels)
    draw = ImageDraw.Draw(tile)
    for ruler in (ruler for ruler in diagnosis.rulers if ruler.slab == slab):
        _draw_ruler(draw, ruler, box, size_px)
    first, count = volume.slab_of_slice.index(slab) + 1, volume.slab_of_slice.count(slab)
    which = f"Slices {first}-{first + count - 1}" if count > 1 else f"Slice {first}"
    labels = [((10, 8), f"{which} of {len(volume.slab_of_slice)}", 15, "la")]
    if volume.sides_known:
        labels += [((10, size_px // 2), "R", 20, "lm"), ((size_px - 10, size_px // 2), "L", 20, "rm")]
    for position, text, size, anchor in labels:
        draw.text(position, text, TEXT, font(size), anchor, stroke_width=2, stroke_fill=BACKGROUND)
    return tile


def _draw_ruler(draw: ImageDraw.ImageDraw, ruler: Caliper, box: tuple[int, int, int, int], size_px: int) -> None:
    start, end = (np.fliplr(ruler.ends_px) + 0.5 - box[:2]) * size_px / np.subtract(box[2:], box[:2])
    if ruler.kind == "midline":
        for dash in np.linspace(start, end, 64).reshape(-1, 4, 2):
            draw.line(dash[1:3].ravel().tolist(), RULER_COLOUR)
        return
    draw.line([*start, *end], BACKGROUND, 4)
    draw.line([*start, *end], RULER_COLOUR, 2)
    for point in (start, end):
        draw.ellipse([*(point - 2), *(point + 2)], RULER_COLOUR)
    # A shift lies among the ventricles, which its figure would hide.
    position, anchor = (10.0, 28.0), "la"
    if ruler.kind == "thickness":
        x, y = min(start, end, key=lambda point: abs(point[0] - size_px / 2))
        position, anchor = ((x + 8, y), "lm") if x < size_px / 2 else ((x - 8, y), "rm")
    draw.text(position, ruler.text, RULER_COLOUR, font(15), anchor, stroke_width=2, stroke_fill=BACKGROUND)


def _field(volume: Volume, diagnosis: Diagnosis, slab: int) -> tuple[int, int, int, int]:
    """Returns the box (left, top, right, bottom) to show: a square in millimetres, centred on the soft tissue."""
    tissue = np.argwhere(np.abs(volume.hu[slab, ::4, ::4] - 35) < 20) * 4
    centre = np.quantile(tissue, [0.02, 0.98], 0).mean(0) if len(tissue) else np.divide(volume.hu.shape[1:], 2)
    blood_mm = np.abs(np.argwhere(diagnosis.mask[slab]) - centre) * volume.spacing_mm
    half = max(TILE_WIDTH_MM / 2, blood_mm.max(initial=0) + 5) / np.array(volume.spacing_mm)
    (top, left), (bottom, right) = np.rint([centre - half, centre + half]).astype(int).tolist()
    return left, top, right, bottom


def describe(finding: Finding) -> CodedFinding:
    """Returns a bleed with its codes, its measurements and its sizes in words."""
    bleed = Bleed.of(finding)
    at_least = "at least " if bleed.volume_is_lower_bound else ""
    digits = 1 if bleed.volume_ml >= 0.1 else 2
    measured = [_volume([bleed]), Quantity(codes.DCM.AttenuationCoefficient, bleed.mean_hu, HOUNSFIELD_UNIT)]
    for name, value, unit, is_lower_bound in (
        (VOLUME_ERROR, bleed.volume_error_ml, MILLILITRE, False),
        (THICKNESS, bleed.thickness_mm, MILLIMETRE, bleed.volume_is_lower_bound),
        (THICKNESS_ERROR, bleed.thickness_error_mm, MILLIMETRE, False),
    ):
        if value is not None:
            measured.append(Quantity(name, value, unit, is_lower_bound))
    return CodedFinding(
        finding,
        HAEMORRHAGES[bleed.label],
        codes.SCT.IntracranialStructure,
        where=bleed.side or UNKNOWN_SIDE,
        key_slice=str(bleed.key_slice + 1),
        size=f"{at_least}{bleed.volume_ml:.{digits}f} mL",
        size_error=_volume_error(bleed),
        thickness="" if bleed.thickness_mm is None else at_least + _thickness(bleed),
        measured=measured,
    )


def overall(report: Report) -> list[Quantity]:
    """Returns the midline shift, positive toward the patient's left."""
    shifts = [MidlineShift.model_validate(measurement.model_dump()) for measurement in report.measurements]
    quantities = []
    for shift in shifts:
        if shift.toward or not shift.value:  # the code's sign names a side, so the side must be known
            leftward_mm = -shift.value if shift.toward == "right" else shift.value
            quantities.append(Quantity(MIDLINE_SHIFT, leftward_mm, MILLIMETRE))
    return quantities


def _volume(bleeds: list[Bleed]) -> Quantity:
    volume_ml = round(sum(bleed.volume_ml for bleed in bleeds), 3)
    return Quantity(codes.SCT.Volume, volume_ml, MILLILITRE, bleeds[0].volume_is_lower_bound)


def locate(report: Report, images: list[ImageHeader], mask_file: bytes) -> Regions:
    """Returns the mask, a segment for each subtype and each finding's outline, on the source's frames."""
    mask = np.asarray(open_nifti(mask_file).dataobj, np.uint8).T
    # Of images in one place, preprocessing read the sound one with the lowest digest.
    plane_at = {
        position: Plane(image, frame)
        for image in sorted(images, key=lambda image: (bool(image.damage), image.digest), reverse=True)
        for frame, position in reversed(list(enumerate(image.positions_mm)))
    }
    planes = [plane_at[tuple(position)] for position in report.details["slice_positions_mm"]]
    bleeds = [Bleed.of(finding) for finding in report.findings]
    segments = [
        Segment(
            value,
            HAEMORRHAGES[label].meaning,
            codes.SCT.MorphologicallyAbnormalStructure,
            codes.SCT.IntracranialHemorrhage._replace(meaning="Intracranial hemorrhage"),
            codes.SCT.IntracranialStructure,
            SUBTYPE_COLOURS[label],
            [_volume(of_label)],
        )
        for value, label in enumerate(SUBTYPES, 1)
        if (of_label := [bleed for bleed in bleeds if bleed.label == label])
    ]
    left = report.details.get("patient_left") or HEADER_LEFT
    outlines = [
        FindingOutline(planes[bleed.key_slice], _outline(_key_section(bleed, mask, planes, left))) for bleed in bleeds
    ]
    return Regions(planes, mask, segments, outlines)


def _key_section(bleed: Bleed, mask: NDArray[np.uint8], planes: list[Plane], left: list[float]) -> NDArray[np.bool_]:
    """Returns the pixels of a finding's largest lesion on its key slice.

    The mask holds subtypes, not sides. So the lesion is picked by its volume, and among similar ones by its side.
    """
    blood = mask == 1 + SUBTYPES.index(bleed.label)
    first, last = np.flatnonzero(blood.any((1, 2)))[[0, -1]]
    blood = blood[first : last + 1]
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
    return np.asarray(key == from_right[place])


def _outline(section: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Returns the longest contour of a 2-D mask as (column, row) points."""
    contour = max(measure.find_contours(np.pad(section, 1), 0.5, fully_connected="high"), key=len)
    return np.asarray(measure.approximate_polygon(contour, 0.3)[:, ::-1] - 0.5)


CODING = Coding(
    procedure=codes.SCT.ComputedTomographyOfHead._replace(meaning="Computed tomography of head"),
    mask_file=MASK_FILE,
    has_segments=lambda report: bool(report.findings),
    describe=describe,
    locate=locate,
    overall=overall,
)
