"""Cases to learn from or to label, and reading them from pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shared.errors import InputError, naming
from shared.imaging.pictures import read_picture

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "dicomdir"}


@dataclass(frozen=True)
class Examples:
    """A table of cases, column by column."""

    names: list[str]
    """How each case is shown to the user."""
    columns: dict[str, NDArray[Any]]
    """One array per attribute: of floats, or of strings for categories."""
    labels: list[str]
    """Empty when the cases are yet to be labelled."""

    @property
    def categories(self) -> dict[str, list[str]]:
        """Returns the sorted values of each categorical attribute."""
        return {name: np.unique(column).tolist() for name, column in self.columns.items() if column.dtype.kind == "U"}


FeatureExtractor = Callable[[Image.Image], dict[str, float]]


def labelled_pictures(folder: Path, extract: FeatureExtractor) -> Examples:
    """Returns the pictures in `folder`, each labelled by its subfolder and named by its path within `folder`."""
    paths = _files(folder)
    if loose := [path.name for path in paths if path.parent == folder]:
        raise InputError(f"{folder / loose[0]} has no class: put each picture in a subfolder named after its class")
    relative = [path.relative_to(folder) for path in paths]
    names = [path.as_posix() for path in relative]
    labels = [path.parts[0] for path in relative]
    return Examples(names, _feature_columns(paths, extract), labels)


def unlabelled_pictures(sources: Sequence[Path], extract: FeatureExtractor) -> Examples:
    """Returns these pictures, and those in these folders, as cases to label."""
    paths = []
    for source in sources:
        paths += _files(source) if source.is_dir() else [source]
    return Examples([str(path) for path in paths], _feature_columns(paths, extract), [])


def _files(folder: Path) -> list[Path]:
    paths = [path for entry in folder.iterdir() if _is_visible(entry) for path in _below(entry)]
    if not paths:
        raise InputError(f"{folder} holds no pictures")
    return sorted(paths)


def _below(entry: Path) -> list[Path]:
    if not entry.is_dir():
        return [entry]
    found = (path.relative_to(entry) for path in entry.rglob("*") if not path.is_dir())
    return [entry / path for path in found if all(_is_visible(Path(part)) for part in path.parts)]


def _is_visible(path: Path) -> bool:
    return not path.name.startswith(".") and path.name.casefold() not in _SYSTEM_FILES


def _feature_columns(paths: Sequence[Path], extract: FeatureExtractor) -> dict[str, NDArray[Any]]:
    vectors = []
    for path in paths:
        with naming(path):
            picture = read_picture(path.read_bytes())
        pixels = np.rint(picture.grey).astype(np.uint8) if picture.colour is None else picture.colour
        features = extract(Image.fromarray(pixels).convert("RGB"))
        vectors.append(np.fromiter(features.values(), np.float64))
        if not np.isfinite(vectors[-1]).all():
            raise InputError(f"{path}: the encoder gave a value that is not a finite number")
    return dict(zip(features, np.transpose(vectors), strict=True))
