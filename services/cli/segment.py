"""`readroom segment`: label the pixels of one picture."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import readroom
from services.toolbox.options import OPTIONS

METHOD_HELP = (
    "sobel, laplace, otsu, valley, local, dynamic, grow, merge, mutual-information, bayes, neural, fcm, ssfcm, esfcm, "
    "esfcm-otsu, ssfc-sc, ssfc-fs or ssfc-fsai."
)
_SATISFICING_PANEL = "ssfc-fs and ssfc-fsai"
Text = str | None


def _option(name: str, metavar: str, methods: str | None = None) -> Any:
    return typer.Option(f"--{name}", metavar=metavar, help=OPTIONS[name].help, rich_help_panel=methods)


def segment(
    context: typer.Context,
    image: Annotated[Path, typer.Argument(help="A PNG, JPEG, TIFF, WebP or DICOM image.", exists=True, dir_okay=False)],
    method: Annotated[str, typer.Option(metavar="NAME", help=METHOD_HELP)],
    out: Annotated[Path, typer.Option(metavar="LABELS.png", help="Labels count from 0, darkest first.")],
    clusters: Annotated[Text, _option("clusters", "C")] = None,
    m: Annotated[Text, _option("m", "M")] = None,
    alpha: Annotated[Text, _option("alpha", "A")] = None,
    prior: Annotated[
        Path | None,
        typer.Option(help="Scribbles: one colour per class, on black, white or clear.", exists=True, dir_okay=False),
    ] = None,
    preview: Annotated[Path | None, typer.Option(help="Also draw the labels beside the image, as a PNG.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print centres, iterations, indices and seconds.")] = False,
    weights: Annotated[Text, _option("weights", "B1,B2,B3", _SATISFICING_PANEL)] = None,
    limits: Annotated[Text, _option("limits", "J1,J2,J3", _SATISFICING_PANEL)] = None,
    theta: Annotated[Text, _option("theta", "T", _SATISFICING_PANEL)] = None,
    choose: Annotated[Text, _option("choose", "shortfall|ifv", _SATISFICING_PANEL)] = None,
    background: Annotated[Text, _option("background", "yes|no", "esfcm-otsu")] = None,
    threshold: Annotated[Text, _option("threshold", "T", "sobel and laplace")] = None,
    window: Annotated[Text, _option("window", "PIXELS", "local")] = None,
    k: Annotated[Text, _option("k", "K", "local")] = None,
    offset: Annotated[Text, _option("offset", "LEVELS", "local")] = None,
    tile: Annotated[Text, _option("tile", "PIXELS", "dynamic")] = None,
    start: Annotated[Text, _option("start", "ROW,COLUMN", "grow")] = None,
    tolerance: Annotated[Text, _option("tolerance", "LEVELS", "grow")] = None,
    against: Annotated[Text, _option("against", "neighbour|start", "grow")] = None,
    connectivity: Annotated[Text, _option("connectivity", "4|8", "grow")] = None,
    block: Annotated[Text, _option("block", "PIXELS", "merge")] = None,
    regions: Annotated[Text, _option("regions", "N", "mutual-information")] = None,
    features: Annotated[Text, _option("features", "grey|five", "bayes and neural")] = None,
    variant: Annotated[Text, _option("variant", "plain|fuzzy", "bayes and neural")] = None,
) -> None:
    """Label the pixels of one image by thresholds, edges, regions, a classifier or fuzzy clustering."""
    from services.toolbox.files import check_png_targets, write

    check_png_targets([out, preview], [image, prior])
    options = {name: value for name, value in context.params.items() if name in OPTIONS}
    result = readroom.segment(image, method, prior=prior, **options)
    result.save(out)
    if preview:
        write(preview, result.preview_png())
    for warning in result.warnings:
        typer.echo(f"readroom: warning: {warning}", err=True)
    print(json.dumps(result.summary()) if as_json else f"{out}: {result}")
