"""The layout of a backup's folder, and the manifest that proves it whole."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field, ValidationError
from rich.console import Console
from rich.progress import track

from shared.errors import InputError, naming
from shared.intake.files import BACKUP_DATABASE, BACKUP_STORE
from shared.records.base import Record

MANIFEST = "backup.json"
DATABASE = BACKUP_DATABASE
STORE = BACKUP_STORE
SECRET_FILES = ("api-token", "https-cert.pem", "https-key.pem")  # those that Readroom makes in its data folder
FILES_AT_ONCE = 4
FILES_A_BATCH = 256
FILES_NAMED = 3

Result = TypeVar("Result")
RelativePath = Annotated[str, Field(pattern=r"^[^./][^/]*(/[^./][^/]*)*$")]


class Manifest(Record):
    """What a backup holds. It is written last, so a folder without it is an incomplete backup."""

    format: Literal[1] = 1
    made_at: datetime  # the moment whose state it holds
    readroom_version: str
    schema_revision: str
    cases: int
    files: dict[RelativePath, str]  # the SHA-256 of each
    missing: list[str]  # objects that the database names, and that the store had lost already

    @property
    def object_keys(self) -> list[str]:
        """Returns the keys of the store's objects that the backup holds."""
        return [path.removeprefix(f"{STORE}/") for path in self.files if path.startswith(f"{STORE}/")]

    @property
    def summary(self) -> str:
        """Returns a phrase on what the backup holds, and a warning if the store had lost objects."""
        text = f"{self.cases:,} cases in {len(self.files):,} files, as of {self.made_at:%Y-%m-%d %H:%M:%S} UTC."
        if self.missing:
            text += f"\nThe store had lost {len(self.missing):,} objects, which {MANIFEST} lists under `missing`."
        return text


def verified_manifest(folder: Path) -> Manifest:
    """Returns a backup's manifest once every file matches it, or raises an `InputError` that names the fault."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except FileNotFoundError:
        raise InputError(f"{folder} has no {MANIFEST}: the backup is incomplete, or it is not a backup.") from None
    except OSError as error:
        raise InputError(f"{folder / MANIFEST}: {error.strerror}") from None
    except ValidationError:
        raise InputError(f"{folder / MANIFEST} is damaged, or is of a newer Readroom.") from None

    def fault_of(path: str) -> str | None:
        with naming(folder / path):
            if not (folder / path).is_file():
                return f"{path} is missing"
            return None if digest_of_file(folder / path) == manifest.files.get(path) else f"{path} has changed"

    faults = [fault for _, fault in in_parallel(fault_of, sorted({DATABASE, *manifest.files}), "Checking") if fault]
    if faults:
        others = f", and {len(faults) - FILES_NAMED:,} more" if len(faults) > FILES_NAMED else ""
        raise InputError(f"The backup {folder} is incomplete or damaged: {', '.join(faults[:FILES_NAMED])}{others}.")
    return manifest


def digest_of_file(path: Path) -> str:
    """Returns a file's SHA-256 in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def in_parallel(work: Callable[[str], Result], names: list[str], doing: str) -> Iterable[tuple[str, Result]]:
    """Yields each name with the result of its work, which is mostly waiting. A terminal shows the progress."""

    def results() -> Iterator[tuple[str, Result]]:
        remaining = iter(names)
        with ThreadPoolExecutor(FILES_AT_ONCE) as pool:
            while batch := list(islice(remaining, FILES_A_BATCH)):  # a store may hold millions
                yield from zip(batch, pool.map(work, batch), strict=True)

    console = Console(stderr=True)
    return track(results(), doing, total=len(names), console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def private_files() -> Iterator[None]:
    """Makes every file and folder that is created in this block readable by this account alone."""
    before = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(before)
