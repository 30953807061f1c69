"""Numbers the teeth, judges each for the five conditions, and says what could not be judged."""

import numpy as np
from numpy.typing import NDArray

from services.classification.teeth.assessment import Assessment
from services.classification.teeth.bone_findings import judge_bone
from services.classification.teeth.bone_sites import VIEW_LEVELS, VIEW_OFFSETS
from services.classification.teeth.cavities import one_per_cavity, reaches_inner_half, surface_of
from services.classification.teeth.children import permanent_numbers
from services.classification.teeth.conditions import (
    RULES_FILE,
    DentalRules,
    describe_teeth,
    descriptors_of,
    evidence_on,
    load_rules,
)
from services.classification.teeth.gaps import add_gaps, find_gaps
from services.classification.teeth.implants import IMPLANTS_FILE, find_implants
from services.classification.teeth.intraoral import place_teeth
from services.classification.teeth.numbers import number_teeth
from services.classification.teeth.shapes import tooth_shapes
from services.classification.teeth.verdict import verdict_of
from services.classification.teeth.work import chart_work
from shared.imaging.polygons import outline_of
from shared.models.folder import Models
from shared.records.dental import (
    ARCHES,
    BONE_NETWORK,
    NETWORKS,
    UNNUMBERED,
    WORDING,
    Condition,
    DentalRead,
    Mouth,
    Outlines,
    Radiograph,
    side_of,
)

MIXED_UNTIL_YEARS = 13
WISDOM_ERUPTS_YEARS = 17
INCISORS_ERUPTED_YEARS = 8
MIXED_DENTITION_FROM = 0.3
UNERUPTED = "in a child's mixed dentition an unerupted tooth is neither missing nor impacted"
ONLY_CARIES = "an intraoral image is assessed for caries only"
INNER_HALF_WORDS = {True: "to reach", False: "not to reach"}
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
        _read_panoramic(assessment, outlines, rules, models)
    versions = {
        name: digest for file in (*NETWORKS, RULES_FILE, IMPLANTS_FILE) for name, digest in models.version(file).items()
    }
    return DentalRead(verdict=verdict_of(assessment, versions), numbers=assessment.numbers)


def warm_up(models: Models) -> None:
    """Opens the bone network and runs it once."""
    blank = np.zeros((1, 3, len(VIEW_LEVELS), len(VIEW_OFFSETS)), np.float32)
    models.network(BONE_NETWORK).run(None, {"image": blank})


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


def _read_panoramic(assessment: Assessment, outlines: Outlines, rules: DentalRules, models: Models) -> None:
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
    elif gaps := find_gaps(assessment, numbering.vacancy, rules.usual_boxes):
        implants = find_implants(assessment.radiograph, assessment.mouth, outlines, models.read(IMPLANTS_FILE))
        add_gaps(assessment, gaps, numbering.vacancy, [implant.outline for implant in implants])
    _judge_teeth(assessment, outlines, rules)
    if not mixed:
        judge_bone(assessment, outlines.teeth, models)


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
    chart_work(assessment, rules.work_thresholds)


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
    surface, is_deep = None, None
    if condition == "caries":  # a cavity may lie outside what is left of the tooth
        x, y = assessment.mouth.caries_spots[tooth].tolist()
        box = min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)
        if cavity and number != UNNUMBERED and assessment.radiograph.kind == "panoramic":
            surface = surface_of(np.mean(cavity, axis=0), pixels, assessment.shapes[tooth], number)
            is_deep = reaches_inner_half(cavity, pixels)
    image = assessment.image_of(tooth)
    where = f" in image {image}" if image else ""
    explanation = f"{WORDING[condition].capitalize()}{where}: {reasons}."
    if surface:
        explanation += f" The cavity is {surface}."
    if is_deep is not None:
        explanation += f" It seems {INNER_HALF_WORDS[is_deep]} the inner half toward the pulp."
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
        reaches_inner_half=is_deep,
        jaw=assessment.jaws.get(tooth),
        outline=assessment.in_source(cavity or outline_of(pixels)),
    )
