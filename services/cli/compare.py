"""`readroom compare`: several methods over a folder of images, as a table and a picture."""

from pathlib import Path
from typing import Annotated

import typer

from services.cli.listing import FormatOption, print_rows
from services.cli.segment import METHOD_HELP
from shared.errors import InputError
from shared.printable import printable


def compare(
    paths: Annotated[list[Path], typer.Argument(help="Folders of images, or single images.", exists=True)],
    methods: Annotated[str, typer.Option(metavar="NAME,...|all", help=METHOD_HELP)] = "otsu,fcm,esfcm,ssfc-sc",
    clusters: Annotated[str, typer.Option(metavar="C,...", help="Numbers of clusters to try.")] = "3",
    m: Annotated[str, typer.Option("--m", metavar="M,...", help="Fuzzifiers to try.")] = "2",
    alpha: Annotated[str, typer.Option(metavar="A,...", help="Strengths of the prior to try.")] = "0.9",
    masks: Annotated[
        Path | None,
        typer.Option(
            help="A folder of masks called NAME.png. Default: NAME.mask.png or NAME.teeth.png beside each image.",
            exists=True,
            file_okay=False,
        ),
    ] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Take this many per folder, evenly spaced.")] = None,
    max_side: Annotated[int | None, typer.Option(min=8, help="Reduce larger images to this many pixels.")] = None,
    out: Annotated[Path, typer.Option(help="The first images, by each method's first setting.")] = Path(
        "comparison.png"
    ),
    per_image: Annotated[bool, typer.Option("--per-image", help="A row per image, not means and variances.")] = False,
    output: FormatOption = "table",
) -> None:
    """Compare segmentation methods by eight validity indices, time, and Dice where there are masks."""
    from services.toolbox import comparison, files, sheet
    from services.toolbox.methods import METHODS

    settings = {"clusters": _split(clusters), "m": _split(m), "alpha": _split(alpha)}
    requests = comparison.requests(list(METHODS) if methods == "all" else _split(methods), settings)
    images = comparison.choose_images(paths, sample, masks, out)
    results = comparison.Comparison(requests, lambda why: typer.echo(f"readroom: left out {printable(why)}", err=True))
    for image in images:
        results.add(image, masks, max_side)
    if not any(results.rows):
        raise InputError("no image could be segmented")
    files.write(out, sheet.side_by_side(results.panels))
    rows = [row for rows in results.rows for row in rows] if per_image else results.summaries()
    if per_image or output != "table":
        print_rows(list(rows[0]), rows, output, ".4g")
    else:  # one table would be too wide for a terminal
        for title, kept, dropped in (("Means", "_mean", "_variance"), ("\nVariances", "_variance", "_mean")):
            print(title)
            half = [{key.removesuffix(kept): row[key] for key in row if not key.endswith(dropped)} for row in rows]
            print_rows(list(half[0]), half, output, ".4g")
    typer.echo(f"Side by side: {out}", err=True)
    if any(len(rows) < len(images) for rows in results.rows):
        raise typer.Exit(1)


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]
