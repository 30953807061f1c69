"""Numbers the teeth, judges each for the five conditions, and says what could not be judged."""

import numpy as np
from numpy.typing import NDArray

from services.classification.teeth.assessment import FINDING_THRESHOLD, Assessment
from services.classification.teeth.bone_level import bone_level
from services.classification.teeth.cavities import one_per_cavity, surface_of
from services.classification.teeth.children import permanent_numbers
from services.classification.teeth.conditions import (
    RULES_FILE,
    DentalRules,
    describe_teeth,
    descriptors_of,
    evidence_on,
    load_rules,
)
from services.classification.teeth.gaps import expected_boxes
from services.classification.teeth.implants import IMPLANTS_FILE, Bar, find_implants, places_of
from services.classification.teeth.intraoral import place_teeth
from services.classification.teeth.numbers import number_teeth
from services.classification.teeth.shapes import tooth_shapes
from services.classification.teeth.verdict import verdict_of
from shared.imaging.polygons import outline_of
from shared.models.folder import Models
from shared.records.dental import (
    ARCHES,
    NETWORKS,
    UNNUMBERED,
    WISDOM,
    WORDING,
    BoneLevelMeasurement,
    Box,
    Condition,
    DentalRead,
    Mouth,
    Outlines,
    Radiograph,
    jaw_of,
    side_of,
)

MIXED_UNTIL_YEARS = 13
WISDOM_ERUPTS_YEARS = 17
INCISORS_ERUPTED_YEARS = 8
MIXED_DENTITION_FROM = 0.3
UNERUPTED = "in a child's mixed dentition an unerupted tooth is neither missing nor impacted"
ONLY_CARIES = "an intraoral image is assessed for caries only"
BROKEN_MEANS = " The model learnt this from broken crowns and root remnants; it cannot see a fine root fracture."


def run(radiograph: Radiograph, mouth: Mouth, outlines: Outlines, models: Models) -> DentalRead:
    """Returns the verdict on a dental radiograph, with its teeth's numbers."""
    rules = load_rules(models.read(RULES_FILE))
    shapes = tooth_shapes(outlines.teeth)
    assessment = Assessment(radiograph, mouth, shapes, [UNNUMBERED] * len(shapes), [radiograph.side] * len(shapes))
    if not shapes:
        assessment.not_assessed = dict.fromkeys(WORDING, "no tooth was found")
    elif radiograph.kind == "intraoral":
        assessment.not_assessed = {label: ONLY_CARIES for label in WORDING if label != "caries"}
        _place_intraoral_teeth(assessment)
        _judge_teeth(assessment, outlines, rules)
    else:
        _read_panoramic(assessment, outlines, rules, models.read(IMPLANTS_FILE))
    versions = {
        name: digest for file in (*NETWORKS, RULES_FILE, IMPLANTS_FILE) for name, digest in models.version(file).items()
    }
    return DentalRead(verdict=verdict_of(assessment, versions), numbers=assessment.numbers)


def _place_intraoral_teeth(assessment: Assessment) -> None:
    radiograph = assessment.radiograph
    image_of_tooth = assessment.mouth.tooth_images or [1] * len(assessment.shapes)
    for image, tags in enumerate([image.tags for image in radiograph.mounted] or [radiograph.tags], 1):
        teeth = [tooth for tooth, its_image in enumerate(image_of_tooth) if its_image == image]
        placed = place_teeth([assessment.shapes[tooth] for tooth in teeth], tags)
        if placed.is_bitewing:
            assessment.bitewings.add(image)
        for tooth, jaw, number in zip(teeth, placed.jaws, placed.numbers, strict=True):
            assessment.jaws[tooth] = jaw
            assessment.numbers[tooth] = number
            if tags.side or number != UNNUMBERED:
                assessment.sides[tooth] = tags.side or side_of(number)


