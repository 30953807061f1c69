"""`readroom regions`: the regions of a label picture, with their descriptors."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from services.cli.listing import FormatOption, print_rows
from shared.errors import InputError, naming

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MAX_LABEL = 2**24 - 1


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
    import numpy as np

    from services.classification.regions.chain_codes import chain_codes
    from services.classification.regions.table import COLUMNS, describe_regions, find_regions, runs_by_region

    if background != "none" and not background.isdecimal():
        raise InputError(f"--background takes a label or 'none', not {background!r}")
    if thinned and (thinned.suffix.lower() != ".png" or thinned.resolve() == picture.resolve()):
        raise InputError("--thinned takes a .png file other than the label picture")
    directions: Literal[4, 8] = 4 if connectivity == "4" else 8
    with naming(picture):
        labels = _read_labels(picture.read_bytes())
        no_region = None if background == "none" else int(background)
        numbered = find_regions(labels, no_region, None if whole_labels else directions, min_area)
    rows, extras = describe_regions(numbered, labels), dict[str, list[Any]]()
    if thin or thinned:
        skeleton = _thin_each(numbered)
        extras["thinned_area"] = np.bincount(numbered[skeleton], minlength=len(rows) + 1)[1:].tolist()
        if thinned:
            _write(skeleton, thinned)
    if chain_code:
        extras["chain_code"] = [
            [{"start": chain.start, "code": chain.code} for chain in chains]
            if output == "json"
            else " ".join(f"({chain.start[0]},{chain.start[1]}){chain.code}" for chain in chains)
            for _, chains in sorted(chain_codes(numbered, directions).items())
        ]
    if scanlines:
        extras["scanlines"] = [
            runs.tolist() if output == "json" else " ".join(f"{row}:{first}-{last}" for row, first, last in runs)
            for runs in runs_by_region(numbered)
        ]
    for name, values in extras.items():
        for row, value in zip(rows, values, strict=True):
            row[name] = value
    print_rows([*COLUMNS, *extras], rows, output)


def _read_labels(data: bytes) -> "NDArray[Any]":
    """Grey levels or palette indices as they are stored; a colour as the number 0xRRGGBB."""
    import numpy as np

    from shared.imaging.pictures import open_image

    image = open_image(data)
    if image is None or image.format not in ("PNG", "TIFF") or "jpeg" in image.info.get("compression", ""):
        raise InputError("a label picture must be a PNG or a lossless TIFF, since lossy formats blur labels")
    if len(image.getbands()) > 1:
        red, green, blue, alpha = np.asarray(image.convert("RGBA"), np.int32).transpose(2, 0, 1)
        is_grey = ((red == green) & (green == blue))[alpha > 0].all()
        return np.where(alpha > 0, red if is_grey else red << 16 | green << 8 | blue, 0)
    values = np.asarray(image)
    if not ((values >= 0) & (values <= _MAX_LABEL) & (values == values.round())).all():
        raise InputError(f"labels must be whole numbers from 0 to {_MAX_LABEL}")
    return values.astype(np.int32)


def _thin_each(numbered: "NDArray[Any]") -> "NDArray[Any]":
    """Regions are thinned one by one, so that those that touch stay apart."""
    import numpy as np
    from scipy.ndimage import find_objects

    from services.segmentation.thinning import thin

    skeleton = np.zeros(numbered.shape, bool)
    for number, box in enumerate(find_objects(numbered), 1):
        skeleton[box] |= thin(numbered[box] == number)
    return skeleton


def _write(skeleton: "NDArray[Any]", path: Path) -> None:
    from PIL import Image

    with naming(path):
        Image.fromarray(skeleton).convert("L").save(path)
