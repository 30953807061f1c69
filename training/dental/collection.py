"""The labelled dental sets, and which patients train, tune and test."""

import argparse
import json
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from typing_extensions import override

from services.evaluation.dental_labels import CONDITION_OF, WORK_OF
from shared.errors import InputError
from shared.records.dental import CONDITIONS, Box, Kind
from training.dental.pictures import ABSENT, UNKNOWN, Lesion, Picture
from training.patients import deal

# Shares of (test, tune); the rest trains.
HELD_OUT = {
    "ufba": (0.15, 0.1),
    "abdi": (0.2, 0.1),
    "opg": (0.2, 0.15),
    "dentex": (0.28, 0.15),
    "dc1000": (0.2, 0.15),
    "periapical": (0.2, 0.15),
}
# What each set says of caries, impaction and breakage on a tooth that has no box. The others label no condition.
UNBOXED = {
    "opg": (ABSENT, ABSENT, ABSENT),
    "dentex": (ABSENT, ABSENT, UNKNOWN),
    "dc1000": (ABSENT, UNKNOWN, UNKNOWN),
    "periapical": (ABSENT, ABSENT, UNKNOWN),
}
# Model-labelled from the pictures: the set's category 6 (extra teeth) shows mixed dentitions, but for these.
CHILDRENS_CATEGORY = "ufba-cate6-"
NOT_CLEARLY_CHILDREN = {"00027", "00101", "00105", "00122"}
# Model-labelled from the pictures: for some panoramics, an x and y in each pontic and in each tooth that has work.
WORK_LABELS = Path(__file__).with_name("work_labels.json")


@dataclass(frozen=True)
class CollectionPicture(Picture):
    """One radiograph of a set, with its entry in `labels.json`."""

    source: str
    name: str
    folder: Path
    labels: dict

    @property
    def path(self) -> Path:
        """The picture's file."""
        return self.folder / f"{self.name}.webp"

    @property
    @override
    def patient(self) -> str:
        return self.labels["group"]

    @property
    @override
    def kind(self) -> Kind:
        return "intraoral" if self.source == "periapical" else "panoramic"

    @property
    @override
    def lesions(self) -> list[Lesion]:
        named = [entry for entry in self.labels.get("boxes", []) if entry["label"] in CONDITION_OF]
        return [(CONDITIONS.index(CONDITION_OF[entry["label"]]), entry["box"]) for entry in named]

    @property
    @override
    def unboxed(self) -> tuple[int, ...]:
        return UNBOXED.get(self.source, (UNKNOWN,) * len(CONDITIONS))

    @property
    @override
    def is_child(self) -> bool | None:
        if not self.name.startswith(CHILDRENS_CATEGORY):
            return False
        return None if self.name.removeprefix(CHILDRENS_CATEGORY) in NOT_CLEARLY_CHILDREN else True

    @property
    @override
    def work(self) -> list[tuple[str, Box]] | None:
        if self.kind == "intraoral":
            boxes = self.labels.get("boxes", [])
            return [(WORK_OF[one["label"]], one["box"]) for one in boxes if one["label"] in WORK_OF]
        points = _work_labels().get(f"{self.source}/{self.name}")
        if points is None:
            return None
        return [(label, (x, y, x, y)) for label, places in points.items() for x, y in places]

    @override
    def grey(self) -> np.ndarray:
        return _read_grey(self.path)

    def mask(self, kind: str) -> np.ndarray:
        """Returns the mask of `teeth` or of `caries`."""
        return _read_grey(self.folder / f"{self.name}.{kind}.png")


@cache
def _work_labels() -> dict[str, dict[str, list[list[int]]]]:
    return json.loads(WORK_LABELS.read_bytes())


def _read_grey(path: Path) -> np.ndarray:
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if grey is None:
        raise InputError(f"{path} cannot be read")
    return grey


def pictures_of(root: Path, source: str, split: str) -> list[CollectionPicture]:
    """Returns one split of a set, whose groups are dealt out by a hash of their name."""
    labels = json.loads((root / source / "labels.json").read_bytes())
    splits = deal({entry["group"] for entry in labels.values()}, *HELD_OUT[source])
    pictures = [CollectionPicture(source, name, root / source, entry) for name, entry in labels.items()]
    return [picture for picture in pictures if splits[picture.patient] == split]


def copy_split(root: Path, split: str, folder: Path) -> None:
    """Lay one split out for `readroom evaluate`."""
    for source in HELD_OUT:
        pictures = pictures_of(root, source, split)
        (folder / source).mkdir(parents=True, exist_ok=True)
        labels = {picture.name: picture.labels for picture in pictures}
        # Work is scored on a whole folder or not at all.
        if all(picture.kind == "panoramic" and picture.work is not None for picture in pictures):
            for picture in pictures:
                work = [{"label": label, "box": box} for label, box in picture.work]
                labels[picture.name] = picture.labels | {"boxes": picture.labels.get("boxes", []) + work}
        (folder / source / "labels.json").write_text(json.dumps(labels))
        for picture in pictures:
            for path in picture.folder.glob(f"{picture.name}.*"):
                shutil.copyfile(path, folder / source / path.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=copy_split.__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("split", choices=("train", "tune", "test"))
    parser.add_argument("folder", type=Path)
    copy_split(**vars(parser.parse_args()))