def _read_panoramic(assessment: Assessment, outlines: Outlines, rules: DentalRules, implant_tree: bytes) -> None:
    probabilities = assessment.mouth.number_probabilities
    age = assessment.radiograph.age_years
    numbering = number_teeth(probabilities, np.array([shape.centre[0] for shape in assessment.shapes]))
    young = age is not None and age < MIXED_UNTIL_YEARS
    mixed = young or (
        assessment.mouth.mixed_dentition >= MIXED_DENTITION_FROM and (age is None or age < WISDOM_ERUPTS_YEARS)
    )
    assessment.numbers = numbering.numbers
    if age is not None and age < INCISORS_ERUPTED_YEARS:  # nearly every tooth in the mouth is a primary one
        assessment.numbers = [UNNUMBERED] * len(assessment.shapes)
    elif mixed:
        areas = np.bincount(outlines.teeth.ravel())[1:]
        assessment.numbers = permanent_numbers(numbering.numbers, probabilities, assessment.shapes, areas)
    assessment.sides = [
        side_of(ARCHES[row.argmax()] if number == UNNUMBERED else number)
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
            f"This {verb} a child's dentition. Only permanent teeth are numbered, and less surely than an adult's."
        )
    elif set(assessment.numbers) == {UNNUMBERED}:
        assessment.not_assessed["missing_tooth"] = "no tooth could be numbered"
    else:
        gaps = _find_gaps(assessment, numbering.vacancy, rules)
        implants = find_implants(assessment.radiograph, assessment.mouth, outlines, implant_tree) if gaps else []
        _add_gaps(assessment, gaps, numbering.vacancy, places_of(implants, gaps))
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
        suspects = [tooth for tooth, score in enumerate(scores.tolist()) if assessment.score(condition, score)]
        if condition == "caries":
            suspects = one_per_cavity(suspects, scores, assessment.mouth.caries_spots, outlines)
        for tooth in _one_per_number(suspects, scores, assessment.numbers):
            descriptors = descriptors_of(teeth, tooth, assessment.radiograph.kind)
            reasons = evidence.in_words(condition, weighing, tooth)
            _add_lesion(assessment, outlines, condition, tooth, float(scores[tooth]), reasons, descriptors)


def _one_per_number(suspects: list[int], scores: NDArray[np.float64], numbers: list[int]) -> list[int]:
    """Returns the suspects. Of a numbered tooth that two images show, it keeps the view with the higher score."""
    best = {numbers[tooth]: tooth for tooth in sorted(suspects, key=lambda tooth: scores[tooth])}
    return [tooth for tooth in suspects if numbers[tooth] == UNNUMBERED or best[numbers[tooth]] == tooth]


def _add_lesion(
    assessment: Assessment,
    outlines: Outlines,
    condition: Condition,
    tooth: int,
    score: float,
    reasons: str,
    descriptors: dict[str, float],
) -> None:
    box = assessment.shapes[tooth].box
    number = assessment.numbers[tooth]
    pixels = outlines.teeth == tooth + 1
    cavity = outlines.cavities.get(tooth) if condition == "caries" else None
    surface = None
    if condition == "caries":  # a cavity may lie outside what is left of the tooth
        x, y = assessment.mouth.caries_spots[tooth].tolist()
        box = min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)
        if cavity and number != UNNUMBERED and assessment.radiograph.kind == "panoramic":
            surface = surface_of(np.mean(cavity, axis=0), pixels, assessment.shapes[tooth], number)
    image = assessment.mouth.tooth_images[tooth] if assessment.radiograph.mounted else None
    where = f" in image {image}" if image else ""
    explanation = f"{WORDING[condition].capitalize()}{where}: {reasons}."
    if surface:
        explanation += f" The cavity is {surface}."
    if condition == "root_fracture":
        explanation += BROKEN_MEANS
    assessment.add(
        condition,
        score,
        number,
        assessment.sides[tooth],
        box,
        explanation=explanation,
        descriptors=[descriptors],
        image=image,
        surface=surface,
        jaw=assessment.jaws.get(tooth),
        outline=assessment.in_source(cavity or outline_of(pixels)),
    )


def _find_gaps(assessment: Assessment, vacancy: dict[int, float], rules: DentalRules) -> dict[int, Box]:
    """Charts each place without a tooth, and returns the boxes of those whose tooth counts as missing."""
    gaps = {}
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
            gaps[number] = box
    return gaps


def _add_gaps(
    assessment: Assessment, gaps: dict[int, Box], vacancy: dict[int, float], implants: dict[int, Bar]
) -> None:
    for number, box in gaps.items():
        implant = implants.get(number)
        there = "An implant stands about there." if implant else "A bridge or an undetected implant may stand there."
        assessment.add(
            "missing_tooth",
            vacancy[number],
            number,
            side_of(number),
            box,
            explanation=(
                "Missing tooth: with the arch's teeth numbered in order, none takes this place"
                f" (probability {vacancy[number]:.2f}). {there}"
            ),
            replaced_by="implant" if implant else None,
            outline=assessment.in_source(implant.outline) if implant else [],
        )


def _measure_bone(assessment: Assessment, outlines: Outlines) -> None:
    """Measures the bone level at whole, erupted teeth: only their length means something."""
    unfit = {finding.tooth for finding in assessment.findings if finding.label != "caries"} | {UNNUMBERED}
    for number in sorted(set(assessment.numbers) - unfit):
        index = assessment.numbers.index(number)
        level = bone_level(
            assessment.mouth.grey, outlines.teeth, index + 1, assessment.shapes[index], upper=jaw_of(number) == "upper"
        )
        if level is not None:
            assessment.measurements.append(BoneLevelMeasurement(tooth=number, value=round(level, 2)))
