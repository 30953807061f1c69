"""`readroom evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer


def evaluate(
    folder: Annotated[Path, typer.Argument(help="Images and their labels; see docs/evaluating.md.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Read a labelled folder as `analyze` would, and score the results, with 95% intervals."""
    from services.evaluation.folders import evaluate_folder, figures_as_text
    from shared.logs import silence_image_libraries
    from shared.settings import load_settings

    silence_image_libraries()
    figures = evaluate_folder(folder, load_settings().models)
    if as_json:
        print(json.dumps([asdict(figure) for figure in figures], indent=1))
    else:
        print(figures_as_text(figures))
