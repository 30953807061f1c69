"""The report as a TID 1500 structured report: a group for the outcome, one per finding, one per measured segment."""

from typing import Any

from anyascii import anyascii
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from services.reporting.coded_changes import PRIOR_STUDY, comparison_notes, overall_change, prior_study_uid
from services.reporting.coding import (
    NO_UNITS,
    OUTCOME,
    PRIVATE_SCHEME,
    SCORE,
    SIDE_CODES,
    CodedFinding,
    FindingOutline,
    Quantity,
    Segment,
    outcome_code,
    private_code,
)
from services.reporting.dicom_identity import VERSION, derived_uid, encode, new_series
from services.reporting.finished import FinishedCase
from services.reporting.formats.references import (
    frame_numbers,
    instance_uid,
    placeholder,
    restore_sop_classes,
    series_uid,
)
from services.reporting.formats.segmentation import tracking_uid
from services.reporting.overview import provenance
from shared.records.images import MANUFACTURER

PLACEHOLDER_CLASS = uid.EnhancedCTImageStorage  # one that may have frames
LOWER_BOUND = private_code("lower_bound", "Lower bound")
DETECTIONS = {"inconclusive": codes.DCM.PartiallySucceeded, "not_analysed": codes.DCM.Failed}


def measurement_report(finished: FinishedCase) -> bytes:
    """Returns the structured report as a DICOM file."""
    assert finished.coding is not None
    report = finished.report
    regions = finished.regions
    images = finished.case.selection.images
    evidence = [placeholder(PLACEHOLDER_CLASS, instance_uid(image), series_uid(image)) for image in images]
    groups: list[Any] = [_outcome_group(finished)]
    if regions:
        for number, (finding, outline) in enumerate(zip(finished.findings, regions.outlines, strict=True), 1):
            groups.append(_finding_group(finished, number, finding, outline))
        measured = [(number, segment) for number, segment in enumerate(regions.segments, 1) if segment.measured]
        if measured:
            series = new_series(finished, "segmentation")
            evidence.append(
                placeholder(uid.SegmentationStorage, series["sop_instance_uid"], series["series_instance_uid"])
            )
            groups += [_segment_group(finished, series["sop_instance_uid"], *entry) for entry in measured]
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid(MANUFACTURER), MANUFACTURER, MANUFACTURER, MANUFACTURER)
    observer = sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device))
    result = sr.ComprehensiveSR(
        evidence,
        sr.MeasurementReport(observer, finished.coding.procedure, groups)[0],
        is_complete=report.outcome not in DETECTIONS and not report.partial,
        coding_schemes=[
            CodingSchemeIdentificationItem(PRIVATE_SCHEME, "Readroom", responsible_organization="Readroom")
        ],
        **new_series(finished, "measurements"),
    )
    restore_sop_classes(result, images)
    return encode(result, finished)


def _outcome_group(finished: FinishedCase) -> sr.MeasurementsAndQualitativeEvaluations:
    report = finished.report
    score = [] if report.score is None else [Quantity(SCORE, report.score, NO_UNITS)]
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(derived_uid(finished.case.id, "outcome"), "Outcome"),
        algorithm_id=_algorithm(finished),
        measurements=[_measurement(quantity) for quantity in (*score, *finished.overall)],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(OUTCOME, outcome_code(report)),
            *(sr.QualitativeEvaluation(name, value) for name, value in overall_change(report)),
            sr.QualitativeEvaluation(
                codes.DCM.SummaryOfDetections, DETECTIONS.get(report.outcome, codes.DCM.Succeeded)
            ),
        ],
    )
    _add_text(group, codes.DCM.Conclusion, f"{finished.conclusion} {report.not_assessed_in_words}".rstrip())
    warnings = [f"Warning: {warning}" for warning in report.warnings]
    if prior_uid := prior_study_uid(report):
        _add_text(group, PRIOR_STUDY, prior_uid)  # as text, since archives hold UIDs that break the standard
    notes = (*report.measurement_notes, *comparison_notes(report), *report.method_notes)
    for comment in (*warnings, *notes, provenance(report), report.notice):
        _add_text(group, codes.DCM.Comment, comment)
    return group


def _finding_group(
    finished: FinishedCase, number: int, coded: CodedFinding, outline: FindingOutline
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    """Returns a finding's group. It has an outline, since viewers list only findings with coordinates on an image."""
    source = sr.SourceImageForRegion(PLACEHOLDER_CLASS, instance_uid(outline.plane.image), frame_numbers(outline.plane))

    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(derived_uid(finished.case.revision_id, "finding", str(number)), coded.title),
        referenced_region=sr.ImageRegion("POLYLINE", outline.points, source),
        finding_type=coded.code,
        finding_sites=[_finding_site(site, coded.finding.side) for site in (coded.site, *coded.further_sites)],
        algorithm_id=_algorithm(finished),
        measurements=[_measurement(quantity) for quantity in coded.quantities],
        qualitative_evaluations=[sr.QualitativeEvaluation(name, value) for name, value in coded.qualities],
    )
    _add_text(group, codes.DCM.Comment, coded.finding.explanation)
    return group


def _segment_group(
    finished: FinishedCase, segmentation_uid: str, number: int, segment: Segment
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    source = sr.SourceSeriesForSegmentation(series_uid(finished.case.selection.images[0]))
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(tracking_uid(finished, segment), segment.label),
        referenced_segment=sr.ReferencedSegment(
            uid.SegmentationStorage, segmentation_uid, number, source_series=source
        ),
        finding_type=segment.code,
        algorithm_id=_algorithm(finished),
        measurements=[_measurement(quantity) for quantity in segment.measured],
    )


def _algorithm(finished: FinishedCase) -> sr.AlgorithmIdentification:
    models = [f"{name}={version}" for name, version in finished.report.models.items()]
    return sr.AlgorithmIdentification(MANUFACTURER, VERSION, models)


def _measurement(quantity: Quantity) -> sr.Measurement:
    derivation = LOWER_BOUND if quantity.is_lower_bound else None
    return sr.Measurement(quantity.name, float(quantity.value), quantity.unit, derivation=derivation)


def _add_text(group: Any, name: Code, text: str) -> None:
    """Adds text to a group, in ASCII: the object has the source's character set, which may hold nothing else."""
    group[0].ContentSequence.append(sr.TextContentItem(name, anyascii(text), "CONTAINS"))


def _finding_site(site: Code, side: str | None) -> sr.FindingSite:
    """Returns a site with its side. DICOM counts the midline as a modifier, and not as a laterality."""
    if side == "midline":
        return sr.FindingSite(site, topographical_modifier=SIDE_CODES[side])
    return sr.FindingSite(site, laterality=SIDE_CODES[side] if side else None)
