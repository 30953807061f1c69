"""Learning, listing, promoting, rolling back and exporting a site's own models from the command line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from services.runtime.marking import teachable_model_of
from services.runtime.site import Site, iso_time
from services.runtime.teacher import SiteTeacher
from shared.cases import learnt_models
from shared.errors import InputError, naming
from shared.exams import TAUGHT
from shared.records.marks import LearningResult

MODEL_COLUMNS = ("version", "model", "made", "marks", "state")


def learn(site: Site, exam: str) -> tuple[str, LearningResult]:
    """Learns a model from the marks, and returns its version and how it compares with the one in use."""
    version, result = SiteTeacher(site.database, site.store, site.settings.models).learn(exam)
    site.record("Learn a model from the marks", version)
    return version, result


def describe_changes(version: str, result: LearningResult) -> str:
    """Returns a heading, then the rules that the new model drops (-) and adds (+)."""
    heading = f"Model {version}, from {result.marks} marks, against model {result.replaces}, which is in use:"
    changes = [f"- {rule}" for rule in result.removed] + [f"+ {rule}" for rule in result.added]
    return heading + "\n\n" + "\n".join(changes)


def comparison_rows(result: LearningResult) -> list[dict[str, Any]]:
    """Returns a row for each set of examples on which the old and the new model were compared."""
    return [
        {
            "examples": each.source,
            "patients": each.patients,
            "lesions found": f"{each.old.found} -> {each.new.found} of {each.lesions}",
            "lost": each.lost,
            "named rightly": f"{each.old.named_rightly} -> {each.new.named_rightly}",
            "false alarms": f"{each.old.false_alarms} -> {each.new.false_alarms} of {each.other_regions}",
        }
        for each in result.comparisons
    ]


def describe_next_steps(version: str, result: LearningResult) -> str:
    """Returns the marks that contradict each other, and whether and how the model can be promoted."""
    lines = []
    if result.contradictions:
        lines.append("\nLeft out, since they contradict each other; `readroom mark withdraw ID` takes one back:\n")
    for opinions in result.contradictions:
        sides = (f"mark {one.mark_id} ({one.by}: {one.label or 'not disease'})" for one in opinions)
        lines.append(f"Case {opinions[0].case_id or '(deleted)'}: {' against '.join(sides)}")
    if result.loses_sensitivity:
        lines.append("\nIt misses lesions that the model in use finds, so it cannot be promoted.")
    else:
        lines.append(f"\nNothing has changed yet. To put it to use: readroom models promote {version} --by NAME")
    return "\n".join(lines)


def model_rows(site: Site) -> list[dict[str, Any]]:
    """Returns a row for each learnt model."""
    in_use = learnt_models.in_use(site.database, site.settings.models)
    teacher = SiteTeacher(site.database, site.store, site.settings.models)
    return [
        {
            "version": model.version,
            "model": Path(model.file).stem,
            "made": iso_time(model.made_at),
            "marks": model.lesson.marks,
            "state": "in use" if in_use.version_of(model.file) == model.version else _why_unused(model.lesson),
        }
        for exam in TAUGHT
        for model in teacher.learnt(exam)
    ]


def promote(site: Site, version: str, by: str) -> None:
    """Puts a learnt model to use, in the name of the person `by`."""
    person = _checked_person(by)
    SiteTeacher(site.database, site.store, site.settings.models).promote(version, person)
    site.record("Put a learnt model to use", version, person)


def roll_back(site: Site, exam: str, by: str) -> str:
    """Undoes the latest promotion for an exam, and returns the version that is then in use."""
    person = _checked_person(by)
    file = teachable_model_of(exam).FILE
    learnt_models.roll_back(site.database, site.settings.models, file, person)
    site.record("Undo the latest promotion of a model", exam, person)
    return learnt_models.in_use(site.database, site.settings.models).version_of(file)


def export(site: Site, folder: Path) -> Iterator[Path]:
    """Writes the promoted models to a folder, and yields the path of each."""
    promoted = learnt_models.in_use(site.database, site.settings.models).promoted
    if not promoted:
        raise InputError("No learnt model is in use.")
    with naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in promoted.items():
            (folder / name).write_bytes(content)
            yield folder / name


def _why_unused(result: LearningResult) -> str:
    if result.loses_sensitivity:
        return "loses sensitivity"
    return "out of date" if result.retracted else "not in use"


def _checked_person(name: str) -> str:
    if not name.strip():
        raise InputError("--by must name the person who decides.")
    return name.strip()
