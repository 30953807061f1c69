"""Numbers the teeth, judges each for the five conditions, and says what could not be judged."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from services.classification.teeth.bone_level import bone_level
from services.classification.teeth.conditions import (
    RULES_FILE,
    DentalRules,
    describe_teeth,
    descriptors_of,
    evidence_on,
    load_rules,
)
from services.classification.teeth.gaps import expected_boxes
from services.classification.teeth.numbers import number_teeth
from services.classification.teeth.shapes import ToothShape, tooth_shapes
from shared.models.folder import Models
from shared.records.dental import (
    ARCHES,
    NETWORKS,
    UNNUMBERED,
    WORDING,
    BoneLevelMeasurement,
    Box,
    DentalRead,
    Mouth,
    Outlines,
    Radiograph,
    ToothFinding,
)
from shared.records.report import Measurement, Outcome, Reason, Side, Verdict

FINDING_THRESHOLD = 0.5
MIXED_UNTIL_YEARS = 13
WISDOM_ERUPTS_YEARS = 17
INCISORS_ERUPTED_YEARS = 8
MIXED_DENTITION_FROM = 0.3
INCISORS, WISDOM = 2, 8  # places from the midline
UNERUPTED = "in a child's mixed dentition an unerupted tooth is neither missing nor impacted"
ONLY_CARIES = "an intraoral image is assessed for caries only"
NEVER_ASSESSED = ["periapical lesions", "fine root fractures", "fillings and implants", "cysts and tumours"]
BESIDE_THE_TEETH = ["jaw fractures", "sinuses", "jaw joints"]  # which only a panoramic shows
BROKEN_MEANS = " The model learnt this from broken crowns and root remnants; it cannot see a fine root fracture."


@dataclass
class Assessment:
    """What the steps of one read have concluded so far."""

    radiograph: Radiograph
    mouth: Mouth
    shapes: list[ToothShape]
    numbers: list[int]
    sides: list[Side | None]
    found: list[tuple[ToothFinding, Box]] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    not_assessed: dict[str, str] = field(default_factory=dict)
    chart: dict[int, str] = field(default_factory=dict)
    measurements: list[Measurement] = field(default_factory=list)
    crests: list[tuple[float, float]] = field(default_factory=list)
    cavities: list[tuple[float, float]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def score(self, label: str, score: float) -> bool:
        """Counts a score toward the condition's, and returns whether it makes a finding."""
        self.scores[label] = max(self.scores.get(label, 0), round(score, 4))
        return score >= FINDING_THRESHOLD

    def add(
        self,
        label: str,
        score: float,
        number: int,
        side: Side | None,
        box: Box,
        explanation: str,
        *descriptors: dict[str, float],
        image: int | None = None,
    ) -> None:
        """Adds a finding at the tooth with this FDI number. `box` is on the mouth's grid."""
        finding = ToothFinding(
            label=label,
            score=round(score, 4),
            side=side,
            explanation=explanation,
            descriptors=list(descriptors),
            tooth=None if number == UNNUMBERED else number,
            box=self.radiograph.source_box(self.mouth.radiograph_box(box)),
            image=image,
        )
        self.found.append((finding, box))


def run(radiograph: Radiograph, mouth: Mouth, outlines: Outlines, models: Models) -> DentalRead:
    """Returns the verdict on a dental radiograph, with the tooth numbers and what the pictures should mark."""
    rules = load_rules(models.read(RULES_FILE))
    shapes = tooth_shapes(outlines.teeth)
    assessment = Assessment(radiograph, mouth, shapes, [UNNUMBERED] * len(shapes), [radiograph.side] * len(shapes))
    if not shapes:
        assessment.not_assessed = dict.fromkeys(WORDING, "no tooth was found")
    elif radiograph.kind == "intraoral":
        assessment.not_assessed = {label: ONLY_CARIES for label in WORDING if label != "caries"}
        _judge_teeth(assessment, outlines, rules)
    else:
        _read_panoramic(assessment, outlines, rules)
    versions = {name: digest for file in (*NETWORKS, RULES_FILE) for name, digest in models.version(file).items()}
    assessment.found.sort(key=lambda entry: -entry[0].score)
    return DentalRead(
        verdict=_verdict(assessment, versions),
        numbers=assessment.numbers,
        finding_boxes=[box for _, box in assessment.found],
        crests=assessment.crests,
        cavities=assessment.cavities,
    )


