"""Turns what a dental read has concluded into its outcome, summary and warnings."""

from collections import Counter
from typing import Any

from services.classification.teeth.assessment import Assessment
from shared.records.dental import JAWS, UNNUMBERED, WISDOM, WORDING, IntraoralTags, Jaw
from shared.records.report import Outcome, Reason, Verdict

NEVER_ASSESSED = ["periapical lesions", "fine root fractures", "cysts and tumours"]
BESIDE_THE_TEETH = ["jaw fractures", "sinuses", "jaw joints"]  # which only a panoramic shows


def _image_name(tags: IntraoralTags, is_bitewing: bool) -> str:
    """Returns what a dentist calls the image, such as "right bitewing" or "upper left periapical"."""
    if is_bitewing:
        return " ".join(filter(None, (tags.side, "bitewing")))
    return " ".join(filter(None, (tags.jaw, tags.side, "periapical" if tags.jaw else "intraoral image")))


def _described(tags: IntraoralTags, is_bitewing: bool) -> dict[str, Any]:
    return {"view": _image_name(tags, is_bitewing), "coded_teeth": tags.teeth, "spacing_mm": tags.spacing_mm}


def _orientation(assessment: Assessment) -> str:
    radiograph = assessment.radiograph
    if any(image.instance_uid for image in radiograph.mounted):
        return (
            f"These are the study's {len(radiograph.mounted)} intraoral images, each read on its own. Sides and tooth"
            " numbers come from their tags alone. An unnumbered tooth in two images is reported twice."
        )
    if radiograph.mounted:
        return (
            f"This is a mount of {len(radiograph.mounted)}, each image read on its own and counted in rows from the top"
            " left. Sides are unknown, teeth are not numbered, and a tooth in two images is reported twice."
        )
    if radiograph.kind == "intraoral":
        side = f"The tags give the patient's {radiograph.side}" if radiograph.side else "The side is unknown"
        bitewing = "This is a bitewing, which shows the crowns of both jaws. " if assessment.bitewings else ""
        if set(assessment.numbers) - {UNNUMBERED}:
            return f"{bitewing}{side}. Teeth are numbered from the image's tooth codes."
        return f"{bitewing}{side}. Its teeth are not numbered, since no tooth codes could be matched with them."
    turn = ("", "a quarter turn anticlockwise", "a half turn", "a quarter turn clockwise")[radiograph.quarter_turns]
    mirroring = "mirroring" if radiograph.mirrored else ""
    changes = " and ".join(filter(None, [turn, mirroring]))
    after = f", after {changes}" if changes else ""
    if radiograph.sides_tagged:
        return f"By its tags, the patient's right is on the left of the image{after}."
    return f"The patient's right is assumed to be on the image's left{after}. If it is mirrored, sides are swapped."


def _toothless_jaws(assessment: Assessment) -> list[Jaw]:
    """Returns the jaws in which every tooth is missing, and no wisdom tooth was found."""
    toothless = []
    for jaw, arch in JAWS.items():
        states = {number: assessment.chart.get(number) for number in arch}
        are_missing = all(state == "missing" for number, state in states.items() if number % 10 != WISDOM)
        if are_missing and "present" not in states.values():
            toothless.append(jaw)
    return toothless


def _findings_in_words(assessment: Assessment) -> str:
    """Returns how many findings each condition has. A toothless jaw is named, in place of counting its teeth."""
    toothless = _toothless_jaws(assessment)
    of_those_jaws = {number for jaw in toothless for number in JAWS[jaw]}
    counts = Counter(finding.label for finding in assessment.findings if finding.tooth not in of_those_jaws)
    counted = [f"{words} ({counts[label]})" for label, words in WORDING.items() if counts[label]]
    return ", ".join([*(f"toothless {jaw} jaw" for jaw in toothless), *counted])


