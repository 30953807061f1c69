"""Lists the files of a watched folder. It is polled, since network shares send no events."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from shared.intake.files import BACKUP_DATABASE, BACKUP_STORE, RESULTS_JOURNAL

# Programs write under such a name, and rename the file when it is whole.
TEMPORARY_PREFIXES = (".", "~")
TEMPORARY_SUFFIXES = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", "~")
# What Windows and storage appliances keep on a share: deleted files, thumbnails and snapshots.
SYSTEM_FOLDERS = {"$recycle.bin", "system volume information", "#recycle", "#snapshot", "@eadir", "@recycle"}


@dataclass(frozen=True)
class ListedFile:
    """A file as one listing saw it."""

    path: str
    size: int
    version: str  # changes whenever the file is written, replaced or made readable

    @property
    def is_temporary(self) -> bool:
        """Returns whether the name says that the file is still being written."""
        return _is_temporary(self.path.rpartition(os.sep)[2])


def list_file(path: str) -> ListedFile | None:
    """Returns a file's present state, or None if it is gone or is no regular file."""
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116 - a Path for each of 100,000 files would triple a listing's time
        if stat.S_ISREG(status.st_mode):
            return ListedFile(path, status.st_size, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
    return None


def list_folders(root: Path, left_out: Collection[Path], errors: list[OSError]) -> Iterator[list[ListedFile]]:
    """Yields the files of `root`, and then of each folder below it. Folders that cannot be listed go to `errors`."""
    for folder, subfolders, names in os.walk(root, onerror=errors.append):
        if RESULTS_JOURNAL in names:  # the pictures that `analyze` drew are no X-rays
            subfolders[:] = [name for name in subfolders if not Path(folder, name, "overview.png").exists()]
        if BACKUP_DATABASE in names and BACKUP_STORE in subfolders:  # its studies would come again, as live ones
            subfolders.remove(BACKUP_STORE)
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not (_is_temporary(name) or name.lower() in SYSTEM_FOLDERS or Path(folder, name) in left_out)
        ]
        listed = (list_file(f"{folder}{os.sep}{name}") for name in sorted(names))
        yield [file for file in listed if file]


def _is_temporary(name: str) -> bool:
    return name.startswith(TEMPORARY_PREFIXES) or name.lower().endswith(TEMPORARY_SUFFIXES)
