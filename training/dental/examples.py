"""Write the teeth that `readroom learn` learns from and compares on.

python -m training.dental.examples DATA/dental FOLDER

FOLDER holds the exported networks and the rules. Tuning patients are learnt from, and test patients compared on.
"""

import argparse
import hashlib
from pathlib import Path

from services.classification.teaching.dental import EXAMPLES_FILE
from services.classification.teeth.conditions import (
    RULES_FILE,
    DentalRules,
    describe_teeth,
    descriptors_of,
    evidence_on,
    load_rules,
)
from shared.models.folder import Models
from shared.records.dental import CONDITIONS
from shared.records.marks import Example, ShippedExamples
from training.dental.collection import pictures_of
from training.dental.rules import PANORAMICS, ReadRadiograph, read_radiograph

LEAST_SCORE = 0.15  # a healthy tooth below it is too easy to be worth keeping


def examples_of(panoramics: list[ReadRadiograph], rules: DentalRules) -> list[Example]:
    """Returns the affected teeth, and the healthy ones that are hard to tell from them."""
    examples = []
    for read in panoramics:
        patient = hashlib.sha256(read.picture.patient.encode(errors="replace")).hexdigest()[:12]
        teeth = describe_teeth(read.mouth, read.outlines, read.shapes)
        evidence = evidence_on(teeth, rules.patterns, {})
        for condition in CONDITIONS:
            scores = evidence.scores(condition, rules.weighings["panoramic"][condition])
            for tooth, affected in enumerate(read.matches(condition).any(1)):
                if affected or (read.labels(condition) and scores[tooth] > LEAST_SCORE):
                    label = condition if affected else None
                    descriptors = descriptors_of(teeth, tooth, "panoramic")
                    examples.append(Example(patient=patient, label=label, claimed=condition, descriptors=descriptors))
    return examples


def _examples_of_split(data: Path, split: str, models: Models) -> list[Example]:
    pictures = [picture for source in PANORAMICS for picture in pictures_of(data, source, split)]
    return examples_of([read_radiograph(picture, models) for picture in pictures], load_rules(models.read(RULES_FILE)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    learning, held_out = (
        _examples_of_split(arguments.data, split, Models(arguments.folder)) for split in ("tune", "test")
    )
    examples = ShippedExamples(learning=learning, held_out=held_out)
    (arguments.folder / EXAMPLES_FILE).write_text(examples.model_dump_json(exclude_defaults=True) + "\n")
