"""From a site's marks to a candidate model, and its comparison with the one in use."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from shared.errors import InputError
from shared.models.folder import Models
from shared.records.marks import Comparison, Example, Lesson, Mark, ShippedExamples, Tally, is_held_out

FEWEST_MARKS = 12
FEWEST_PATIENTS = 6  # to learn from
FEWEST_HELD_OUT = 3


class Pupil(Protocol):
    FILE: str  # the model that is taught
    EXAMPLES_FILE: str
    LABELS: Sequence[str]
    describe_point: Callable[..., Any]  # a stage: from a Point and earlier records, the Example of a missed lesion

    def induce(self, basis: bytes, shipped: list[Example], site: list[Example]) -> bytes: ...

    def judge(self, model: bytes, examples: list[Example]) -> list[str | None]: ...

    def in_lines(self, model: bytes) -> list[str]: ...


def learn(pupil: Pupil, marks: list[Mark], installed: Models, current: Models) -> tuple[bytes, Lesson]:
    """Every candidate grows from the installed model and all marks, so a withdrawn mark leaves no trace."""
    usable = _usable(marks, installed)
    site = _agreed_examples(usable)
    learning, held_out = ([one for one in site if is_held_out(one.patient) == held] for held in (False, True))
    _require_enough(usable, len(marks), learning, held_out)

    shipped = ShippedExamples.model_validate_json(installed.read(pupil.EXAMPLES_FILE))
    old, new = current.read(pupil.FILE), pupil.induce(installed.read(pupil.FILE), shipped.learning, learning)
    before, after = pupil.in_lines(old), pupil.in_lines(new)
    if before == after:
        raise InputError("The marks change nothing: the model in use agrees with them, or they show no pattern.")
    return new, Lesson(
        marks=len(usable),
        replaces=current.version_of(pupil.FILE),
        removed=[line for line in before if line not in after],
        added=[line for line in after if line not in before],
        comparisons=[
            _compare(pupil, old, new, "this site", held_out),
            _compare(pupil, old, new, "shipped", shipped.held_out),
        ],
    )


def _usable(marks: list[Mark], installed: Models) -> list[Mark]:
    """Descriptors hold a network's scores, which mean something else once the network has been replaced."""
    return [mark for mark in marks if mark.examples and installed.networks(mark.models).items() <= mark.models.items()]


def _agreed_examples(marks: list[Mark]) -> list[Example]:
    """One example per region. A person's later mark replaces their earlier one; two people must agree."""
    opinions: dict[object, dict[str, tuple[Mark, Example]]] = defaultdict(dict)
    for mark in marks:
        for example in mark.examples:
            region = example.patient, example.claimed, *sorted(example.descriptors.items())
            opinions[region][mark.by.casefold()] = mark, example
    disputes = {
        " against ".join(f"{mark.id} ({mark.by}: {example.label or 'not disease'})" for mark, example in held.values())
        for held in opinions.values()
        if len({example.label for _, example in held.values()}) > 1
    }
    if disputes:
        raise InputError(
            f"Marks on the same region contradict each other: {'; '.join(sorted(disputes))}. "
            "Withdraw the wrong ones with `readroom mark withdraw ID`."
        )
    return [next(iter(held.values()))[1] for held in opinions.values()]


def _require_enough(usable: list[Mark], marks: int, learning: list[Example], held_out: list[Example]) -> None:
    patients, held = (len({example.patient for example in part}) for part in (learning, held_out))
    if len(usable) < FEWEST_MARKS or patients < FEWEST_PATIENTS or held < FEWEST_HELD_OUT:
        unusable = f" ({marks - len(usable)} more have no descriptors, or an older network's)" * (marks > len(usable))
        raise InputError(
            f"Too few marks: there are {len(usable)}{unusable}, on {patients} patients to learn from and {held} held "
            f"out to compare on. Learning needs {FEWEST_MARKS} marks, {FEWEST_PATIENTS} and {FEWEST_HELD_OUT} patients."
        )


def _compare(pupil: Pupil, old: bytes, new: bytes, source: str, examples: list[Example]) -> Comparison:
    before, after = (
        [
            label if example.offered else None
            for label, example in zip(pupil.judge(model, examples), examples, strict=True)
        ]
        for model in (old, new)
    )
    truths = [example.label for example in examples]

    def tally(answers: list[str | None]) -> Tally:
        raised = [(answer, truth) for answer, truth in zip(answers, truths, strict=True) if answer]
        return Tally(
            found=sum(truth is not None for _, truth in raised),
            named_rightly=sum(answer == truth for answer, truth in raised),
            false_alarms=sum(truth is None for _, truth in raised),
        )

    return Comparison(
        source=source,
        patients=len({example.patient for example in examples}),
        lesions=len(truths) - truths.count(None),
        other_regions=truths.count(None),
        old=tally(before),
        new=tally(after),
        lost=sum(bool(truth and was and not now) for truth, was, now in zip(truths, before, after, strict=True)),
    )