def _side_of(number: int) -> Side:
    return "right" if number // 10 in (1, 4) else "left"


def _read_panoramic(assessment: Assessment, outlines: Outlines, rules: DentalRules) -> None:
    probabilities = assessment.mouth.number_probabilities
    age = assessment.radiograph.age_years
    numbering = number_teeth(probabilities, np.array([shape.centre[0] for shape in assessment.shapes]))
    young = age is not None and age < MIXED_UNTIL_YEARS
    mixed = young or (
        assessment.mouth.mixed_dentition >= MIXED_DENTITION_FROM and (age is None or age < WISDOM_ERUPTS_YEARS)
    )
    # Behind the incisors, primary and permanent teeth are not told apart, and the count of molars goes wrong.
    last_place = WISDOM
    if mixed:
        last_place = INCISORS if age is None or age >= INCISORS_ERUPTED_YEARS else 0
    assessment.numbers = [number if number % 10 <= last_place else UNNUMBERED for number in numbering.numbers]
    assessment.sides = [
        _side_of(ARCHES[row.argmax()] if number == UNNUMBERED else number)
        for number, row in zip(numbering.numbers, probabilities, strict=True)
    ]
    assessment.chart = {number: "present" if number in assessment.numbers else "uncertain" for number in ARCHES}
    assessment.not_assessed["bone_loss"] = "the bone level is measured, but not validated, so it makes no finding"
    if mixed:
        assessment.not_assessed |= {
            "impacted_tooth": UNERUPTED,
            "missing_tooth": UNERUPTED,
            "bone_loss": "a child's teeth",
        }
        verb = "is" if young else "looks like"
        assessment.warnings.append(
            f"This {verb} a child's dentition. The models learnt from permanent teeth,"
            " so at most the incisors are numbered."
        )
    elif set(assessment.numbers) == {UNNUMBERED}:
        assessment.not_assessed["missing_tooth"] = "no tooth could be numbered"
    else:
        _find_gaps(assessment, numbering.vacancy, rules)
    _judge_teeth(assessment, outlines, rules)
    if not mixed:
        _measure_bone(assessment, outlines)


def _judge_teeth(assessment: Assessment, outlines: Outlines, rules: DentalRules) -> None:
    teeth = describe_teeth(assessment.mouth, outlines, assessment.shapes)
    evidence = evidence_on(teeth, rules.patterns, rules.taught)
    age = assessment.radiograph.age_years
    for condition, weighing in rules.weighings[assessment.radiograph.kind].items():
        if condition in assessment.not_assessed:
            continue
        scores = evidence.scores(condition, weighing)
        if condition == "impacted_tooth" and age is not None and age < WISDOM_ERUPTS_YEARS:
            scores[evidence.values[condition]["wisdom"] > 0.5] = 0
        for tooth, score in enumerate(scores.tolist()):
            if assessment.score(condition, score):
                box = assessment.shapes[tooth].box
                if condition == "caries":  # a cavity may lie outside what is left of the tooth
                    x, y = assessment.mouth.caries_spots[tooth].tolist()
                    assessment.cavities.append((x, y))
                    box = min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)
                which = "" if assessment.numbers[tooth] == UNNUMBERED else f" at {assessment.numbers[tooth]}"
                image = assessment.mouth.tooth_images[tooth] if assessment.radiograph.mounted else None
                which += f" in image {image}" if image else ""
                words = f"{WORDING[condition].capitalize()}{which}: {evidence.in_words(condition, weighing, tooth)}."
                words += BROKEN_MEANS if condition == "root_fracture" else ""
                assessment.add(
                    condition,
                    score,
                    assessment.numbers[tooth],
                    assessment.sides[tooth],
                    box,
                    words,
                    descriptors_of(teeth, tooth, assessment.radiograph.kind),
                    image=image,
                )


