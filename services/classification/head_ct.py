"""Turns outlined regions into findings, and gives the verdict on a head CT."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from services.classification.bleeds import measurement_errors, second_opinion
from services.classification.bleeds import rules as bleed_rules
from services.classification.bleeds.coverage import cautions, missing_parts, poor_quality
from services.classification.bleeds.measurement_errors import MeasurementErrors
from services.classification.bleeds.midline_shift import measure_shift
from services.classification.bleeds.regions import Region, find_regions
from services.classification.bleeds.rejected import Rejected, describe_rejected
from services.classification.bleeds.rules import NOT_BLOOD, BleedRules
from services.classification.bleeds.sizes import measure_finding
from services.classification.bleeds.wording import explain, millilitres, opinion_in_words, rule_in_words
from services.classification.intracranial_air import with_intracranial_air
from services.classification.learners.rules import Rule
from services.classification.regions.shapes import describe_shape
from shared.models.folder import Models
from shared.records.head_ct import (
    SUBTYPES,
    Anatomy,
    Bleed,
    Caliper,
    Diagnosis,
    Lesion,
    Outline,
    Segmentation,
    Size,
    Volume,
)
from shared.records.report import Measurement, Outcome, Reason, Verdict

KEY_SLABS = 6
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

Judged = list[tuple[Region, Rule]]


@dataclass(frozen=True)
class _Measured:
    findings: list[Bleed]
    total: Size
    shifts: list[Measurement]  # none, if it cannot be measured
    notes: list[str]
    rulers: list[Caliper]


def run(volume: Volume, segmentation: Segmentation, outline: Outline, models: Models) -> Diagnosis:
    """Returns the verdict on a head CT, with the mask of its findings and the slabs to show."""
    rules = BleedRules.from_bytes(models.read(bleed_rules.FILE))
    score = rules.score(segmentation.slab_scores[:, 0])
    judged = _judge(outline, volume, segmentation, rules)
    kept = [(region, rule) for region, rule in judged if rule.label != NOT_BLOOD]
    rejected = [describe_rejected(region, rule, volume) for region, rule in judged if rule.label == NOT_BLOOD]

    missing = missing_parts(volume, segmentation.anatomy)
    partial = bool(missing)
    doubts = missing + poor_quality(volume, segmentation.anatomy)
    if not kept and score >= (rules.threshold if rejected else rules.strong):
        doubts.append(_rejected_candidate(volume, segmentation, judged))
    reason = doubts.pop(0) if doubts and not kept else None  # every other doubt is a warning

    groups = _by_kind_and_side(kept)
    measured = _measure(groups, volume, segmentation, models, partial=partial)
    outcome: Outcome = "inconclusive" if reason else "nothing_detected"
    verdict = Verdict(
        outcome="suspected" if kept else outcome,
        summary=_summary(measured, reason, partial=partial),
        reason=reason,
        score=round(score, 6),
        slice_scores=_rounded(segmentation.slab_scores[volume.slab_of_slice, 0]),
        findings=list(measured.findings),
        condition_scores=dict(zip(SUBTYPES, _rounded(segmentation.slab_scores[:, 1:].max(0)), strict=True)),
        not_assessed=list(NOT_ASSESSED),
        partial=partial,
        measurements=measured.shifts,
        details=_details(measured, rejected, volume, segmentation.anatomy),
        warnings=[doubt.message for doubt in doubts] + cautions(volume, segmentation.anatomy, partial=partial),
        models=volume.models | segmentation.models | _versions(models),
    )
    key_slabs = _key_slabs(groups, measured.rulers, segmentation)
    diagnosis = Diagnosis(verdict=verdict, mask=_mask(kept, volume), key_slabs=key_slabs, rulers=measured.rulers)
    return with_intracranial_air(diagnosis, volume, segmentation.anatomy)


def warm_up(_: Models) -> None:
    """Compiles the kernels that describe a region's shape."""
    describe_shape(np.ones((3, 3), bool))


def _judge(outline: Outline, volume: Volume, segmentation: Segmentation, rules: BleedRules) -> Judged:
    """Returns each region, largest first, with the rule that names or rejects it. Each is judged on its own."""
    found = find_regions(outline.blood, volume, segmentation)
    regions = [rules.scored(region, segmentation.slab_scores[:, 0]) for region in found]
    regions.sort(key=lambda region: -region.volume_ml)
    return [(region, rules.rule_for(region.descriptors)) for region in regions]


def _by_kind_and_side(kept: Judged) -> list[Judged]:
    """Returns a group per finding, largest first: a radiologist reports "right subdural blood", not each clot."""
    groups = defaultdict(list)
    for region, rule in kept:
        groups[rule.label, region.side].append((region, rule))
    return sorted(groups.values(), key=lambda group: -sum(region.volume_ml for region, _ in group))


