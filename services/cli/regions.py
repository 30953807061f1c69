"""`readroom regions`: the regions of a label picture, with their descriptors."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from services.cli.listing import FormatOption, print_rows
from shared.errors import InputError, naming


def regions(
    picture: Annotated[
        Path, typer.Argument(help="A PNG or TIFF whose pixels are labels.", exists=True, dir_okay=False)
    ],
    output: FormatOption = "table",
    connectivity: Annotated[Literal["4", "8"], typer.Option(help="Neighbours, for regions and chain codes.")] = "8",
    whole_labels: Annotated[bool, typer.Option("--whole-labels", help="One region per label, not per piece.")] = False,
    background: Annotated[str, typer.Option(metavar="LABEL|none", help="The label that is no region.")] = "0",
    min_area: Annotated[int, typer.Option(min=1, help="Leave out regions of fewer pixels.")] = 1,
    chain_code: Annotated[bool, typer.Option("--chain-code", help="Add each outer boundary's chain code.")] = False,
    scanlines: Annotated[bool, typer.Option("--scanlines", help="Add the runs of pixels, row by row.")] = False,
    thin: Annotated[bool, typer.Option("--thin", help="Add the area left by Zhang-Suen thinning.")] = False,
    thinned: Annotated[Path | None, typer.Option(help="Write the thinned regions to this PNG, white on black.")] = None,
) -> None:
    """List the regions of a label picture: area, perimeter, centroid, axes and radial distance, in pixels."""
    from PIL import Image

    from services.classification.regions.table import REGION_COLUMNS
    from services.toolbox.regions import Regions, flattened, read_labels

    if background != "none" and not background.isdecimal():
        raise InputError(f"--background takes a label or 'none', not {background!r}")
    if thinned and (thinned.suffix.lower() != ".png" or thinned.resolve() == picture.resolve()):
        raise InputError("--thinned takes a .png file other than the label picture")
    extras = {"thinned_area": thin or bool(thinned), "chain_code": chain_code, "scanlines": scanlines}
    directions: Literal[4, 8] = 4 if connectivity == "4" else 8
    no_region = None if background == "none" else int(background)
    with naming(picture):
        found = Regions(read_labels(picture.read_bytes()), directions, whole_labels, no_region, min_area)
        rows = found.rows(*extras.values())
    if thinned:
        with naming(thinned):
            Image.fromarray(found.skeleton).convert("L").save(thinned)
    columns = [*REGION_COLUMNS, *(name for name, is_wanted in extras.items() if is_wanted)]
    print_rows(columns, rows if output == "json" else list(map(flattened, rows)), output)
