"""A head CT's findings in codes and words. A code is private where DICOM's tables of SNOMED CT have none."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from services.reporting.coding import MILLILITRE, CodedFinding, Quantity, Segment, private_code
from services.reporting.head_ct_picture import AIR_VALUE, LABEL_COLOURS
from shared.bleed_wording import (
    air_side_in_words,
    air_volume_in_words,
    density_in_words,
    site_in_words,
    slice_name,
    thickness_in_words,
    volume_in_words,
)
from shared.records.head_ct import LOBES, SUBTYPES, Bleed, Density, IntracranialAir, LesionShape, MidlineShift, Site
from shared.records.report import Finding, Report

HAEMORRHAGES = {label: private_code(label, f"{label.capitalize()} haemorrhage") for label in SUBTYPES}
LOW_DENSITY_COLLECTION = private_code("low_density", "Subdural low-density collection")
BLOOD_AND_FLUID = private_code("blood_and_fluid", "Subdural haemorrhage and low-density collection")
INTRACRANIAL_AIR = private_code("intracranial_air", "Intracranial air")
SITE_CODES: dict[Site, Code] = {
    "frontal": codes.SCT.FrontalLobe,
    "parietal": codes.SCT.ParietalLobe,
    "temporal": codes.SCT.TemporalLobe,
    "occipital": codes.SCT.OccipitalLobe,
    "basal_ganglia": private_code("basal_ganglia", "Basal ganglia or thalamus"),
    "brainstem": codes.SCT.BrainStem,
    "cerebellum": codes.SCT.Cerebellum,
    "falx": private_code("falx", "Falx cerebri"),
    "tentorium": private_code("tentorium", "Tentorium cerebelli"),
    "basal_cisterns": private_code("basal_cisterns", "Basal cisterns"),
    "ventricles": codes.SCT.BrainVentricle,
}
SHAPE_CODES: dict[LesionShape, Code] = {
    "lens": private_code("lens", "Lens-shaped"),  # SNOMED's "Lens" is the eye's
    "crescent": private_code("crescent", "Crescent-shaped"),
    "layer": private_code("layer", "Thin layer"),
    "sulcal": private_code("sulcal", "Following the sulci"),
    "rounded": codes.SCT.Round,
    "irregular": codes.SCT.Irregular,
    "speck": private_code("speck", "Speck"),
}
DENSITY_CODES: dict[Density, Code] = {
    "hyperdense": codes.SCT.HighDensityLesion,
    "isodense": codes.SCT.EqualDensityIsodenseLesion,
    "hypodense": codes.SCT.LowDensityNotContainingFatLesion,
    "mixed": private_code("mixed_density", "Mixed density lesion"),
}
MILLIMETRE = Code("mm", "UCUM", "mm")
HOUNSFIELD_UNIT = Code(codes.UCUM.HounsfieldUnit.value, "UCUM", "HU")
THICKNESS = private_code("thickness", "Greatest thickness")
THICKNESS_ERROR = private_code("thickness_error", "Error of the thickness, plus or minus")
VOLUME_ERROR = private_code("volume_error", "Error of the volume, plus or minus")
THICKNESS_RANGE = (
    private_code("thickness_low", "Low end of the thickness's range"),
    private_code("thickness_high", "High end of the thickness's range"),
)
VOLUME_RANGE = (
    private_code("volume_low", "Low end of the volume's range"),
    private_code("volume_high", "High end of the volume's range"),
)
MIDLINE_SHIFT = private_code("midline_shift", "Midline shift to the left (negative: right), not validated")
# The fields of a finding that a webhook is sent, if it has them.
ALERT_FIELDS = {"site", "shape", "density", "volume_ml", "volume_range_ml", "thickness_mm", "thickness_range_mm"}


def describe(finding: Finding, report: Report) -> CodedFinding:
    """Returns a bleed, or intracranial air, with its codes, its measurements and its sizes in words."""
    image_numbers = report.details.get("image_numbers", [])
    if finding.label == INTRACRANIAL_AIR.value:
        air = IntracranialAir.of(finding)
        return CodedFinding(
            finding,
            INTRACRANIAL_AIR,
            codes.SCT.IntracranialStructure,
            where=air_side_in_words(air),
            key_slice=slice_name(air.key_slice, image_numbers),
            size=air_volume_in_words(air),
            measured=[_volume([air])],
            alert_fields=air.model_dump(include=ALERT_FIELDS),
        )
    bleed = Bleed.of(finding)
    sites = [SITE_CODES[site] for site in (bleed.site, *bleed.further_lobes) if site]
    qualities = []
    if bleed.shape:
        qualities.append((codes.SCT.Shape, SHAPE_CODES[bleed.shape]))
    if bleed.density:
        qualities.append((codes.DCM.Density, DENSITY_CODES[bleed.density]))
    return CodedFinding(
        finding,
        _code(bleed),
        sites[0] if sites else codes.SCT.IntracranialStructure,
        where=_where(bleed),
        key_slice=slice_name(bleed.key_slice, image_numbers),
        size=volume_in_words(bleed, at_least=bleed.volume_is_lower_bound),
        thickness=thickness_in_words(bleed, at_least=bleed.volume_is_lower_bound),
        density=density_in_words(bleed),
        measured=_measurements(bleed),
        qualities=qualities,
        further_sites=sites[1:],
        alert_fields=bleed.model_dump(include=ALERT_FIELDS),
    )


def _code(bleed: Bleed) -> Code:
    return LOW_DENSITY_COLLECTION if bleed.is_low_density else HAEMORRHAGES[bleed.label]


def _where(bleed: Bleed) -> str:
    """Returns side and site, such as "left frontal" or "right, along the falx"."""
    separator = " " if bleed.side and bleed.site in LOBES else ", "
    return separator.join(filter(None, (bleed.side or "side unknown", site_in_words(bleed))))


def _measurements(bleed: Bleed) -> list[Quantity]:
    measured = [_volume([bleed]), Quantity(codes.DCM.AttenuationCoefficient, bleed.mean_hu, HOUNSFIELD_UNIT)]
    if bleed.thickness_mm is not None:
        measured.append(Quantity(THICKNESS, bleed.thickness_mm, MILLIMETRE, bleed.volume_is_lower_bound))
    for error_name, error, range_names, bounds, unit in (
        (VOLUME_ERROR, bleed.volume_error_ml, VOLUME_RANGE, bleed.volume_range_ml, MILLILITRE),
        (THICKNESS_ERROR, bleed.thickness_error_mm, THICKNESS_RANGE, bleed.thickness_range_mm, MILLIMETRE),
    ):
        if error is not None:
            measured.append(Quantity(error_name, error, unit))
        if bounds and not bleed.volume_is_lower_bound:  # what a partial scan leaves out has no upper end
            measured += [Quantity(name, end, unit) for name, end in zip(range_names, bounds, strict=True)]
    return measured


def overall(report: Report) -> list[Quantity]:
    """Returns the midline shift, positive toward the patient's left."""
    shifts = [MidlineShift.model_validate(measurement.model_dump()) for measurement in report.measurements]
    quantities = []
    for shift in shifts:
        if shift.toward or not shift.value:  # the code's sign names a side, so the side must be known
            leftward_mm = -shift.value if shift.toward == "right" else shift.value
            quantities.append(Quantity(MIDLINE_SHIFT, leftward_mm, MILLIMETRE))
    return quantities


