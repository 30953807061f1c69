"""Objects as files."""

import math
import os
import uuid
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from typing_extensions import override

from shared.errors import MissingObjectError, UnavailableError
from shared.objects import ObjectStore


class FolderStore(ObjectStore):
    """Keeps each object as a file under a root folder, readable by this account alone."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @override
    def put(self, key: str, data: bytes) -> None:
        path = self._root / key
        partial = path.with_name(f".{uuid.uuid4().hex}")
        try:
            _make_durable_folder(path.parent)
            try:
                with partial.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            except OSError:
                partial.unlink(missing_ok=True)
                raise
            _sync(path.parent)
        except OSError as error:
            raise UnavailableError(f"The store's folder cannot be written: {error.strerror}") from error

    @override
    def get(self, key: str) -> bytes:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            raise MissingObjectError(key) from None
        except OSError as error:
            raise UnavailableError(f"The store's folder cannot be read: {error.strerror}") from error

    @override
    def folders_under(self, prefix: str) -> list[str]:
        return [folder.name for folder in (self._root / prefix).glob("*/")]

    @override
    def sizes(self) -> Iterator[tuple[str, int]]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):  # it was deleted meanwhile, or nothing has been stored yet
                raise UnavailableError(f"The store's folder cannot be read: {error.strerror}") from error

        for folder, _, names in os.walk(self._root, onerror=refuse, followlinks=True):
            for path in (Path(folder, name) for name in names if not name.startswith(".")):  # those are half written
                with suppress(FileNotFoundError):
                    yield path.relative_to(self._root).as_posix(), path.stat().st_size

    @override
    def delete_under(self, prefix: str, before: float = math.inf, only: Collection[str] | None = None) -> None:
        try:
            for folder, _, names in os.walk(self._root / prefix, topdown=False):
                for path in (Path(folder, name) for name in names if only is None or name in only):
                    with suppress(FileNotFoundError):
                        if path.stat().st_mtime < before:
                            path.unlink()
                with suppress(OSError):  # something is left in it
                    Path(folder).rmdir()
        except OSError as error:
            raise UnavailableError(f"The store's folder cannot be written: {error.strerror}") from error


def _make_durable_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_durable_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    """Flushes a folder to disk. Until then, a crash could lose a file that was made or renamed in it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
