"""Gives each case of a run a folder of its own."""

import os
import re
from pathlib import Path

from readroom.result import Result
from shared.errors import InputError

LONGEST_FOLDER_NAME = 60  # characters, of up to 4 bytes each
_EXTENSION = re.compile(r"\.(nii\.gz|[A-Za-z]{3,4})$")


class CaseFolders:
    """The folders of one run's cases, inside `out`."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._case_by_short_name: dict[str, str] = {}
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{out} cannot be made: {error.strerror}") from None

    def write(self, result: Result) -> Path:
        """Writes a result into a new folder, and returns it. An earlier result is never overwritten."""
        name = self._folder_name(result)
        folder = self._out / name
        number = 1
        while folder.exists():
            number += 1
            folder = self._out / f"{name}-{number}"
        return result.save(folder)

    def _folder_name(self, result: Result) -> str:
        """Returns the input's name and the case's place in it, or its whole path if another case has those."""
        input_name = Path(os.path.abspath(result.input)).name  # noqa: PTH100 - a link keeps its name
        parts = [input_name, *result.inside.split("/")]
        short = _plain("/".join(_EXTENSION.sub("", part) for part in parts if part))
        is_free = self._case_by_short_name.setdefault(short, result.name) == result.name
        return short if is_free else _plain(result.name)


def _plain(name: str) -> str:
    """Returns a name that any file system takes. The end of a long one is kept, since that is where files differ."""
    return re.sub(r"[^\w.-]+", "_", name)[-LONGEST_FOLDER_NAME:].strip("._") or "case"
