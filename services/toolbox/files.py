"""Reading and writing the commands' files, with the file's name in every error message."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from shared.errors import InputError, naming

Loaded = TypeVar("Loaded")


def load(path: Path, decode: Callable[[bytes], Loaded]) -> Loaded:
    """Returns what `decode` makes of a file's bytes."""
    with naming(path):
        return decode(path.read_bytes())


def check_png_targets(targets: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Raises InputError unless each target is a .png that would overwrite no input and no other target."""
    taken = {path.resolve() for path in inputs if path}
    for target in filter(None, targets):
        if target.suffix.lower() != ".png":
            raise InputError(f"{target}: the picture is written as a PNG, so its name must end in .png")
        if target.resolve() in taken:
            raise InputError(f"{target}: it would overwrite an input or another output")
        taken.add(target.resolve())


def write(path: Path, data: bytes) -> None:
    """Writes a file, and makes its folder if need be."""
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
