"""Learns a candidate model from a site's marks, and compares it with the one in use."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

from shared.errors import InputError
from shared.models.folder import Models
from shared.records.marks import (
    ConflictingMark,
    Example,
    LearningResult,
    Mark,
    ModelComparison,
    ModelCounts,
    ShippedExamples,
    is_held_out,
)

FEWEST_MARKS = 12
FEWEST_PATIENTS = 6  # to learn from
FEWEST_HELD_OUT = 3


class TeachableModel(Protocol):
    """What an exam's module in this package offers, so that its model can learn from marks."""

    FILE: str  # the model that is taught
    EXAMPLES_FILE: str

    @property
    def LABELS(self) -> Sequence[str]:  # noqa: N802 - a module's constant
        """Returns the labels that a mark may give."""

    def induce(self, basis: bytes, shipped: list[Example], site: list[Example]) -> bytes:
        """Returns the model that grows from `basis` and a site's examples, without unlearning the shipped ones."""

    def judge(self, model: bytes, examples: list[Example]) -> list[str | None]:
        """Returns the model's label for each example, or None where it sees no disease."""

    def rule_lines(self, model: bytes) -> list[str]:
        """Returns the model as lines of text that a person can review."""


def learn(
    teachable: TeachableModel, marks: list[Mark], installed: Models, current: Models
) -> tuple[bytes, LearningResult]:
    """Returns a candidate model, with what it changes and how it compares.

    Every candidate grows from the installed model and all marks, so a withdrawn mark leaves no trace.
    """
    usable = _agreed(_usable(marks, installed))
    learning = [mark for mark in usable if not _is_held_out(mark)]
    _require_enough(usable, len(marks))

    shipped = ShippedExamples.model_validate_json(installed.read(teachable.EXAMPLES_FILE))
    new = teachable.induce(installed.read(teachable.FILE), shipped.learning, _examples(learning))
    before, after = teachable.rule_lines(current.read(teachable.FILE)), teachable.rule_lines(new)
    if before == after:
        raise InputError("The marks change nothing: the model in use agrees with them, or they show no pattern.")
    result = LearningResult(
        marks=len(usable),
        replaces=current.version_of(teachable.FILE),
        removed=[line for line in before if line not in after],
        added=[line for line in after if line not in before],
        comparisons=[],
        learnt_from=[mark.id for mark in learning],
    )
    return new, review(teachable, new, result, marks, installed, current)


def review(
    teachable: TeachableModel, new: bytes, result: LearningResult, marks: list[Mark], installed: Models, current: Models
) -> LearningResult:
    """Returns a candidate's record, with its comparison made on the marks as they are now."""
    usable = _usable(marks, installed)
    agreed, learnt_from = _agreed(usable), set(result.learnt_from)
    unseen = [mark for mark in agreed if mark.id not in learnt_from]
    examples = {
        "this site": _examples([mark for mark in unseen if _is_held_out(mark)]),
        "marked since": _examples([mark for mark in unseen if not _is_held_out(mark)]),
        "shipped": ShippedExamples.model_validate_json(installed.read(teachable.EXAMPLES_FILE)).held_out,
    }
    old = current.read(teachable.FILE)
    return result.replace(
        comparisons=[_compare(teachable, old, new, source, group) for source, group in examples.items() if group],
        retracted=len(learnt_from - {mark.id for mark in agreed}),
        contradictions=contradictions(usable),
    )


def contradictions(marks: list[Mark]) -> list[list[ConflictingMark]]:
    """Returns, for each region on which the marks disagree, what each of them says."""
    by_region = defaultdict(list)
    for mark in marks:
        for example in mark.examples:
            opinion = ConflictingMark(mark_id=mark.id, case_id=mark.case_id, by=mark.by, label=example.label)
            by_region[_region(example)].append(opinion)
    return [opinions for opinions in by_region.values() if len({opinion.label for opinion in opinions}) > 1]


def _usable(marks: list[Mark], installed: Models) -> list[Mark]:
    """Returns the marks made with the installed networks: descriptors hold scores, which differ under others."""
    return [mark for mark in marks if mark.examples and installed.networks(mark.models).items() <= mark.models.items()]


def _agreed(marks: list[Mark]) -> list[Mark]:
    contradicted = {opinion.mark_id for opinions in contradictions(marks) for opinion in opinions}
    return [mark for mark in marks if mark.id not in contradicted]


def _is_held_out(mark: Mark) -> bool:
    return is_held_out(mark.examples[0].patient)


def _region(example: Example) -> tuple[object, ...]:
    return example.patient, example.claimed, *sorted(example.descriptors.items())


def _examples(marks: list[Mark]) -> list[Example]:
    """Returns one example for each region, however many people marked it."""
    return list({_region(example): example for mark in marks for example in mark.examples}.values())


def _require_enough(usable: list[Mark], marks: int) -> None:
    patients = {mark.examples[0].patient for mark in usable}
    held = sum(map(is_held_out, patients))
    if len(usable) < FEWEST_MARKS or len(patients) - held < FEWEST_PATIENTS or held < FEWEST_HELD_OUT:
        unusable = ""
        if marks > len(usable):
            unusable = f" ({marks - len(usable)} more contradict each other, or lack this network's descriptors)"
        raise InputError(
            f"Too few marks: there are {len(usable)}{unusable}, on {len(patients) - held} patients to learn from and "
            f"{held} held out to compare on. Learning needs {FEWEST_MARKS} marks, {FEWEST_PATIENTS} and "
            f"{FEWEST_HELD_OUT} patients."
        )


def _compare(
    teachable: TeachableModel, old: bytes, new: bytes, source: str, examples: list[Example]
) -> ModelComparison:
    def answers_of(model: bytes) -> list[str | None]:
        labels = teachable.judge(model, examples)
        return [label if example.offered else None for label, example in zip(labels, examples, strict=True)]

    before, after = answers_of(old), answers_of(new)
    truths = [example.label for example in examples]

    def tally(answers: list[str | None]) -> ModelCounts:
        raised = [(answer, truth) for answer, truth in zip(answers, truths, strict=True) if answer]
        return ModelCounts(
            found=sum(truth is not None for _, truth in raised),
            named_rightly=sum(answer == truth for answer, truth in raised),
            false_alarms=sum(truth is None for _, truth in raised),
        )

    return ModelComparison(
        source=source,
        patients=len({example.patient for example in examples}),
        lesions=len(truths) - truths.count(None),
        other_regions=truths.count(None),
        old=tally(before),
        new=tally(after),
        lost=sum(bool(truth and was and not now) for truth, was, now in zip(truths, before, after, strict=True)),
    )
