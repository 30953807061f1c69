"""Reads boxes in the COCO and YOLO layouts, as the labelled images that `readroom evaluate` works with.

Neither layout names patients, so each picture counts as one, together with the copies that Roboflow makes of it.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml
from PIL import ExifTags, Image
from pydantic import BaseModel, TypeAdapter, ValidationError

from services.evaluation.dental_labels import CONDITION_OF, LabelledBox, LabelledImage, labelled_folders, read_labels
from shared.errors import InputError, naming
from training.layouts import YOLO_NAMES, Collections, Layout

PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp"}
SIDEWAYS_ORIENTATIONS = {5, 6, 7, 8}  # of EXIF
MAX_YOLO_COORDINATE = 1.01  # rounding may take a box just past the edge


class _CocoImage(BaseModel):
    id: int | str
    file_name: str
    width: int
    height: int


class _CocoCategory(BaseModel):
    id: int | str
    name: str


class _CocoAnnotation(BaseModel):
    image_id: int | str
    bbox: tuple[float, float, float, float]  # x, y, width, height
    category_id: int | str | None = None
    category_id_3: int | None = None


class _Coco(BaseModel):
    images: list[_CocoImage]
    annotations: list[_CocoAnnotation]
    categories: list[_CocoCategory] = []
    categories_3: list[_CocoCategory] = []  # DENTEX's diagnoses; its first two lists hold quadrants and tooth numbers


def read_boxes(collections: Collections) -> list[LabelledImage]:
    """Returns the images of every collection of boxes. Raises InputError for one that boxes no condition."""
    readers = {Layout.LABELLED_FOLDER: _read_labelled, Layout.YOLO: read_yolo, Layout.COCO: read_coco}
    images = {}
    for layout, read in readers.items():
        for path in collections.get(layout, []):
            labelled = [image for image in read(path) if image.boxes]
            if not labelled:
                raise InputError(f"{path} has no box with one of the labels {', '.join(CONDITION_OF)}")
            images |= {image.path: image for image in labelled}
    return list(images.values())


def _read_labelled(folder: Path) -> list[LabelledImage]:
    return [image for labelled in labelled_folders(folder) for image in read_labels(labelled)]


def read_coco(path: Path) -> list[LabelledImage]:
    """Returns the images of a COCO file, or of all the COCO files under a folder."""
    images = []
    for file in [path] if path.is_file() else sorted(path.rglob("[!.]*.json")):
        with naming(file):
            try:
                content = json.loads(file.read_bytes())
                if file == path or (isinstance(content, dict) and "annotations" in content):
                    images += _labelled_images(_coco_boxes(_Coco.model_validate(content), file.parent))
            except ValidationError as error:
                raise InputError(_first_problem(error)) from None
            except (json.JSONDecodeError, UnicodeDecodeError) as error:
                raise InputError(f"it is not valid JSON: {error}") from None
    return images


def _coco_boxes(coco: _Coco, folder: Path) -> dict[Path, list[LabelledBox]]:
    by_name = defaultdict(list)
    for picture in _pictures_under(folder.parent if folder.name == "annotations" else folder):
        by_name[picture.name].append(picture)
    paths = {}
    for image in coco.images:
        beside = folder / image.file_name.replace("\\", "/")
        found = [beside] if beside.is_file() else by_name[beside.name]
        if len(found) != 1:
            raise InputError(f"it needs one picture named {image.file_name!r}, and has {len(found)}")
        if _shown_size(found[0]) != (image.width, image.height):
            raise InputError(f"{found[0]} is not of the size that its boxes are for, {image.width} x {image.height}")
        paths[image.id] = found[0]
    names = {category.id: category.name for category in coco.categories_3 or coco.categories}
    boxes: dict[Path, list[LabelledBox]] = {path: [] for path in paths.values()}
    for number, annotation in enumerate(coco.annotations if names else [], 1):
        category = annotation.category_id_3 if coco.categories_3 else annotation.category_id
        if category not in names or annotation.image_id not in paths:
            raise InputError(f"annotation {number} names a category or an image that is not listed")
        x, y, width, height = annotation.bbox
        boxes[paths[annotation.image_id]].append(LabelledBox(label=names[category], box=(x, y, x + width, y + height)))
    return boxes


def read_yolo(path: Path) -> list[LabelledImage]:
    """Returns the pictures in every `images` folder under a YOLO set. One without a file of labels has no boxes."""
    names_file = path if path.is_file() else path / YOLO_NAMES
    root = names_file.parent
    names = _yolo_names(names_file)
    boxes = {}
    for picture in _pictures_under(root):
        parents = picture.relative_to(root).parts[:-1]
        if "images" not in parents:
            continue
        above, _, below = "/".join(["", *parents, ""]).rpartition("/images/")
        labels = (root / f".{above}" / "labels" / below / picture.name).with_suffix(".txt")
        boxes[picture] = _yolo_boxes(labels, names, _shown_size(picture)) if labels.exists() else []
    return _labelled_images(boxes)


def _yolo_names(path: Path) -> dict[int, str]:
    with naming(path):
        try:
            names = yaml.safe_load(path.read_bytes())["names"]
            names = TypeAdapter(list[str | int] | dict[int, str | int]).validate_python(names)
        except (yaml.YAMLError, KeyError, TypeError, ValidationError):
            raise InputError("it must be YAML that lists the classes under `names`") from None
    numbered = names.items() if isinstance(names, dict) else enumerate(names)
    return {number: str(name) for number, name in numbered}


def _yolo_boxes(path: Path, names: dict[int, str], size: tuple[int, int]) -> list[LabelledBox]:
    boxes = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if not line.strip():
            continue
        try:
            boxes.append(_yolo_box([float(word) for word in line.split()], names, size))
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {_first_problem(error)}") from None
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    return boxes


def _yolo_box(numbers: list[float], names: dict[int, str], size: tuple[int, int]) -> LabelledBox:
    """Returns the box of a class with a centre and a size, or with a polygon, both in shares of the picture."""
    label, *coordinates = numbers
    if label not in names:
        raise InputError(f"there is no class {label:g}")
    if len(coordinates) < 4 or len(coordinates) % 2:
        raise InputError("it must hold a class, then x, y, width and height or the points of a polygon")
    points = np.reshape(coordinates, (-1, 2))
    if not (np.abs(points) <= MAX_YOLO_COORDINATE).all():
        raise InputError("its coordinates must be shares of the picture, from 0 to 1")
    if len(points) == 2:
        centre, extent = points
        corners = np.array([centre - extent / 2, centre + extent / 2])
    else:
        corners = np.array([points.min(0), points.max(0)])
    return LabelledBox(label=names[int(label)], box=(corners * size).ravel().tolist())


def _labelled_images(boxes: dict[Path, list[LabelledBox]]) -> list[LabelledImage]:
    """Returns one set's images. A condition counts as labelled if any of them has a box of it."""
    labels = {box.label for found in boxes.values() for box in found}
    conditions = sorted({CONDITION_OF[label] for label in labels if label in CONDITION_OF})
    images = []
    for path, found in boxes.items():
        by_condition = {kind: [box.box for box in found if CONDITION_OF.get(box.label) == kind] for kind in conditions}
        original = path.stem.partition(".rf.")[0]  # Roboflow names its copies ORIGINAL.rf.HASH
        images.append(LabelledImage(path, original.casefold(), by_condition, teeth=None))
    return images


def _pictures_under(folder: Path) -> Iterator[Path]:
    return (path for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() in PICTURE_SUFFIXES)


def _shown_size(picture: Path) -> tuple[int, int]:
    """Returns a picture's width and height as a viewer shows it."""
    with naming(picture), Image.open(picture) as image:
        # PNG's own getexif decodes the whole picture.
        is_sideways = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in SIDEWAYS_ORIENTATIONS
        return image.size[::-1] if is_sideways else image.size


def _first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    place = " ".join(map(str, first["loc"])) or "its top level"
    return f"{place}: {first['msg'].removeprefix('Value error, ')}"
