"""Running several methods and settings over several images, and summing up their figures."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from services.clustering.fuzzy.indices import HIGHER_IS_BETTER
from services.toolbox.files import load
from services.toolbox.methods import find_method
from services.toolbox.segmentation import Request
from services.toolbox.sheet import is_sheet
from shared.errors import InputError
from shared.imaging.pictures import Picture, open_image, read_picture

SETTINGS = ("clusters", "m", "alpha")
FIGURES = ("seconds", "dice", *HIGHER_IS_BETTER)
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".dcm", ".dicom")


def requests(methods: Sequence[str], settings: Mapping[str, Sequence[str]]) -> list[Request]:
    """Each method with every combination of the settings that it takes."""
    found = []
    for method in dict.fromkeys(methods):
        names = [name for name in settings if name in find_method(method).options]
        for values in itertools.product(*(dict.fromkeys(settings[name]) for name in names)):
            found.append(Request.parse(method, dict(zip(names, values, strict=True))))
    return found


def find_images(folder: Path) -> list[Path]:
    """Pictures and DICOM files directly in `folder`. NAME.ANYTHING.png beside an image NAME is not one of them."""

    def is_image(path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(132)
        if path.suffix.lower() in _IMAGE_SUFFIXES:
            return not is_sheet(start)
        return start[128:] == b"DICM" and path.name != "DICOMDIR"

    try:
        files = [path for path in sorted(folder.iterdir()) if path.is_file() and path.name[0] != "." and is_image(path)]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    stems = {path.stem for path in files}
    return [path for path in files if not (path.suffix == ".png" and path.stem.rpartition(".")[0] in stems)]


def find_mask(image: Path, masks: Path | None) -> Path | None:
    names = [f"{image.stem}.mask.png", f"{image.stem}.teeth.png", *[f"{image.stem}.png"] * bool(masks)]
    return next((path for name in names if (path := (masks or image.parent) / name).is_file()), None)


def load_pair(image: Path, mask: Path | None, max_side: int | None) -> tuple[Picture, NDArray[np.bool_] | None]:
    """The picture and its mask (whatever is not 0 or black), reduced to `max_side`."""
    picture = load(image, read_picture)
    inside = load(mask, _read_mask) if mask else None
    if inside is not None and inside.shape != picture.levels.shape:
        raise InputError(f"{mask}: its size differs from that of {image.name}")
    if not max_side or (scale := max_side / max(picture.levels.shape)) >= 1:
        return picture, inside
    rows, columns = (max(round(length * scale), 1) for length in picture.levels.shape)

    def averaged(plane: NDArray[Any]) -> NDArray[Any]:
        small = Image.fromarray(plane.astype(np.float32)).resize((columns, rows), Image.Resampling.BOX)
        return np.asarray(np.rint(np.asarray(small)).astype(plane.dtype))

    colour = None if picture.colour is None else np.dstack([averaged(picture.colour[..., band]) for band in range(3)])
    return replace(picture, levels=averaged(picture.levels), colour=colour), None if inside is None else averaged(
        inside
    )


def _read_mask(data: bytes) -> NDArray[np.bool_]:
    if (image := open_image(data)) is None:
        raise InputError("a mask must be a PNG picture")
    if len(image.getbands()) == 1:
        return np.asarray(np.asarray(image) != 0)
    pixels = np.asarray(image.convert("RGBA"))
    return np.asarray(pixels[..., :3].any(axis=2) & (pixels[..., 3] > 0))


def best_dice(labels: NDArray[Any], mask: NDArray[np.bool_]) -> float | None:
    """Of the run of consecutive labels that matches the mask best, since labels have no names. None if it is empty."""
    if not (wanted := int(mask.sum())):
        return None
    sizes = np.bincount(labels.ravel())
    pixels, hits = (np.cumsum(np.r_[0, counts]) for counts in (sizes, np.bincount(labels[mask], minlength=len(sizes))))
    dice = 0.0
    while True:  # Dinkelbach's method: a run that beats `dice` has a positive sum of 2 hits - dice x pixels
        running = 2 * hits - dice * pixels
        stop = int((running - np.minimum.accumulate(running)).argmax())
        start = int(running[: stop + 1].argmin())
        better = float(2 * (hits[stop] - hits[start]) / (pixels[stop] - pixels[start] + wanted))
        if better <= dice:
            return dice
        dice = better


def setting_of(request: Request) -> dict[str, Any]:
    return {"method": request.method, **{name: request.options.get(name) for name in SETTINGS}}


def summarise(request: Request, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Each figure's mean and sample variance, over the images on which it is defined."""
    summary = {**setting_of(request), "images": len(rows)}
    for name in FIGURES:
        values = [row[name] for row in rows if row[name] is not None]
        summary[f"{name}_mean"] = float(np.mean(values)) if values else None
        summary[f"{name}_variance"] = float(np.var(values, ddof=1)) if len(values) > 1 else None
    return summary
