"""`readroom compare`: several methods over a folder of images, as a table and a picture."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from services.cli.listing import Format, FormatOption, print_rows
from services.cli.segment import METHOD_HELP
from shared.errors import InputError
from shared.printable import printable

PICTURED_IMAGES = 6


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
    from services.toolbox import comparison, sheet
    from services.toolbox.files import check_png_targets, write
    from services.toolbox.methods import METHODS
    from services.toolbox.segmentation import segment

    settings = {"clusters": _listed(clusters), "m": _listed(m), "alpha": _listed(alpha)}
    requests = comparison.requests(list(METHODS) if methods == "all" else _listed(methods), settings)
    images = []
    for path in paths:
        found = comparison.find_images(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: there are no images directly in this folder")
        taken = min(sample or len(found), len(found))
        check_png_targets([out], [*found, *(comparison.find_mask(image, masks) for image in found)])
        images += [found[index * len(found) // taken] for index in range(taken)]

    results: list[list[dict[str, Any]]] = [[] for _ in requests]
    pictured: list[list[Any]] = []
    for image in images:
        try:
            picture, mask = comparison.load_pair(image, comparison.find_mask(image, masks), max_side)
        except InputError as error:
            _complain(str(error))
            continue
        panels = {"image": sheet.image_panel(picture, image.name)} if len(pictured) < PICTURED_IMAGES else {}
        if panels and mask is not None:
            panels["mask"] = sheet.labels_panel(mask.view("uint8"), "mask")
        for request, rows in zip(requests, results, strict=True):
            caption = " ".join([request.method, *(f"{name}={value:g}" for name, value in request.options.items())])
            try:
                done = segment(picture, request)
            except InputError as error:
                _complain(f"{image}: {caption}: {error}")
                continue
            dice = None if mask is None else comparison.best_dice(done.result.labels, mask)
            figures = {"seconds": done.seconds, "dice": dice, **done.summary()["indices"]}
            rows.append({"image": str(image), **comparison.setting_of(request), **figures})
            if panels and request.method not in panels:
                scored = caption if dice is None else f"{caption}, Dice {dice:.2f}"
                panels[request.method] = sheet.labels_panel(done.result.labels, scored)
        pictured += [list(panels.values())] * bool(panels)

    if not any(results):
        raise InputError("no image could be segmented")
    write(out, sheet.side_by_side(pictured))
    if per_image:
        _print([row for rows in results for row in rows], output)
    else:
        _print_summaries(list(map(comparison.summarise, requests, results)), output)
    print(f"Side by side: {out}", file=sys.stderr)
    if any(len(rows) < len(images) for rows in results):
        raise typer.Exit(1)


def _listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _complain(message: str) -> None:
    print(f"readroom: left out {printable(message)}", file=sys.stderr)


def _print_summaries(summaries: list[dict[str, Any]], output: Format) -> None:
    """One table would be too wide for a terminal."""
    if output != "table":
        _print(summaries, output)
        return
    for title, kept, dropped in (("Means", "_mean", "_variance"), ("\nVariances", "_variance", "_mean")):
        print(title)
        rows = [{key.removesuffix(kept): row[key] for key in row if not key.endswith(dropped)} for row in summaries]
        _print(rows, output)


def _print(rows: list[dict[str, Any]], output: Format) -> None:
    def cell(value: Any) -> Any:
        if output == "table":
            return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
        return "" if value is None and output == "csv" else value

    print_rows(list(rows[0]), [{name: cell(value) for name, value in row.items()} for row in rows], output)