def _measure(
    groups: list[Judged], volume: Volume, segmentation: Segmentation, models: Models, *, partial: bool
) -> _Measured:
    errors = MeasurementErrors.of(segmentation.models, models)
    shift, shift_in_words, rulers = measure_shift(volume, segmentation.anatomy)
    findings = []
    for group in groups:
        regions, label = [region for region, _ in group], str(group[0][1].label)
        size, lesions, across = measure_finding(regions, label, volume, segmentation.anatomy, errors)
        findings.append(_finding(group, size, lesions, volume, models, partial=partial))
        rulers += across
    total_ml = sum(region.volume_ml for group in groups for region, _ in group)
    total = Size(volume_ml=total_ml, volume_error_ml=errors.error("total_volume", total_ml) if findings else None)
    notes = [shift_in_words, errors.in_words(findings)] if findings else [shift_in_words]
    return _Measured(findings, total, [shift] if shift else [], notes, rulers)


def _finding(
    group: Judged, size: Size, lesions: list[Lesion], volume: Volume, models: Models, *, partial: bool
) -> Bleed:
    regions, (largest, rule) = [region for region, _ in group], group[0]
    key_slice = volume.slice_of_slab(largest.key_slab)
    opinion = second_opinion.second_opinion(models.read(second_opinion.FILE), largest.descriptors)
    explanation = explain(regions, size, rule, key_slice + 1, len(volume.slab_of_slice), partial=partial)
    return Bleed(
        label=str(rule.label),
        score=round(max(region.descriptors["blood_score"] for region in regions), 4),
        side=largest.side,
        explanation=f"{explanation} {opinion_in_words(opinion, str(rule.label))}",
        **dict(size),
        volume_is_lower_bound=partial,
        key_slice=key_slice,
        mean_hu=round(largest.descriptors["mean_hu"], 1),
        rule=str(rule),
        second_opinion=opinion,
        descriptors=[region.descriptors for region in regions],
        lesions=lesions,
    )


def _rejected_candidate(volume: Volume, segmentation: Segmentation, judged: Judged) -> Reason:
    slab, why = int(segmentation.slab_scores[:, 0].argmax()), "no region could be outlined"
    if judged:
        region, rule = max(judged, key=lambda pair: pair[0].descriptors["blood_score"])
        slab, why = region.key_slab, f"the region was rejected because {rule_in_words(rule)}"
    message = f"The network suspects blood on slice {volume.slice_of_slab(slab) + 1}, but {why}."
    return Reason(code="rejected_candidate", message=message)


def _summary(measured: _Measured, reason: Reason | None, *, partial: bool) -> str:
    if measured.findings:
        kinds = ", ".join(dict.fromkeys(finding.label for finding in measured.findings))
        scan = " on a partial scan" if partial else ""
        return f"Haemorrhage suspected{scan}: {kinds}; {millilitres(measured.total, at_least=partial)} in all."
    return f"Haemorrhage cannot be ruled out. {reason.message}" if reason else "No haemorrhage detected."


def _rounded(scores: NDArray[np.float32]) -> list[float]:
    return [round(float(score), 6) for score in scores]


def _details(measured: _Measured, rejected: list[Rejected], volume: Volume, anatomy: Anatomy) -> dict[str, Any]:
    left = anatomy.leftward @ volume.geometry.upright_axes[[1, 0]]
    return {
        "total_volume_ml": round(measured.total.volume_ml, 2),
        "total_volume_error_ml": measured.total.volume_error_ml,
        "measurement_notes": measured.notes,
        "rejected": [entry.model_dump(mode="json") for entry in rejected],
        "slice_positions_mm": volume.geometry.positions_mm,
        "patient_left": left.round(3).tolist() if volume.sides_known else None,
    }


def _versions(models: Models) -> dict[str, str]:
    rules, forest, errors = map(models.version, (bleed_rules.FILE, second_opinion.FILE, measurement_errors.FILE))
    return rules | forest | errors


def _mask(kept: Judged, volume: Volume) -> NDArray[np.uint8]:
    mask = np.zeros(volume.hu.shape, np.uint8)
    for region, rule in kept:
        mask[region.voxels] = 1 + SUBTYPES.index(str(rule.label))
    return mask


def _key_slabs(groups: list[Judged], rulers: list[Caliper], segmentation: Segmentation) -> list[int]:
    """Returns the slabs to show: each finding's largest section, what was measured, then more blood or brain."""
    measured = [ruler.slab for ruler in rulers]
    if groups:
        area = np.bincount(np.concatenate([region.voxels[0] for group in groups for region, _ in group]))
        slabs = (
            [group[0][0].key_slab for group in groups] + measured + [int(at) for at in np.argsort(-area) if area[at]]
        )
    else:
        cavity = np.array(segmentation.anatomy.cavity_cm2)
        brain = np.flatnonzero(cavity >= 0.3 * cavity.max())
        spread = brain[np.linspace(0, len(brain) - 1, KEY_SLABS - 1 - bool(measured)).astype(int)]
        slabs = [int(segmentation.slab_scores[:, 0].argmax()), *measured, *spread.tolist()]
    return list(dict.fromkeys(slabs))[:KEY_SLABS]
