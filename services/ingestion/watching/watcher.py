"""Takes in each file of the watched folders once it is complete, and once only."""

import hashlib
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from services.ingestion.watching.contents import Contents, examine
from services.ingestion.watching.listing import ListedFile, list_file, list_folders
from shared.cases import arrivals, watched_files
from shared.cases.database import Database
from shared.errors import InputError
from shared.intake.folders import with_folders
from shared.logs import log
from shared.objects import ObjectStore
from shared.records.images import ImageHeader

# Multiples of the quiet time. A file that looks cut short may be a copy that has stalled, and a scan's slices wait for
# the rest of their folder.
UNFINISHED_WAIT = 20
LONGEST_SLICE_WAIT = 100


class _FileChangedError(Exception):
    """A file was written to while it was being taken in."""


@dataclass
class _Waiting:
    """A file that has not been taken in."""

    version: str
    since: float  # on this machine's clock, since a share's may be wrong
    contents: Contents | None = None


class FolderWatcher:
    """Compares each listing of the folders with the last. A file is complete when it is unchanged and looks whole."""

    def __init__(
        self,
        folders: Sequence[Path],
        quiet_s: float,
        database: Database,
        store: ObjectStore,
        left_out: Collection[Path] = (),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        resolved = list(dict.fromkeys(folder.resolve() for folder in folders))
        self._roots = [folder for folder in resolved if not any(other in folder.parents for other in resolved)]
        self._left_out = {folder.resolve() for folder in left_out}
        self._quiet_s = quiet_s
        self._database = database
        self._store = store
        self._clock = clock
        self._taken: dict[str, str] | None = None  # versions by the path's digest; loaded when the database answers
        self._waiting: dict[str, _Waiting] = {}  # by path
        self._unlistable = 0

    def poll(self) -> None:
        """Lists the folders once, and takes in the files that have become complete."""
        if self._taken is None:
            self._taken = watched_files.versions(self._database)
        errors: list[OSError] = []
        present = set()
        for root in self._roots:
            for files in list_folders(root, self._left_out, errors):
                new = [file for file in files if self._taken.get(watched_files.id_of(file.path)) != file.version]
                present |= {file.path for file in new}
                self._take_in_folder(root, new)
        self._waiting = {path: waiting for path, waiting in self._waiting.items() if path in present}
        if len(errors) > self._unlistable:  # their names may be patients'
            log.warning("watched folders cannot be listed", folders=len(errors), cause=errors[0].strerror)
        self._unlistable = len(errors)

    def _take_in_folder(self, root: Path, files: list[ListedFile]) -> None:
        now = self._clock()
        for file in files:
            if file.path not in self._waiting or self._waiting[file.path].version != file.version:
                self._waiting[file.path] = _Waiting(file.version, now)
        is_busy = False
        of_scans = []
        for file in files:
            waiting = self._waiting[file.path]
            quiet_times = (now - waiting.since) / self._quiet_s
            if quiet_times < 1 or file.is_temporary:
                is_busy |= quiet_times < 1
                continue
            if quiet_times < UNFINISHED_WAIT and not (waiting.contents or _can_be_opened(file)):
                is_busy = True
                continue
            contents = waiting.contents = waiting.contents or examine(file, root)
            if contents.may_be_unfinished and quiet_times < UNFINISHED_WAIT:
                is_busy = True
            elif contents.is_slice or (contents.may_be_unfinished and any(entry.is_lost for entry in contents.lost)):
                of_scans.append(contents)  # a file too damaged to tell may be a slice, which its scan must know
            else:
                self._take_in([contents])
        waited_s = max((now - self._waiting[contents.listed.path].since for contents in of_scans), default=0)
        if of_scans and (not is_busy or waited_s >= LONGEST_SLICE_WAIT * self._quiet_s):
            self._take_in(of_scans)

    def _take_in(self, batch: list[Contents]) -> None:
        """Takes in the files, or starts their wait again if one has changed."""
        with suppress(_FileChangedError):
            self._record(batch)
        for contents in batch:
            del self._waiting[contents.listed.path]

    def _record(self, batch: list[Contents]) -> None:
        """Records files as one upload, and then as taken. After a crash in between, the repeat changes nothing."""
        if any(list_file(contents.listed.path) != contents.listed for contents in batch):
            raise _FileChangedError
        seen = watched_files.known_digests(self._database, [contents.digest for contents in batch if contents.digest])
        fresh = [contents for contents in batch if contents.digest and contents.digest not in seen]
        if fresh:
            images = with_folders(list(arrivals.store_originals(self._store, _originals(fresh))))
            lost = [entry for contents in fresh for entry in contents.lost if entry.is_lost]
            arrivals.record_upload(self._database, images, lost)
            log.info("watched files taken in", files=len(fresh), images=len(images))
        assert self._taken is not None
        rows = [(watched_files.id_of(one.listed.path), one.listed.version, one.digest) for one in batch]
        watched_files.note_taken(self._database, rows)
        self._taken |= {file_id: version for file_id, version, _ in rows}


def _can_be_opened(file: ListedFile) -> bool:
    """Returns False while the program that exports to a share holds the file locked. Letting go changes no date."""
    try:
        Path(file.path).open("rb").close()
    except OSError:
        return False
    return True


def _originals(batch: list[Contents]) -> Iterator[tuple[ImageHeader, bytes]]:
    """Yields each image with its bytes. A file with none gets a stand-in, so that it is listed as not analysed."""
    for contents in batch:
        for image, file in contents.images:
            try:
                data = file.read()
            except InputError as error:
                raise _FileChangedError from error
            if hashlib.sha256(data).hexdigest() != image.digest:
                raise _FileChangedError
            yield image, data
        if not contents.images:
            stand_in = str(contents.digest).encode()
            digest = hashlib.sha256(stand_in).hexdigest()
            cause = contents.lost[0].reason.message
            yield ImageHeader(name=contents.name, digest=digest, format="picture", damage=cause), stand_in
