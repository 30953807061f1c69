"""`readroom evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer


def evaluate(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER|TABLE.csv",
            help="Images and their labels, or an exported table with verdicts; see docs/evaluating.md.",
        ),
    ],
    column: Annotated[str | None, typer.Option(help="The table's column of verdicts.", show_default="verdict")] = None,
    encoding: Annotated[str, typer.Option(help="The table's text encoding.")] = "utf-8",
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Score Readroom against a labelled folder or a table of verdicts, with 95% intervals."""
    from services.evaluation.folders import evaluate_folder, figures_as_text
    from services.evaluation.verdicts import evaluate_table
    from shared.redaction import silence_image_libraries
    from shared.settings import load_settings

    silence_image_libraries()
    if source.is_dir():
        figures = evaluate_folder(source, load_settings().models)
        text = figures_as_text(figures)
    else:
        figures = evaluate_table(source, column, encoding)
        text = figures_as_text(figures, listed="every case")
    print(json.dumps([asdict(figure) for figure in figures], indent=1) if as_json else text)
