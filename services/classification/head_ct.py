"""Turns outlined regions into findings, and gives the verdict on a head CT."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.classification.bleeds import measurement_errors, votes
from services.classification.bleeds import rules as bleed_rules
from services.classification.bleeds.cavity_frame import CavityFrame
from services.classification.bleeds.coverage import cautions, missing_parts, poor_quality
from services.classification.bleeds.findings import FindingMaker, size_of
from services.classification.bleeds.judging import JudgedRegion, group_into_findings, judge_regions
from services.classification.bleeds.measurement_errors import MeasurementErrors, sum_of_ranges
from services.classification.bleeds.midline_shift import measure_shift, ventricle_slabs
from services.classification.bleeds.rejected import describe_rejected, show_candidate
from services.classification.bleeds.rules import NOT_BLOOD, BleedRules
from services.classification.bleeds.wording import headline
from services.classification.intracranial_air import with_intracranial_air
from services.classification.regions.shapes import describe_shape
from shared.models.folder import Models
from shared.records.head_ct import (
    SUBTYPES,
    Anatomy,
    Bleed,
    Caliper,
    Diagnosis,
    MidlineShift,
    Outline,
    Segmentation,
    Size,
    Volume,
)
from shared.records.report import Outcome, Verdict

KEY_SLABS = 6
BRAIN_SLAB_SHARE = 0.3  # of the widest section: a normal scan's key slabs are spread over those this large
NOT_ASSESSED = (
    "infarct",
    "fracture",
    "mass or tumour",
    "hydrocephalus",
    "oedema",
    "herniation",
    "aneurysm or thrombosis",
    "any other abnormality",
)


def run(volume: Volume, segmentation: Segmentation, outline: Outline, models: Models) -> Diagnosis:
    """Returns the verdict on a head CT, with the mask of its findings and the slabs to show."""
    anatomy = segmentation.anatomy
    rules = BleedRules.from_bytes(models.read(bleed_rules.FILE))
    score = rules.score(segmentation.slab_scores[:, 0])
    judged = judge_regions(volume, segmentation, outline, models)
    groups = group_into_findings([one for one in judged if one.label != NOT_BLOOD], volume)
    rejected = [one for one in judged if one.label == NOT_BLOOD]

    missing = missing_parts(volume, anatomy)
    partial = bool(missing)
    doubts = missing + poor_quality(volume, anatomy)
    shift, shift_note, calipers = measure_shift(volume, anatomy)
    if not groups and score >= rules.borderline:
        doubt, box = show_candidate(rejected, volume, segmentation, is_borderline=score < rules.threshold)
        doubts.append(doubt)
        calipers.insert(0, box)
    reason = doubts.pop(0) if doubts and not groups else None  # every other doubt is a warning

    errors = MeasurementErrors.of(volume.models | segmentation.models, models)
    frame = CavityFrame.of(volume, anatomy) if groups else None
    forest = votes.load_forest(models.read(votes.FOREST_FILE))
    maker = FindingMaker(volume, anatomy, frame, errors, forest, partial)
    findings = []
    for group in groups:
        finding, across = maker.finding(group)
        findings.append(finding)
        calipers += across
    total = _total_blood(findings)

    without_findings: Outcome = "inconclusive" if reason else "nothing_detected"
    verdict = Verdict(
        outcome="suspected" if findings else without_findings,
        summary=headline(findings, total, shift, reason, partial=partial),
        reason=reason,
        score=round(score, 6),
        slice_scores=_rounded(segmentation.slab_scores[volume.slab_of_slice, 0]),
        findings=list(findings),
        condition_scores=dict(zip(SUBTYPES, _rounded(segmentation.slab_scores[:, 1:].max(0)), strict=True)),
        not_assessed=list(NOT_ASSESSED),
        partial=partial,
        measurements=[shift] if shift else [],
        details={
            "total_volume_ml": round(total.volume_ml, 2),
            "total_volume_error_ml": total.volume_error_ml,
            "total_volume_range_ml": total.volume_range_ml and list(total.volume_range_ml),
            "non_urgent": _is_non_urgent(findings, shift, anatomy),
            "shift_is_notable": bool(shift and shift.is_notable),
            "measurement_notes": [shift_note],
            "method_notes": [errors.in_words(findings)] if findings else [],
            "rejected": [describe_rejected(one, volume).model_dump(mode="json") for one in rejected],
            **_geometry_details(volume, anatomy),
        },
        warnings=[doubt.message for doubt in doubts] + cautions(volume, anatomy, partial=partial),
        models=volume.models | segmentation.models | _versions(models),
    )
    mask, lesion_numbers = _masks(groups, volume)
    key_slabs = _key_slabs(groups, calipers, segmentation, shift)
    diagnosis = Diagnosis(
        verdict=verdict, mask=mask, lesion_numbers=lesion_numbers, key_slabs=key_slabs, rulers=calipers
    )
    return with_intracranial_air(diagnosis, volume, anatomy)


def warm_up(models: Models) -> None:
    """Compiles the kernels that describe a region's shape, and loads the forest."""
    describe_shape(np.ones((3, 3), bool))
    votes.load_forest(models.read(votes.FOREST_FILE))


