"""A labelled dental folder: pictures, their `labels.json`, and perhaps a `NAME.teeth.png` for each.

Whatever could mean two things is refused, since a misread label gives a wrong figure that looks like a right one.
"""

import difflib
import json
import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator, model_validator

from shared.errors import InputError, naming
from shared.imaging.pictures import read_picture
from shared.records.dental import ARCHES, UNNUMBERED, Box, Condition

LABELS_JSON = "labels.json"
CONDITION_OF: dict[str, Condition] = {
    "caries": "caries",
    "deep_caries": "caries",
    "caries_lesion": "caries",
    "impacted": "impacted_tooth",
    "impacted_tooth": "impacted_tooth",
    "root_fracture": "root_fracture",
    "broken_crown_or_root": "root_fracture",
    "fractured_tooth": "root_fracture",
}
WORK_OF = {
    "filling": "filling",
    "restoration": "filling",
    "overhang": "filling",
    "crown": "crown",
    "root_filling": "root_filling",
    "post": "root_filling",
    "pontic": "pontic",
}
NAMES_A_CONDITION = re.compile("cari[eo]|cavit|decay|impact|fractur|broken")
PRIMARY_TEETH = [10 * quadrant + tooth for quadrant in range(5, 9) for tooth in range(1, 6)]
Pixels = Annotated[float, Field(allow_inf_nan=False)]


def _snake_case(text: str) -> str:
    """Returns a label or key in snake case: `Deep Caries `, `deep-caries` and `DeepCaries` give `deep_caries`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


class _Labels(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _with_snake_case_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return _unique([(_snake_case(key), value) for key, value in given.items()])


class SizedBox(_Labels):
    """A box given by its top left corner and its size, in pixels."""

    x: Pixels
    y: Pixels
    width: Annotated[Pixels, Field(ge=0)]
    height: Annotated[Pixels, Field(ge=0)]


class LabelledBox(_Labels):
    """A label and its box, as x0, y0, x1, y1 in pixels."""

    label: str
    box: tuple[Pixels, Pixels, Pixels, Pixels]

    @field_validator("label")
    @classmethod
    def _known_or_clearly_other(cls, given: str) -> str:
        label = _snake_case(given)
        if not label:
            raise ValueError("the label is empty")
        may_be_meant = NAMES_A_CONDITION.search(label) or difflib.get_close_matches(label, CONDITION_OF, cutoff=0.8)
        if label not in CONDITION_OF and may_be_meant:
            raise ValueError(f"{given!r} may mean one of {', '.join(CONDITION_OF)}; write that, or else `other`")
        return label

    @field_validator("box", mode="before")
    @classmethod
    def _from_sizes(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        sized = SizedBox.model_validate(given)
        return sized.x, sized.y, sized.x + sized.width, sized.y + sized.height

    @field_validator("box")
    @classmethod
    def _has_corners_in_pixels(cls, box: Box) -> Box:
        x0, y0, x1, y1 = box
        if max(box) <= 1:
            raise ValueError(f"{_format_box(box)} is in shares of the image, or empty; give x0, y0, x1, y1 in pixels")
        if x1 < x0 or y1 < y0:
            raise ValueError(
                f"{_format_box(box)} ends before it starts. If the boxes are x, y, width, height, give them as "
                'x0, y0, x1, y1, or as {"x": ..., "y": ..., "width": ..., "height": ...}'
            )
        return box


class Entry(_Labels):
    """One image's entry in `labels.json`."""

    group: str | int | None = None  # the patient
    boxes: list[LabelledBox] = []

    @model_validator(mode="before")
    @classmethod
    def _hides_no_boxes(cls, given: Any) -> Any:
        """Refuses boxes under another key, where they would count as an image with nothing on it."""
        if isinstance(given, dict) and "boxes" not in map(_snake_case, given):
            for key, value in given.items():
                holds_objects = isinstance(value, list) and any(isinstance(item, dict | list) for item in value)
                if holds_objects or _snake_case(key) in ("box", "label"):
                    raise ValueError(f'it has {key!r}, but labels go in "boxes": [{{"label": ..., "box": ...}}]')
        return given