def segments_of(report: Report) -> list[Segment]:
    """Returns a segment for each subtype that was found, and one for air."""
    bleeds = [Bleed.of(finding) for finding in report.findings]
    segments = []
    for value, label in enumerate(SUBTYPES, 1):
        of_label = [bleed for bleed in bleeds if bleed.label == label]
        if not of_label:
            continue
        name = _code(of_label[0]) if len({bleed.is_low_density for bleed in of_label}) == 1 else BLOOD_AND_FLUID
        haemorrhage = codes.SCT.IntracranialHemorrhage._replace(meaning="Intracranial hemorrhage")
        code = haemorrhage if name in HAEMORRHAGES.values() else name
        segments.append(_segment(value, name.meaning, code, label, _volume(of_label)))
    for air in map(IntracranialAir.of, report.other_findings):
        segments.append(
            _segment(AIR_VALUE, "Intracranial air, with a margin", INTRACRANIAL_AIR, air.label, _volume([air]))
        )
    return segments


def _segment(value: int, name: str, code: Code, label: str, volume: Quantity) -> Segment:
    category = codes.SCT.MorphologicallyAbnormalStructure
    return Segment(value, name, category, code, codes.SCT.IntracranialStructure, LABEL_COLOURS[label], [volume])


def _volume(findings: list[Bleed] | list[IntracranialAir]) -> Quantity:
    volume_ml = round(sum(finding.volume_ml for finding in findings), 3)
    return Quantity(codes.SCT.Volume, volume_ml, MILLILITRE, findings[0].volume_is_lower_bound)
