"""Whether a newer read replaces a case's result, and whether those who have the old one must be told."""

from datetime import UTC, date, datetime

from shared.exams import EMERGENCIES
from shared.records.comparison import WITHDRAWN
from shared.records.images import Selection
from shared.records.report import Report, Verdict

INTERRUPTED = ("failed", "cancelled")  # the reasons that say nothing of the images
# A volume has changed materially if by 5 mL, or by a fifth and at least 1 mL. Trials call 6 mL or a third "expansion";
# these limits are lower, because a needless update does less harm than a missing one.
LARGE_CHANGE_ML = 5.0
SMALL_CHANGE_ML = 1.0
CHANGED_SHARE = 0.2


def is_emergency(exam: str | None, outcome: str | None) -> bool:
    """Returns whether the outcome is a suspected finding in an exam for emergencies, such as a bleed in a head CT."""
    return exam in EMERGENCIES and outcome == "suspected"


def may_page(selection: Selection, within_days: float) -> bool:
    """Returns whether the study is urgent or recent. A date that is missing, or lies ahead, does not make it old."""
    today = datetime.now(UTC).date()
    return any(
        image.urgency == "urgent"
        or not image.studied_at
        or (today - date.fromisoformat(image.studied_at[:10])).days <= within_days
        for image in selection.images
    )


def replaces(new: Report, current: Report) -> bool:
    """Returns whether a read that has ended takes the place of the case's current result."""
    if _was_interrupted(new):
        return _was_interrupted(current)
    if is_emergency(current.exam, current.outcome) and new.outcome != "suspected":
        has_seen_less = new.partial and not current.partial
        return new.outcome != "not_analysed" and not has_seen_less
    return True


def differs_materially(new: Verdict, sent: Verdict) -> bool:
    """Returns whether the outcome, urgency, findings, volume, the scan's wholeness or the comparison has changed."""
    if _change_since_prior(new) != _change_since_prior(sent):
        return True
    if (new.outcome, new.partial, _kinds(new)) != (sent.outcome, sent.partial, _kinds(sent)):
        return True
    if new.is_non_urgent != sent.is_non_urgent:
        return True
    smaller_ml, larger_ml = sorted(verdict.details.get("total_volume_ml", 0.0) for verdict in (new, sent))
    change_ml = larger_ml - smaller_ml
    return bool(change_ml >= LARGE_CHANGE_ML or change_ml >= max(SMALL_CHANGE_ML, CHANGED_SHARE * smaller_ml))


def _was_interrupted(report: Report) -> bool:
    return report.reason is not None and report.reason.code in INTERRUPTED


def _change_since_prior(verdict: Verdict) -> tuple[object, ...] | None:
    """Returns the prior and the change since it. A comparison that failed says no more than none at all."""
    comparison = verdict.comparison
    if not comparison or (comparison.reason and comparison != WITHDRAWN):
        return None
    return comparison.prior and comparison.prior.case_id, comparison.change


def _kinds(verdict: Verdict) -> set[tuple[object, ...]]:
    findings = (*verdict.findings, *verdict.other_findings)
    return {(finding.label, finding.side, getattr(finding, "tooth", None)) for finding in findings}