@dataclass(frozen=True)
class LabelledImage:
    """An image with its patient, its boxes and, if it has one, the path of its mask of teeth."""

    path: Path
    group: str
    boxes: dict[Condition, list[Box]]  # for each condition that its folder labels at all
    teeth: Path | None
    unscored: list[str] = field(default_factory=list)  # the labels of its other boxes
    work: dict[str, list[Box]] = field(default_factory=dict)  # likewise, for each kind of existing work

    def check_boxes_lie_within(self, rows: int, columns: int) -> None:
        """Raises InputError for a box that was drawn on another size of the image, or with x and y swapped."""
        for box in (box for boxes in (self.boxes | self.work).values() for box in boxes):
            x0, y0, x1, y1 = box
            if not (0 <= (x0 + x1) / 2 <= columns and 0 <= (y0 + y1) / 2 <= rows):
                raise InputError(
                    f"{self.path}: the box {_format_box(box)} lies outside its {columns} x {rows} pixels; "
                    "a box is x0, y0, x1, y1"
                )


def labelled_folders(folder: Path) -> list[Path]:
    """Returns the folder itself if it is labelled, or else the labelled ones just below it."""
    if (folder / LABELS_JSON).is_file():
        return [folder]
    return sorted(path.parent for path in folder.glob(f"*/{LABELS_JSON}"))


def read_labels(folder: Path) -> list[LabelledImage]:
    """Returns the images that a folder's labels name. Raises InputError with the place and the cause."""
    with naming(folder / LABELS_JSON):
        entries = _entries((folder / LABELS_JSON).read_bytes())
    files = defaultdict(list)
    for path in folder.iterdir():
        for name in {path.stem, path.name}:
            files[_file_name(name)].append(path)
    labels = {box.label for entry in entries.values() for box in entry.boxes}
    labelled = {CONDITION_OF[label] for label in labels if label in CONDITION_OF}
    work = {WORK_OF[label] for label in labels if label in WORK_OF}
    images: dict[Path, LabelledImage] = {}
    for name, entry in entries.items():
        found = files[_file_name(name)]
        if len(found) != 1:
            raise InputError(f"{folder} needs one image named {name!r}, and has {len(found)}")
        [path] = found
        if path in images:
            raise InputError(f"{folder / LABELS_JSON} names {path.name} twice")
        group = "" if entry.group is None else str(entry.group)
        images[path] = LabelledImage(
            path,
            group=_file_name(group).casefold() or path.name,
            boxes={kind: [box.box for box in entry.boxes if CONDITION_OF.get(box.label) == kind] for kind in labelled},
            teeth=next(iter(files[_file_name(f"{path.stem}.teeth")]), None),
            unscored=[box.label for box in entry.boxes if box.label not in CONDITION_OF | WORK_OF],
            work={kind: [box.box for box in entry.boxes if WORK_OF.get(box.label) == kind] for kind in work},
        )
    return list(images.values())


def tooth_numbers(path: Path) -> NDArray[Any]:
    """Returns the values of a `NAME.teeth.png`. Raises InputError unless they are FDI numbers, or mark any tooth."""
    with naming(path):
        picture = read_picture(path.read_bytes())
        values = set(np.flatnonzero(np.bincount(picture.levels.ravel())).tolist())
        if picture.colour is not None and len(values) > 2:
            raise InputError("it is in colour; save each tooth's FDI number as its grey level")
        unexpected = values - {0, *ARCHES, *PRIMARY_TEETH, UNNUMBERED}
        if unexpected and len(values) > 2:
            raise InputError(f"it holds {min(unexpected)}, which is neither 0, an FDI number nor {UNNUMBERED}")
    if unexpected or picture.colour is not None:  # one value for all teeth
        return np.where(picture.levels > 0, UNNUMBERED, 0).astype(np.uint8)
    return picture.levels


def _entries(data: bytes) -> dict[str, Entry]:
    try:
        entries = TypeAdapter(dict[str, Entry]).validate_python(json.loads(data, object_pairs_hook=_unique))
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(str(part + 1) if isinstance(part, int) else part for part in first["loc"])
        raise InputError(f"{place or 'its top level'}: {first['msg'].removeprefix('Value error, ')}") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None
    if not entries:
        raise InputError("it names no image")
    return entries


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Returns the pairs as a dict, and refuses a repeated key, of which JSON would keep only the last value."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(f"{key!r} is given {count} times")
    return dict(pairs)


def _file_name(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _format_box(box: Box) -> str:
    numbers = ", ".join(f"{number:g}" for number in box)
    return f"[{numbers}]"
