"""Tells the layouts of labelled collections apart."""

from collections import defaultdict
from enum import Enum
from pathlib import Path

from services.evaluation.dental_labels import labelled_folders
from shared.errors import InputError

RSNA_LABELS = "stage_2_train.csv"
BHSD_MASKS = "ground truths"
YOLO_NAMES = "data.yaml"


class Layout(Enum):
    """A way to lay out a collection. Its value describes it to the user."""

    HEAD_CT_PICTURES = "the head CT picture collection (a folder with scans.csv)"
    RSNA = f"RSNA's collection (a folder with {RSNA_LABELS})"
    BHSD = f"BHSD (a folder with '{BHSD_MASKS}')"
    DENTAL_PICTURES = "the dental picture collection (a folder with ufba/labels.json)"
    LABELLED_FOLDER = "a dental folder as for `readroom evaluate`"
    YOLO = f"YOLO boxes (a .yaml file, or a folder with {YOLO_NAMES})"
    COCO = "COCO boxes (a .json file, or a folder that holds some)"


BOXES = (Layout.LABELLED_FOLDER, Layout.YOLO, Layout.COCO)
Collections = dict[Layout, list[Path]]

_MARKERS = {
    "scans.csv": Layout.HEAD_CT_PICTURES,
    RSNA_LABELS: Layout.RSNA,
    BHSD_MASKS: Layout.BHSD,
    "ufba/labels.json": Layout.DENTAL_PICTURES,
    YOLO_NAMES: Layout.YOLO,
}
_SUFFIXES = {".yaml": Layout.YOLO, ".yml": Layout.YOLO, ".json": Layout.COCO}


def layout_of(path: Path) -> Layout | None:
    """Returns the layout of a file or folder, or None if it has none of them."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_file():
        return _SUFFIXES.get(path.suffix.lower())
    for marker, layout in _MARKERS.items():
        if (path / marker).exists():
            return layout
    if labelled_folders(path):
        return Layout.LABELLED_FOLDER
    return Layout.COCO if any(path.rglob("*.json")) else None


def by_layout(paths: list[Path], needed: tuple[Layout, ...], optional: tuple[Layout, ...]) -> Collections:
    """Returns the paths by their layout. Raises InputError for another layout, or if a needed one is absent."""
    collections = defaultdict(list)
    for path in dict.fromkeys(path.resolve() for path in paths):
        layout = layout_of(path)
        if layout not in needed + optional:
            expected = "".join(f"\n- {each.value}" for each in needed + optional)
            raise InputError(f"{path} is not a collection that this network learns from. It takes:{expected}")
        collections[layout].append(path)
    for layout in needed:
        if layout not in collections:
            raise InputError(f"This network also needs {layout.value}.")
    return collections
