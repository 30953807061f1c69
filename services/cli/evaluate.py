"""The command: which exam a folder labels, and the table of figures."""

import json
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shared.errors import InputError

if TYPE_CHECKING:
    from services.evaluation.statistics import Figure


def evaluate(
    folder: Annotated[Path, typer.Argument(help="Images and their labels; see docs/evaluating.md.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Read a labelled folder as `analyze` would, and score the results, with 95% intervals."""
    from shared.logs import silence_image_libraries

    silence_image_libraries()
    figures = _figures(folder)
    if as_json:
        print(json.dumps([asdict(figure) for figure in figures], indent=1))
        return
    width = max(len(figure.name) for figure in figures)
    print(f"{'Measure':{width}}    Value  95% interval      Cases")
    for figure in figures:
        interval = "" if figure.low is None else f"{figure.low:.3f} - {figure.high:.3f}"
        print(f"{figure.name:{width}}  {figure.value:7.3f}  {interval:16}  {figure.count:5}")
    for figure in figures:
        if figure.worst:
            print(f"\n{figure.name}: the worst cases")
        for case in figure.worst:
            print("  " + "; ".join(f"{name} {value}" for name, value in case.items() if value))


def _figures(folder: Path) -> "list[Figure]":
    from rich.console import Console
    from rich.progress import track

    from services.evaluation import dental, dental_labels, head_ct, head_ct_labels
    from shared.settings import load_settings

    models, console = load_settings().models, Console(stderr=True)
    if (folder / head_ct_labels.LABELS).is_file():
        scans = track(head_ct_labels.read_labels(folder), "Reading", console=console, transient=True)
        return head_ct.figures([head_ct.try_scan(scan, models) for scan in scans])
    if images := [image for at in dental_labels.labelled_folders(folder) for image in dental_labels.read_labels(at)]:
        if unscored := Counter(label for image in images for label in image.unscored):
            counts = ", ".join(f"{label} ({count})" for label, count in unscored.most_common())
            print(f"These labels are not scored: {counts}.", file=sys.stderr)
        tracked = track(images, "Reading", console=console, transient=True)
        return dental.figures([dental.try_image(image, models) for image in tracked])
    raise InputError(f"{folder} has neither {head_ct_labels.LABELS} (head CT) nor {dental_labels.LABELS} (dental)")