def _find_gaps(assessment: Assessment, vacancy: dict[int, float], rules: DentalRules) -> None:
    found = {
        number: shape
        for number, shape in zip(assessment.numbers, assessment.shapes, strict=True)
        if number != UNNUMBERED
    }
    rows, columns = assessment.radiograph.grey.shape
    for number, box in expected_boxes(found, rules.usual_boxes).items():
        x0, y0, x1, y1 = assessment.mouth.radiograph_box(box)
        if number in found:
            assessment.score(
                "missing_tooth", 0 if number % 10 == WISDOM else min(vacancy[number], FINDING_THRESHOLD - 0.01)
            )
        elif not (0 < (x0 + x1) / 2 < columns and 0 < (y0 + y1) / 2 < rows):
            assessment.chart[number] = "out_of_view"
        elif number % 10 == WISDOM:
            assessment.chart[number] = "absent" if vacancy[number] >= FINDING_THRESHOLD else "uncertain"
        elif assessment.score("missing_tooth", vacancy[number]):
            assessment.chart[number] = "missing"
            words = (
                f"Missing tooth: with the arch's teeth numbered in order, none takes place {number}"
                f" (probability {vacancy[number]:.2f}). A bridge or an implant may stand there."
            )
            assessment.add("missing_tooth", vacancy[number], number, _side_of(number), box, words)


def _measure_bone(assessment: Assessment, outlines: Outlines) -> None:
    """Measures the bone level at whole, erupted teeth: only their length means something."""
    unfit = {finding.tooth for finding, _ in assessment.found if finding.label != "caries"} | {UNNUMBERED}
    for number in sorted(set(assessment.numbers) - unfit):
        index = assessment.numbers.index(number)
        level = bone_level(
            assessment.mouth.grey, outlines.teeth, index + 1, assessment.shapes[index], upper=number < 30
        )
        if level:
            assessment.measurements.append(BoneLevelMeasurement(tooth=number, value=round(level.share, 2)))
            assessment.crests += level.crests


def _orientation(radiograph: Radiograph) -> str:
    if radiograph.mounted:
        return (
            f"This is a mount of {len(radiograph.mounted)}, each image read on its own and counted in rows from the top"
            " left. Sides are unknown, teeth are not numbered, and a tooth in two images is reported twice."
        )
    if radiograph.kind == "intraoral":
        side = f"The tags give the patient's {radiograph.side}" if radiograph.side else "The side is unknown"
        return f"{side}. Teeth on an intraoral image are not numbered."
    turn = ("", "a quarter turn anticlockwise", "a half turn", "a quarter turn clockwise")[radiograph.quarter_turns]
    mirroring = "mirroring" if radiograph.mirrored else ""
    changes = " and ".join(filter(None, [turn, mirroring]))
    after = f", after {changes}" if changes else ""
    if radiograph.sides_tagged:
        return f"By its tags, the patient's right is on the left of the image{after}."
    return f"The patient's right is assumed to be on the image's left{after}. If it is mirrored, sides are swapped."


def _outcome(assessment: Assessment) -> tuple[Outcome, str, Reason | None]:
    if assessment.found:
        labels = [finding.label for finding, _ in assessment.found]
        counts = [f"{words} ({labels.count(label)})" for label, words in WORDING.items() if label in labels]
        return "suspected", "Suspected: " + ", ".join(counts) + ".", None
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
    return [*unscored, *NEVER_ASSESSED, *beside]


def _verdict(assessment: Assessment, versions: dict[str, str]) -> Verdict:
    radiograph = assessment.radiograph
    warnings = [_orientation(radiograph), *assessment.warnings]
    if radiograph.inverted:
        warnings.append("The image looked like a negative, and was inverted.")
    if unseen := _teeth_out_of_view(assessment):
        numbers = ", ".join(map(str, unseen))
        warnings.append(f"Outside the image, and not assessed: teeth {numbers}.")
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
        "not_assessed": assessment.not_assessed,
    }
    if radiograph.mounted:
        details["images"] = [
            {"image": number, "box": list(image.box), "not_read": unread.get(number)}
            for number, image in enumerate(radiograph.mounted, 1)
        ]
    outcome, summary, reason = _outcome(assessment)
    return Verdict(
        outcome=outcome,
        summary=summary,
        reason=reason,
        score=max(assessment.scores.values(), default=0),
        findings=[finding for finding, _ in assessment.found],
        condition_scores=assessment.scores,
        not_assessed=_not_assessed(assessment),
        measurements=assessment.measurements,
        details=details,
        warnings=warnings,
        models=versions,
    )