def _total_blood(findings: list[Bleed]) -> Size:
    """Returns the volume of the findings, without low-density collections."""
    blood = [finding for finding in findings if not finding.is_low_density]
    return size_of(sum(one.volume_ml for one in blood), sum_of_ranges([one.volume_range_ml for one in blood]))


def _is_non_urgent(findings: list[Bleed], shift: MidlineShift | None, anatomy: Anatomy) -> bool:
    """Returns whether there is only fluid, and no sign that it presses on the brain."""
    if not findings or not all(finding.is_low_density for finding in findings):
        return False
    if shift:
        return not shift.is_notable
    return not len(ventricle_slabs(anatomy))  # ventricles that are in the scan, and are not seen, may be compressed


def _rounded(scores: NDArray[np.float32]) -> list[float]:
    return [round(float(score), 6) for score in scores]


def _geometry_details(volume: Volume, anatomy: Anatomy) -> dict[str, Any]:
    left = anatomy.leftward @ volume.geometry.upright_axes[[1, 0]]
    return {
        "slice_positions_mm": volume.geometry.positions_mm,
        "image_numbers": volume.image_numbers,
        "patient_left": left.round(3).tolist() if volume.sides_known else None,
    }


def _versions(models: Models) -> dict[str, str]:
    rules, forest, errors = map(models.version, (bleed_rules.FILE, votes.FOREST_FILE, measurement_errors.FILE))
    return rules | forest | errors


def _masks(groups: list[list[JudgedRegion]], volume: Volume) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    """Returns each voxel's subtype and the number of its lesion, both counted from 1."""
    subtypes = np.zeros(volume.hu.shape, np.uint8)
    numbers = np.zeros(volume.hu.shape, np.uint16)
    lesions = [(judged.region, group[0].label) for group in groups for judged in group]
    for number, (region, label) in enumerate(lesions, 1):
        subtypes[region.voxels] = 1 + SUBTYPES.index(label)
        numbers[region.voxels] = number
    return subtypes, numbers


def _key_slabs(
    groups: list[list[JudgedRegion]], calipers: list[Caliper], segmentation: Segmentation, shift: MidlineShift | None
) -> list[int]:
    """Returns the slabs to show: each finding's largest section, what was measured, then more blood or brain."""
    marked = [caliper.slab for caliper in calipers]
    if groups:
        area = np.bincount(np.concatenate([judged.region.voxels[0] for group in groups for judged in group]))
        by_area = [int(slab) for slab in np.argsort(-area) if area[slab]]
        slabs = [*(group[0].region.key_slab for group in groups), *marked, *by_area]
        if shift and shift.is_notable:  # it is second in the headline, and smaller findings must not crowd it out
            slabs[1:1] = [caliper.slab for caliper in calipers if caliper.kind == "shift"]
    else:
        cavity = np.array(segmentation.anatomy.cavity_cm2)
        brain = np.flatnonzero(cavity >= BRAIN_SLAB_SHARE * cavity.max())
        candidates = [caliper.slab for caliper in calipers if caliper.kind == "candidate"]
        first = list(dict.fromkeys([*candidates, int(segmentation.slab_scores[:, 0].argmax()), *marked]))
        slabs = first + brain[np.linspace(0, len(brain) - 1, KEY_SLABS - len(first)).astype(int)].tolist()
    return list(dict.fromkeys(slabs))[:KEY_SLABS]
