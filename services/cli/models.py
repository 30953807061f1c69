"""`readroom learn` and `readroom models`."""

from pathlib import Path
from typing import Annotated

import typer

from services.cli.listing import FormatOption, print_rows
from services.cli.options import By, Config, DataDir, Exam
from services.runtime.site import open_site
from shared.exams import TAUGHT

commands = typer.Typer(help="Promote or roll back what `readroom learn` made.", no_args_is_help=True)


def learn(exam: Exam = TAUGHT[0], config: Config = None, data_dir: DataDir = None) -> None:
    """Induce a new model from the marks, show what changed, and compare it with the one in use."""
    from services.runtime.admin import models

    version, result = models.learn(open_site(data_dir, config), exam)
    print(models.describe_changes(version, result))
    print("\nOn patients that neither learnt from, old -> new:\n")
    rows = models.comparison_rows(result)
    print_rows(list(rows[0]), rows, "table")
    print(models.describe_next_steps(version, result))


@commands.command("list")
def list_(config: Config = None, data_dir: DataDir = None, output: FormatOption = "table") -> None:
    """List the learnt models."""
    from services.runtime.admin import models

    print_rows(models.MODEL_COLUMNS, models.model_rows(open_site(data_dir, config)), output)


@commands.command()
def promote(version: str, by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """Put a learnt model to use, from the next case on."""
    from services.runtime.admin import models

    models.promote(open_site(data_dir, config), version, by)
    print(f"Model {version} is in use.")


@commands.command()
def rollback(by: By, exam: Exam = TAUGHT[0], config: Config = None, data_dir: DataDir = None) -> None:
    """Go back to the model that was in use before the latest promotion."""
    from services.runtime.admin import models

    version = models.roll_back(open_site(data_dir, config), exam, by)
    print(f"Model {version} is in use.")


@commands.command()
def export(
    folder: Annotated[Path, typer.Argument(help="To give as READROOM_MODEL_DIR.")],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Write the promoted models to a folder, for `analyze` and `evaluate`, which use no database."""
    from services.runtime.admin import models

    for path in models.export(open_site(data_dir, config), folder):
        print(path)
