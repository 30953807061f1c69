"""Gives each case of a run a folder of its own, and finds the cases that an earlier run has done.

A hidden journal beside the folders gets a line before a case's files are written, and another after, so a run that is
cut short leaves no folder that passes for whole.
"""

import hashlib
import json
import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel

from readroom.result import Result, result_of
from services.pipeline.reading import Reading
from shared.errors import InputError, naming
from shared.exams import EXAMS
from shared.intake.files import RESULTS_JOURNAL
from shared.records.comparison import COMPARED_EXAM
from shared.records.report import Report
from shared.settings import Settings

LONGEST_FOLDER_NAME = 60  # characters, of up to 4 bytes each
_EXTENSION = re.compile(r"\.(nii\.gz|[A-Za-z]{3,4})$")


class _Entry(BaseModel):
    """A line of the journal. The last one on a folder holds."""

    folder: str
    key: str
    name: str  # the case's
    digests: dict[str, str] = {}  # of the case's files, once they are all written
    all_formats: bool = False
    is_final: bool = False  # a failure is not, and is tried again


@dataclass(frozen=True)
class Place:
    """Where a case's result belongs."""

    key: str  # a digest of the images, models and settings
    earlier: _Entry | None  # what an earlier run wrote under that key


class CaseFolders:
    """The folders of the cases inside `out`."""

    def __init__(self, out: Path, settings: Settings, all_formats: bool, prior_ids: list[str] | None) -> None:
        self._prior_ids = prior_ids
        self._out = out
        self._settings = settings
        self._all_formats = all_formats
        self._version = version("readroom")
        self._case_by_short_name: dict[str, str] = {}
        self._journal = out / RESULTS_JOURNAL
        self._unclaimed: dict[str, list[_Entry]] = defaultdict(list)  # by key
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{out} cannot be made: {error.strerror}") from None
        for entry in self._read_journal():
            self._unclaimed[entry.key].append(entry)

    def claim(self, reading: Reading) -> Place:
        """Returns a case's place. Of several identical inputs, each gets a folder of its own."""
        key = self._key(reading)
        entries = [entry for entry in self._unclaimed[key] if self._is_ours(entry)]
        if not entries:
            return Place(key, None)
        earlier = next((entry for entry in entries if entry.name == reading.case.selection.name), entries[0])
        self._unclaimed[key].remove(earlier)
        return Place(key, earlier)

    def load(self, reading: Reading, place: Place) -> Result | None:
        """Returns the result that an earlier run left, or None unless it is whole and need not be tried again."""
        earlier = place.earlier
        if not (earlier and earlier.is_final) or (self._all_formats and not earlier.all_formats):
            return None
        folder = self._out / earlier.folder
        try:
            files = {name: (folder / name).read_bytes() for name in earlier.digests}
        except OSError:
            return None
        result = result_of(reading, Report.model_validate_json(files["report.json"]), files)
        name = earlier.name if reading.case.selection.alternatives else result.name  # another series may have been read
        return replace(result, name=name, folder=folder, is_reused=True)

    def write(self, result: Result, place: Place) -> Result:
        """Writes a result, and returns it with its folder. The result of other images or models is never replaced."""
        name = self._folder_name(result)
        if result.is_reused:
            return result
        folder = self._out / place.earlier.folder if place.earlier else self._new_folder(name)
        entry = _Entry(folder=folder.name, key=place.key, name=result.name)
        self._record(entry)
        with naming(folder):
            for file_name, data in result.files.items():
                (folder / file_name).write_bytes(data)
        entry.digests = {file_name: _digest(data) for file_name, data in result.files.items()}
        entry.all_formats = self._all_formats
        comparison = result.report.comparison
        is_uncompared = comparison is not None and comparison.reason is not None
        entry.is_final = not (result.is_unreadable or result.format_errors or is_uncompared)
        self._record(entry)
        return replace(result, folder=folder)

    def _read_journal(self) -> list[_Entry]:
        with naming(self._journal):
            lines = self._journal.read_bytes().splitlines() if self._journal.exists() else []
        entries = {}
        for line in lines:
            with suppress(ValueError):  # it was cut short
                entry = _Entry.model_validate_json(line)
                entries[entry.folder] = entry
        return list(entries.values())

    def _record(self, entry: _Entry) -> None:
        with naming(self._journal), self._journal.open("ab") as journal:
            journal.write(b"\n" + entry.model_dump_json().encode())  # the line before may have been cut short

    def _is_ours(self, entry: _Entry) -> bool:
        """Returns whether an earlier run's folder is still there, and nobody has edited or replaced a file in it."""
        folder = self._out / entry.folder
        with naming(folder):
            present = [name for name in entry.digests if (folder / name).exists()]
            is_unchanged = all(_digest((folder / name).read_bytes()) == entry.digests[name] for name in present)
            return is_unchanged and folder.is_dir()

    def _key(self, reading: Reading) -> str:
        """Returns a digest of what decides a case's result. It is the same wherever the input is moved."""
        selection = reading.case.selection
        images = [*selection.images, *selection.alternatives]
        models = self._settings.models.versions(EXAMS[selection.exam].network_prefix) if selection.exam else {}
        parts = [
            _input_name(reading.path),
            sorted((image.name, image.digest) for image in images) or reading.inside,
            [entry.model_dump() for entry in selection.lost_slices],
            selection.reason.code if selection.reason else None,
            selection.warnings,
            self._settings.series.model_dump(exclude_defaults=True),
            self._settings.tooth_numbering if selection.exam == "dental_xray" else None,
            self._prior_ids if selection.exam == COMPARED_EXAM else None,
            models,
            self._version,
        ]
        return _digest(json.dumps(parts).encode())

    def _new_folder(self, name: str) -> Path:
        """Makes a folder of this name, or with a number if that is taken. An empty one is not taken."""
        folder = self._out / name
        number = 1
        with naming(folder):
            while folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
                number += 1
                folder = self._out / f"{name}-{number}"
            folder.mkdir(exist_ok=True)
        return folder

    def _folder_name(self, result: Result) -> str:
        """Returns the input's name and the case's place in it, or its whole path if another case has those."""
        parts = [_input_name(result.input), *result.inside.split("/")]
        short = _plain("/".join(_EXTENSION.sub("", part) for part in parts if part))
        is_free = self._case_by_short_name.setdefault(short, result.name) == result.name
        return short if is_free else _plain(result.name)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _input_name(path: str) -> str:
    return Path(os.path.abspath(path)).name  # noqa: PTH100 - a link keeps its name


def _plain(name: str) -> str:
    """Returns a name that any file system takes. The end of a long one is kept, since that is where files differ."""
    return re.sub(r"[^\w.-]+", "_", name)[-LONGEST_FOLDER_NAME:].strip("._") or "case"
