"""Decides how each lesion has changed since the prior scan, and says so."""

from typing import get_args

from services.classification.comparison.matched_slices import matched_slices
from services.classification.comparison.registration import Motion, register
from services.classification.comparison.remeasuring import Remeasured, remeasure
from services.classification.comparison.wording import explanation_of, summary_of
from shared.bleed_wording import slice_name
from shared.records.comparable_scan import ComparableScan
from shared.records.comparison import Change, Comparison, LesionChange, MatchedSlices, PriorScan

# What trials of intracerebral haemorrhage call expansion.
EXPANSION_SHARE = 0.33
EXPANSION_ML = 6.0
# Two scans of one lesion differ by less than the greater of these. `training.head_ct.repeatability` measures it.
REPEATABILITY_ML = 0.8
REPEATABILITY_SHARE = 0.1
ABSENT_SHARE = 1 / 3  # of a lesion's volume; so much of normal brain, falx or vessels is as dense as blood
SMALL_FOCUS_ML = REPEATABILITY_ML / (1 - ABSENT_SHARE)  # a larger lesion cannot come or go within the repeatability
LEAST_SKULL_CORRELATION = 0.9  # one head reached 0.96 or more, even with a bone flap out; two heads at most 0.81
GOOD_SKULL_CORRELATION = 0.95
SHORTEST_SCAN_MM = 40  # fewer slices fit at any height
GRAVITY: tuple[Change, ...] = get_args(Change)


def compare(scan: ComparableScan, prior: ComparableScan, source: PriorScan) -> tuple[Comparison, MatchedSlices]:
    """Returns the change from `prior`, which `source` names, to `scan`, with the slices that show it."""
    no_slices = MatchedSlices(pairs=[])
    if not (scan.sides_known and prior.sides_known):  # a mirrored skull would fit too
        return Comparison.refused(source, "sides_unknown", "left and right are not known in both scans"), no_slices
    if min(sum(scan.thickness_mm), sum(prior.thickness_mm)) < SHORTEST_SCAN_MM:
        return Comparison.refused(source, "too_few_slices", "one of the scans has too few slices"), no_slices
    motion, correlation = register(scan, prior)
    if correlation < GOOD_SKULL_CORRELATION and (scan.is_tilted or prior.is_tilted):
        # Converters often drop a gantry's tilt, and then only two straight stacks have the same shape.
        straight = scan.without_tilt(), prior.without_tilt()
        straight_motion, straight_correlation = register(*straight)
        if straight_correlation > correlation:
            scan, prior = straight
            motion, correlation = straight_motion, straight_correlation
    if not correlation >= LEAST_SKULL_CORRELATION:
        why = "the two skulls could not be matched, so check that both scans are this patient's"
        return Comparison.refused(source, "not_registered", why), no_slices

    judged = [(change_of(each, scan, prior), each) for each in remeasure(scan, prior, motion)]
    judged = [(change, each) for change, each in judged if not _is_prior_speck(each, scan)]
    judged.sort(key=lambda pair: (_is_beneath_notice(*pair), GRAVITY.index(pair[0]), -pair[1].greater_ml))
    lesions = [_lesion_change(change, each, scan, prior, motion) for change, each in judged]
    noticed = [pair for pair in judged if not _is_beneath_notice(*pair)] or judged
    doubtful = [each for _, each in judged[len(noticed) :] if each.is_shown_by_both]
    comparison = Comparison(
        change=_overall(noticed, scan, prior),
        summary=summary_of(noticed, len(doubtful), source, is_partial=scan.partial or prior.partial),
        prior=source,
        lesions=lesions,
        skull_correlation=round(correlation, 3),
    )
    return comparison, matched_slices(scan, prior, motion, noticed)


def change_of(lesion: Remeasured, scan: ComparableScan, prior: ComparableScan) -> Change:
    """Returns how a lesion has changed, or `not_compared` if the scans cannot tell."""
    if not lesion.is_shown_by_both:
        return "not_compared"
    smaller_ml, greater_ml = sorted((lesion.volume_ml, lesion.prior_volume_ml))
    has_grown = lesion.volume_ml > lesion.prior_volume_ml
    is_measurable = greater_ml - smaller_ml > max(REPEATABILITY_ML, REPEATABILITY_SHARE * smaller_ml)
    if smaller_ml < ABSENT_SHARE * greater_ml:
        # A small focus comes and goes with the slices' position. But a scan's only blood is news, however little.
        if has_grown and not lesion.was_outlined:
            return "new" if is_measurable or not prior.lesions else "not_compared"
        if not lesion.outlined_ml:
            return "gone" if is_measurable or not scan.lesions else "not_compared"
    if is_measurable and greater_ml - smaller_ml > min(EXPANSION_ML, EXPANSION_SHARE * lesion.prior_volume_ml):
        return "larger" if has_grown else "smaller"
    # Fresh blood may be as dense as brain, and then only its outline shows it.
    return "not_compared" if lesion.outline_has_doubled else "unchanged"


def _is_prior_speck(lesion: Remeasured, scan: ComparableScan) -> bool:
    """Returns whether only the prior's read outlined a lesion so small that it is noise beside this scan's."""
    return bool(scan.lesions) and not lesion.outlined_ml and lesion.greater_ml <= SMALL_FOCUS_ML


def _is_beneath_notice(change: Change, lesion: Remeasured) -> bool:
    """Returns whether a lesion is too small to be compared, so that it does not speak for the scan."""
    return change == "not_compared" and lesion.greater_ml <= SMALL_FOCUS_ML


def _overall(judged: list[tuple[Change, Remeasured]], scan: ComparableScan, prior: ComparableScan) -> Change:
    """Returns the gravest change. Where neither read found blood, only two whole scans are unchanged."""
    if not judged:
        return "not_compared" if scan.partial or prior.partial else "unchanged"
    change = judged[0][0]
    return "smaller" if change == "gone" and any(other == "unchanged" for other, _ in judged) else change


def _lesion_change(
    change: Change, lesion: Remeasured, scan: ComparableScan, prior: ComparableScan, motion: Motion
) -> LesionChange:
    key_slice = scan.slice_at(lesion.key_point)
    prior_key_slice = prior.slice_at(motion(lesion.key_point))
    volume_ml: float | None = round(lesion.volume_ml, 2)
    prior_volume_ml: float | None = round(lesion.prior_volume_ml, 2)
    if change == "new":
        prior_volume_ml = 0
    elif change == "gone":
        volume_ml = 0
    elif change == "not_compared":
        volume_ml = volume_ml if lesion.outlined_ml else None
        prior_volume_ml = None
    names = slice_name(key_slice, scan.image_numbers), slice_name(prior_key_slice, prior.image_numbers)
    return LesionChange(
        change=change,
        label=lesion.lesion.label,
        side=lesion.lesion.side,
        finding=lesion.lesion.finding if lesion.outlined_ml else None,
        volume_ml=volume_ml,
        prior_volume_ml=prior_volume_ml,
        prior_reported_ml=round(lesion.prior_outlined_ml, 2),
        key_slice=key_slice,
        prior_key_slice=prior_key_slice,
        explanation=explanation_of(change, lesion, *names),
    )
