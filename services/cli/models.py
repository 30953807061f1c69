"""`readroom learn` and `readroom models`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from services.cli.listing import FormatOption, print_rows
from services.cli.options import By, Config, DataDir, Exam
from services.runtime.site import open_site
from shared.errors import InputError, naming
from shared.exams import TAUGHT

if TYPE_CHECKING:
    from shared.records.marks import LearningResult

commands = typer.Typer(help="Promote or roll back what `readroom learn` made.", no_args_is_help=True)


def learn(exam: Exam = TAUGHT[0], config: Config = None, data_dir: DataDir = None) -> None:
    """Induce a new model from the marks, show what changed, and compare it with the one in use."""
    from services.runtime.teacher import SiteTeacher

    site = open_site(data_dir, config)
    version, lesson = SiteTeacher(site.database, site.settings.models).learn(exam)
    site.record("Learn a model from the marks", version)
    print(f"Model {version}, from {lesson.marks} marks, against model {lesson.replaces}, which is in use:\n")
    _show(lesson)
    if lesson.loses_sensitivity:
        print("\nIt misses lesions that the model in use finds, so it cannot be promoted.")
    else:
        print(f"\nNothing has changed yet. To put it to use: readroom models promote {version} --by NAME")


def _show(lesson: "LearningResult") -> None:
    print("\n".join([*(f"- {line}" for line in lesson.removed), *(f"+ {line}" for line in lesson.added)]))
    print("\nOn patients that neither learnt from, old -> new:\n")
    rows = [
        {
            "examples": each.source,
            "patients": each.patients,
            "lesions found": f"{each.old.found} -> {each.new.found} of {each.lesions}",
            "lost": each.lost,
            "named rightly": f"{each.old.named_rightly} -> {each.new.named_rightly}",
            "false alarms": f"{each.old.false_alarms} -> {each.new.false_alarms} of {each.other_regions}",
        }
        for each in lesson.comparisons
    ]
    print_rows(list(rows[0]), rows, "table")
    if lesson.contradictions:
        print("\nLeft out, since they contradict each other; `readroom mark withdraw ID` takes one back:\n")
    for opinions in lesson.contradictions:
        sides = (f"mark {one.mark_id} ({one.by}: {one.label or 'not disease'})" for one in opinions)
        print(f"Case {opinions[0].case_id or '(deleted)'}: {' against '.join(sides)}")


@commands.command("list")
def list_(config: Config = None, data_dir: DataDir = None, output: FormatOption = "table") -> None:
    """List the learnt models."""
    from services.runtime.teacher import SiteTeacher
    from shared.cases.learnt_models import in_use

    site = open_site(data_dir, config)
    current, teacher = in_use(site.database, site.settings.models), SiteTeacher(site.database, site.settings.models)
    rows = [
        {
            "version": model.version,
            "model": Path(model.file).stem,
            "made": datetime.fromtimestamp(model.made_at, UTC).isoformat(timespec="seconds"),
            "marks": model.lesson.marks,
            "state": "in use" if current.version_of(model.file) == model.version else _why_unused(model.lesson),
        }
        for exam in TAUGHT
        for model in teacher.learnt(exam)
    ]
    print_rows(["version", "model", "made", "marks", "state"], rows, output)


def _why_unused(lesson: "LearningResult") -> str:
    if lesson.loses_sensitivity:
        return "loses sensitivity"
    return "out of date" if lesson.retracted else "not in use"


@commands.command()
def promote(version: str, by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """Put a learnt model to use, from the next case on."""
    from services.runtime.teacher import SiteTeacher

    site = open_site(data_dir, config)
    SiteTeacher(site.database, site.settings.models).promote(version, _person(by))
    site.record("Put a learnt model to use", version, _person(by))
    print(f"Model {version} is in use.")


@commands.command()
def rollback(by: By, exam: Exam = TAUGHT[0], config: Config = None, data_dir: DataDir = None) -> None:
    """Go back to the model that was in use before the latest promotion."""
    from services.runtime.marking import teachable_model_of
    from shared.cases import learnt_models

    site, file = open_site(data_dir, config), teachable_model_of(exam).FILE
    learnt_models.roll_back(site.database, site.settings.models, file, _person(by))
    site.record("Undo the latest promotion of a model", exam, _person(by))
    print(f"Model {learnt_models.in_use(site.database, site.settings.models).version_of(file)} is in use.")


@commands.command()
def export(
    folder: Annotated[Path, typer.Argument(help="To give as READROOM_MODEL_DIR.")],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Write the promoted models to a folder, for `analyze` and `evaluate`, which use no database."""
    from shared.cases.learnt_models import in_use

    site = open_site(data_dir, config)
    promoted = in_use(site.database, site.settings.models).promoted
    if not promoted:
        raise InputError("No learnt model is in use.")
    with naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in promoted.items():
            (folder / name).write_bytes(content)
            print(folder / name)


def _person(name: str) -> str:
    if not name.strip():
        raise InputError("--by must name the person who decides.")
    return name.strip()
