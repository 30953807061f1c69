"""Running several methods and settings over several images, and summing up their figures."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from services.clustering.fuzzy.indices import HIGHER_IS_BETTER
from services.toolbox import sheet
from services.toolbox.files import check_png_targets, load
from services.toolbox.methods import find_method
from services.toolbox.segmentation import Request, segment
from shared.errors import InputError
from shared.imaging.pictures import Picture, open_image, read_picture

VARIED_OPTIONS = ("clusters", "m", "alpha")
COMPARED_FIGURES = ("seconds", "dice", *HIGHER_IS_BETTER)
PICTURED_IMAGES = 6
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".dcm", ".dicom")


def requests(methods: Sequence[str], settings: Mapping[str, Sequence[str]]) -> list[Request]:
    """Returns a request for each method with every combination of the settings that it takes."""
    found = []
    for method in dict.fromkeys(methods):
        names = [name for name in settings if name in find_method(method).options]
        for values in itertools.product(*(dict.fromkeys(settings[name]) for name in names)):
            found.append(Request.parse(method, dict(zip(names, values, strict=True))))
    return found


def find_images(folder: Path) -> list[Path]:
    """Returns the pictures and DICOM files directly in `folder`, without NAME.ANYTHING.png beside an image NAME."""

    def is_image(path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(132)
        if path.suffix.lower() in _IMAGE_SUFFIXES:
            return not sheet.is_sheet(start)
        return start[128:] == b"DICM" and path.name != "DICOMDIR"

    try:
        files = [path for path in sorted(folder.iterdir()) if path.is_file() and path.name[0] != "." and is_image(path)]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    stems = {path.stem for path in files}
    return [path for path in files if not (path.suffix == ".png" and path.stem.rpartition(".")[0] in stems)]


def choose_images(paths: Sequence[Path], sample: int | None, masks: Path | None, out: Path) -> list[Path]:
    """Returns the images at these paths, or `sample` of each folder, evenly spaced. `out` must overwrite none."""
    images = []
    for path in paths:
        found = find_images(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: there are no images directly in this folder")
        check_png_targets([out], [*found, *(find_mask(image, masks) for image in found)])
        taken = min(sample or len(found), len(found))
        images += [found[index * len(found) // taken] for index in range(taken)]
    return images


def find_mask(image: Path, masks: Path | None) -> Path | None:
    """Returns the image's mask file, from the folder `masks` or else from beside the image, if there is one."""
    names = [f"{image.stem}.mask.png", f"{image.stem}.teeth.png"]
    if masks:
        names.append(f"{image.stem}.png")
    candidates = [(masks or image.parent) / name for name in names]
    return next((path for path in candidates if path.is_file()), None)


def load_pair(image: Path, mask: Path | None, max_side: int | None) -> tuple[Picture, NDArray[np.bool_] | None]:
    """Returns the picture and its mask (whatever is not 0 or black), reduced to `max_side` pixels."""
    picture = load(image, read_picture)
    inside = load(mask, _read_mask) if mask else None
    if inside is not None and inside.shape != picture.levels.shape:
        raise InputError(f"{mask}: its size differs from that of {image.name}")
    if not max_side or max_side >= max(picture.levels.shape):
        return picture, inside
    scale = max_side / max(picture.levels.shape)
    rows, columns = (max(round(length * scale), 1) for length in picture.levels.shape)

    def averaged(plane: NDArray[Any]) -> NDArray[Any]:
        small = Image.fromarray(plane.astype(np.float32)).resize((columns, rows), Image.Resampling.BOX)
        return np.asarray(np.rint(np.asarray(small)).astype(plane.dtype))

    colour = None if picture.colour is None else np.dstack([averaged(picture.colour[..., band]) for band in range(3)])
    reduced = replace(picture, levels=averaged(picture.levels), colour=colour)
    return reduced, None if inside is None else averaged(inside)


def _read_mask(data: bytes) -> NDArray[np.bool_]:
    if (image := open_image(data)) is None:
        raise InputError("a mask must be a PNG picture")
    if len(image.getbands()) == 1:
        return np.asarray(np.asarray(image) != 0)
    pixels = np.asarray(image.convert("RGBA"))
    return np.asarray(pixels[..., :3].any(axis=2) & (pixels[..., 3] > 0))


def best_dice(labels: NDArray[Any], mask: NDArray[np.bool_]) -> float | None:
    """Returns the Dice score of the run of consecutive labels that matches the mask best, since labels have no names.

    Returns None if the mask is empty.
    """
    wanted = int(mask.sum())
    if not wanted:
        return None
    sizes = np.bincount(labels.ravel())
    pixels = np.cumsum(np.r_[0, sizes])
    hits = np.cumsum(np.r_[0, np.bincount(labels[mask], minlength=len(sizes))])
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
    """Returns the columns that tell one request from another."""
    return {"method": request.method, **{name: request.options.get(name) for name in VARIED_OPTIONS}}


def summarise(request: Request, rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Returns each figure's mean and sample variance, over the images on which it is defined."""
    summary = {**setting_of(request), "images": len(rows)}
    for name in COMPARED_FIGURES:
        values = [row[name] for row in rows if row[name] is not None]
        summary[f"{name}_mean"] = float(np.mean(values)) if values else None
        summary[f"{name}_variance"] = float(np.var(values, ddof=1)) if len(values) > 1 else None
    return summary


@dataclass
class Comparison:
    """The figures of several requests, gathered image by image."""

    requests: list[Request]
    on_failure: Callable[[str], None]  # is told of each image or run that is left out
    rows: list[list[dict[str, Any]]] = field(init=False)  # for each request, a row per image
    panels: list[list[Image.Image]] = field(default_factory=list)  # for each of the first images

    def __post_init__(self) -> None:
        self.rows = [[] for _ in self.requests]

    def add(self, image: Path, masks: Path | None, max_side: int | None) -> None:
        """Runs every request on an image. The first images are also drawn, by each method's first setting."""
        try:
            picture, mask = load_pair(image, find_mask(image, masks), max_side)
        except InputError as error:
            self.on_failure(str(error))
            return
        is_pictured = len(self.panels) < PICTURED_IMAGES
        panels = {}
        if is_pictured:
            panels["image"] = sheet.image_panel(picture, image.name)
        if is_pictured and mask is not None:
            panels["mask"] = sheet.labels_panel(mask.view("uint8"), "mask")
        for request, rows in zip(self.requests, self.rows, strict=True):
            caption = " ".join([request.method, *(f"{name}={value:g}" for name, value in request.options.items())])
            try:
                segmentation = segment(picture, request)
            except InputError as error:
                self.on_failure(f"{image}: {caption}: {error}")
                continue
            dice = None if mask is None else best_dice(segmentation.result.labels, mask)
            figures = {"seconds": segmentation.seconds, "dice": dice, **segmentation.summary()["indices"]}
            rows.append({"image": str(image), **setting_of(request), **figures})
            if is_pictured and request.method not in panels:
                scored = caption if dice is None else f"{caption}, Dice {dice:.2f}"
                panels[request.method] = sheet.labels_panel(segmentation.result.labels, scored)
        if is_pictured:
            self.panels.append(list(panels.values()))

    def summaries(self) -> list[dict[str, Any]]:
        """Returns a row of means and variances for each request."""
        return list(map(summarise, self.requests, self.rows))
