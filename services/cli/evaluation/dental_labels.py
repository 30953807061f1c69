"""A labelled dental folder: pictures, their `labels.json`, and perhaps a `NAME.teeth.png` for each."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from shared.errors import InputError
from shared.records.dental import Box, Condition

LABELS = "labels.json"
CONDITION_OF: dict[str, Condition] = {
    "caries": "caries",
    "deep_caries": "caries",
    "caries_lesion": "caries",
    "impacted_tooth": "impacted_tooth",
    "root_fracture": "root_fracture",
    "broken_crown_or_root": "root_fracture",
    "fractured_tooth": "root_fracture",
}


class LabelledBox(BaseModel):
    label: str
    box: Box


class Entry(BaseModel):
    group: str | int | None = None  # the patient
    boxes: list[LabelledBox] = []


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    group: str
    boxes: dict[Condition, list[Box]]  # for each condition that its folder labels at all
    teeth: Path | None


def labelled_folders(folder: Path) -> list[Path]:
    """The folder itself, or else those just below it."""
    return [folder] if (folder / LABELS).is_file() else sorted(path.parent for path in folder.glob(f"*/{LABELS}"))


def read_labels(folder: Path) -> list[LabelledImage]:
    try:
        entries = TypeAdapter(dict[str, Entry]).validate_json((folder / LABELS).read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{folder / LABELS}: {' '.join(map(str, first['loc']))} {first['msg']}") from None
    if not entries:
        raise InputError(f"{folder / LABELS} names no image")
    files = defaultdict(list)
    for path in folder.iterdir():
        files[path.stem].append(path)
    labelled = {
        CONDITION_OF[box.label] for entry in entries.values() for box in entry.boxes if box.label in CONDITION_OF
    }
    images = []
    for name, entry in entries.items():
        if len(files[name]) != 1:
            raise InputError(f"{folder} needs one image named {name}, and has {len(files[name])}")
        boxes = {kind: [box.box for box in entry.boxes if CONDITION_OF.get(box.label) == kind] for kind in labelled}
        group = name if entry.group is None else str(entry.group)
        images.append(LabelledImage(files[name][0], group, boxes, next(iter(files[f"{name}.teeth"]), None)))
    return images