def _outcome(assessment: Assessment) -> tuple[Outcome, str, Reason | None]:
    if assessment.findings:
        summary = f"Suspected: {_findings_in_words(assessment)}."
        if implants := sum(finding.replaced_by == "implant" for finding in assessment.findings):
            summary += f" Implants found: {implants}."
        return "suspected", summary, None
    if not assessment.shapes:
        reason = Reason(code="no_teeth", message="No tooth was found: there may be none, or the image is too poor.")
    elif _unread_images(assessment):
        reason = Reason(code="partial", message="Nothing was detected, but not every image of the mount was read.")
    elif _teeth_out_of_view(assessment):
        reason = Reason(code="partial", message="Nothing was detected, but part of the mouth is outside the image.")
    else:
        assessed = ", ".join(words for label, words in WORDING.items() if label in assessment.scores)
        return "nothing_detected", f"Nothing detected. Assessed for: {assessed}.", None
    return "inconclusive", reason.message, reason


def _teeth_out_of_view(assessment: Assessment) -> list[int]:
    return sorted(
        number for number, state in assessment.chart.items() if state == "out_of_view" and number % 10 != WISDOM
    )


def _unread_images(assessment: Assessment) -> dict[int, str]:
    """Returns the reason for each image of a mount in which no tooth was judged."""
    return {
        number: image.not_read or "no tooth was found in it"
        for number, image in enumerate(assessment.radiograph.mounted, 1)
        if number not in assessment.mouth.tooth_images
    }


def _not_assessed(assessment: Assessment) -> list[str]:
    unscored = [words for label, words in WORDING.items() if label not in assessment.scores]
    beside = BESIDE_THE_TEETH if assessment.radiograph.kind == "panoramic" else []
    work = ["fillings", "root fillings", "crowns"] if assessment.work is None else []
    if "missing_tooth" not in assessment.scores:
        work += ["bridges", "implants"]
    elif assessment.work is None:
        work.append("bridges")
    return [*unscored, *work, *NEVER_ASSESSED, *beside]


def verdict_of(assessment: Assessment, versions: dict[str, str]) -> Verdict:
    """Returns the verdict of a finished assessment, by models of these versions."""
    radiograph = assessment.radiograph
    warnings = [_orientation(assessment), *assessment.warnings]
    if radiograph.inverted:
        warnings.append("The image looked like a negative, and was inverted.")
    if unseen := _teeth_out_of_view(assessment):
        warnings.append(f"Outside the image, and not assessed: {len(unseen)} of the teeth, which the chart shows.")
    unread = _unread_images(assessment)
    warnings += [f"Image {number} was not read: {why}." for number, why in unread.items()]
    for why in dict.fromkeys(assessment.not_assessed.values()):
        labels = ", ".join(WORDING[label] for label, reason in assessment.not_assessed.items() if reason == why)
        warnings.append(f"Not assessed for {labels}: {why}.")
    details: dict[str, Any] = {
        "kind": radiograph.kind,
        "orientation": warnings[0],
        "teeth_found": len(assessment.shapes),
        "tooth_chart": {str(number): state for number, state in assessment.chart.items()},
        "toothless_jaws": _toothless_jaws(assessment),
        "not_assessed": assessment.not_assessed,
    }
    if assessment.work is not None:
        details["existing_work"] = [work.model_dump(mode="json") for work in assessment.work]
        details["work_scores"] = assessment.work_scores
    if radiograph.mounted:
        details["images"] = [
            {"image": number, "box": list(image.box), "not_read": unread.get(number)}
            | {"instance_uid": image.instance_uid, **_described(image.tags, number in assessment.bitewings)}
            for number, image in enumerate(radiograph.mounted, 1)
        ]
    elif radiograph.kind == "intraoral":
        details |= _described(radiograph.tags, bool(assessment.bitewings))
    outcome, summary, reason = _outcome(assessment)
    return Verdict(
        outcome=outcome,
        summary=summary,
        reason=reason,
        score=max(assessment.scores.values(), default=0),
        findings=sorted(assessment.findings, key=lambda finding: -finding.score),
        condition_scores=assessment.scores,
        not_assessed=_not_assessed(assessment),
        measurements=assessment.measurements,
        details=details,
        warnings=warnings,
        models=versions,
    )
