"""Whether a newer read replaces a case's result, and whether those who have the old one must be told."""

from datetime import UTC, date, datetime

from shared.exams import EMERGENCIES
from shared.records.images import Selection
from shared.records.report import Report, Verdict

INTERRUPTED = ("failed", "cancelled")  # the reasons that say nothing of the images
# A volume has changed by 5 mL, or by a fifth and 1 mL. Trials call 6 mL or a third "expansion"; this errs on telling.
LARGE_CHANGE_ML, SMALL_CHANGE_ML, CHANGED_SHARE = 5.0, 1.0, 0.2


def is_emergency(exam: str | None, outcome: str | None) -> bool:
    """Return whether this is a suspected bleed, or another exam's like of it."""
    return exam in EMERGENCIES and outcome == "suspected"


def may_page(selection: Selection, within_days: float) -> bool:
    """Return whether the study is urgent or recent. A date that is missing, or lies ahead, does not make it old."""
    today = datetime.now(UTC).date()
    return any(
        image.urgency == "urgent"
        or not image.studied_at
        or (today - date.fromisoformat(image.studied_at[:10])).days <= within_days
        for image in selection.images
    )


def replaces(new: Report, current: Report) -> bool:
    """Return whether a read that has ended takes the place of the case's current result."""
    if _was_interrupted(new):
        return _was_interrupted(current)
    if is_emergency(current.exam, current.outcome) and new.outcome != "suspected":
        has_seen_less = new.partial and not current.partial
        return new.outcome != "not_analysed" and not has_seen_less
    return True


def differs_materially(new: Verdict, told: Verdict) -> bool:
    """Return whether the outcome, the findings' kinds or places, the volume or the scan's wholeness has changed."""
    if (new.outcome, new.partial, _kinds(new)) != (told.outcome, told.partial, _kinds(told)):
        return True
    smaller_ml, larger_ml = sorted(verdict.details.get("total_volume_ml", 0.0) for verdict in (new, told))
    change_ml = larger_ml - smaller_ml
    return bool(change_ml >= LARGE_CHANGE_ML or change_ml >= max(SMALL_CHANGE_ML, CHANGED_SHARE * smaller_ml))


def _was_interrupted(report: Report) -> bool:
    return report.reason is not None and report.reason.code in INTERRUPTED


def _kinds(verdict: Verdict) -> set[tuple[object, ...]]:
    return {(finding.label, finding.side, getattr(finding, "tooth", None)) for finding in verdict.findings}
