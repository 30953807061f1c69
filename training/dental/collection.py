"""The labelled dental sets, and which patients train, tune and test."""

import argparse
import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from services.evaluation.dental_labels import CONDITION_OF
from shared.records.dental import CONDITIONS

# Shares of (test, tune); the rest trains.
HELD_OUT = {
    "ufba": (0.15, 0.1),
    "abdi": (0.2, 0.1),
    "opg": (0.2, 0.15),
    "dentex": (0.28, 0.15),
    "dc1000": (0.2, 0.15),
    "periapical": (0.2, 0.15),
}
# Model-labelled from the pictures: the set's category 6 (extra teeth) shows mixed dentitions, but for these.
CHILDRENS_CATEGORY = "ufba-cate6-"
NOT_CLEARLY_CHILDREN = {"00027", "00101", "00105", "00122"}


@dataclass(frozen=True)
class Picture:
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
    def boxes(self) -> list[dict]:
        """Every labelled box."""
        return self.labels.get("boxes", [])

    @property
    def lesions(self) -> list[tuple[int, list[int]]]:
        """The boxes of the scored conditions, each with its condition's index."""
        named = [entry for entry in self.boxes if entry["label"] in CONDITION_OF]
        return [(CONDITIONS.index(CONDITION_OF[entry["label"]]), entry["box"]) for entry in named]

    @property
    def is_child(self) -> bool | None:
        """Whether the dentition is mixed, or None if that is unclear."""
        if not self.name.startswith(CHILDRENS_CATEGORY):
            return False
        return None if self.name.removeprefix(CHILDRENS_CATEGORY) in NOT_CLEARLY_CHILDREN else True

    def grey(self) -> np.ndarray:
        """Returns the picture in 8-bit grey."""
        return cv2.imread(str(self.path), cv2.IMREAD_GRAYSCALE)

    def mask(self, kind: str) -> np.ndarray:
        """Returns the mask of `teeth` or of `caries`."""
        return cv2.imread(str(self.folder / f"{self.name}.{kind}.png"), cv2.IMREAD_GRAYSCALE)


def pictures_of(root: Path, source: str, split: str) -> list[Picture]:
    """Returns one split of a set, whose groups are dealt out by a hash of their name."""
    labels = json.loads((root / source / "labels.json").read_bytes())
    groups = sorted({entry["group"] for entry in labels.values()}, key=lambda g: hashlib.sha256(g.encode()).digest())
    test, tune = (round(share * len(groups)) for share in HELD_OUT[source])
    chosen = {"test": groups[:test], "tune": groups[test : test + tune], "train": groups[test + tune :]}[split]
    return [Picture(source, name, root / source, entry) for name, entry in labels.items() if entry["group"] in chosen]


def copy_split(root: Path, split: str, folder: Path) -> None:
    """Lay one split out for `readroom evaluate`."""
    for source in HELD_OUT:
        pictures = pictures_of(root, source, split)
        (folder / source).mkdir(parents=True, exist_ok=True)
        (folder / source / "labels.json").write_text(json.dumps({picture.name: picture.labels for picture in pictures}))
        for picture in pictures:
            for path in picture.folder.glob(f"{picture.name}.*"):
                shutil.copyfile(path, folder / source / path.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=copy_split.__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("split", choices=("train", "tune", "test"))
    parser.add_argument("folder", type=Path)
    copy_split(**vars(parser.parse_args()))
