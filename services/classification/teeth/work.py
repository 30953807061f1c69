"""Charts the fillings, crowns and root fillings that the lesion network's planes of work show."""

from collections import defaultdict
from collections.abc import Mapping

from scipy.special import expit

from services.classification.teeth.assessment import FINDING_THRESHOLD, Assessment
from shared.records.dental import UNNUMBERED, ExistingWork, Work, WorkSign


def chart_work(assessment: Assessment, thresholds: Mapping[str, float]) -> None:
    """Adds each tooth's work, unless the lesion network knows none. `thresholds` gives each plane's, as a logit."""
    if assessment.mouth.work_signs is None:
        return
    signs: dict[int, dict[str, WorkSign]] = defaultdict(dict)
    for sign in assessment.mouth.work_signs:
        signs[sign.tooth][sign.plane] = sign
    found = []
    for tooth, by_plane in signs.items():
        scores = {plane: float(expit(sign.logit - thresholds.get(plane, 0))) for plane, sign in by_plane.items()}
        for plane, score in scores.items():
            assessment.work_scores[plane] = max(assessment.work_scores.get(plane, 0), round(score, 4))
        restoration: Work = "crown" if scores["crown"] >= FINDING_THRESHOLD else "filling"
        kinds: dict[str, Work] = {"restoration": restoration, "root_filling": "root_filling"}
        for plane, kind in kinds.items():
            if scores[plane] >= FINDING_THRESHOLD:
                found.append(_work(assessment, tooth, kind, scores[plane], by_plane[plane]))
    assessment.work = once_per_tooth(found)


def once_per_tooth(found: list[ExistingWork]) -> list[ExistingWork]:
    """Returns the work, with the surer of two views of a numbered tooth, and no filling beside a crown."""
    best = {(work.tooth, work.kind): work for work in sorted(found, key=lambda work: work.score)}
    hidden = {(work.tooth, "filling") for work in found if work.kind == "crown"}
    kept = [work for key, work in best.items() if key not in hidden]
    return [work for work in found if work.tooth is None or work in kept]


def _work(assessment: Assessment, tooth: int, kind: Work, score: float, sign: WorkSign) -> ExistingWork:
    number = assessment.numbers[tooth]
    return ExistingWork(
        kind=kind,
        score=round(score, 4),
        tooth=None if number == UNNUMBERED else number,
        box=assessment.box_in_source(assessment.shapes[tooth].box),
        image=assessment.image_of(tooth),
        outline=assessment.in_source(sign.outline) if sign.outline else [],
    )
