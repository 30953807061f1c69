"""Files, folders and zips to identified images, with a reason for each file that is left out."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from shared.errors import DamagedDicomError, DamagedImageError, InputError, TooLargeError
from shared.imaging.limits import GB, MAX_FILE_BYTES
from shared.intake.formats import START_BYTES, check_start
from shared.intake.headers import IndexFileError, identify
from shared.printable import printable
from shared.records.images import ImageHeader
from shared.records.report import Reason, Skipped

MAX_UNPACKED_BYTES = 8 * GB
MAX_ZIP_MEMBERS = 50_000
MAX_ZIP_DEPTH = 3
RESULTS_JOURNAL = ".readroom-journal"  # `analyze` keeps it beside the folders of its results
# A backup's database and objects. A data folder has other names, so that `serve` never takes a backup for one.
BACKUP_DATABASE = "database.sqlite"
BACKUP_STORE = "store"
DESKTOP_FILES = {".ds_store", "thumbs.db", "desktop.ini"}
# A zip with one of these at its top is an Office, OpenDocument, EPUB or iWork document, or a Java program.
DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype", "Index/Document.iwa", "META-INF/MANIFEST.MF"}
REASON_CODES = {
    IndexFileError: "index_file",
    DamagedDicomError: "damaged",
    DamagedImageError: "damaged_image",
    TooLargeError: "too_large",
}
# zipfile unpacks the other methods without any limit, whatever size the zip states.
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


@dataclass(frozen=True)
class File:
    """An incoming file. Its bytes are read on demand, so that a large study is never held in memory whole."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]

    def read(self, most: int = MAX_FILE_BYTES) -> bytes:
        """Returns the file's bytes, or only the first `most` of them."""
        if self.size > MAX_FILE_BYTES:
            raise TooLargeError(f"it is larger than {MAX_FILE_BYTES // GB} GB")
        try:
            with self.open() as stream:
                return stream.read(min(self.size, most))
        except OSError as error:
            raise DamagedDicomError(f"it cannot be read: {error.strerror or 'the archive is damaged'}") from error
        except Exception as error:  # zipfile and its decompressors raise many kinds
            raise DamagedDicomError("it cannot be unpacked: the zip is damaged or needs a password") from error

    @property
    def is_zip(self) -> bool:
        """Returns whether the file starts as a zip does."""
        try:
            with self.open() as stream:
                return stream.read(4) in (b"PK\3\4", b"PK\5\6")
        except Exception:  # `read` will give the cause
            return False


def files_at(path: Path) -> list[File]:
    """Returns the file at `path`, or every file under it outside Readroom's own results, named relative to it."""
    if path.is_dir():
        entries = [entry for entry in sorted(path.rglob("*")) if entry.is_file() and entry.name != RESULTS_JOURNAL]
        drawn = {entry.parent for entry in entries if entry.name == "overview.png"} - {path}
        results = {folder for folder in drawn if folder.with_name(RESULTS_JOURNAL).exists()}
        found = {str(entry.relative_to(path)): entry for entry in entries if entry.parent not in results}
    else:
        found = {path.name: path}
    files = []
    for name, entry in found.items():
        size = entry.stat().st_size if entry.exists() else 0
        files.append(File(printable(name), size, partial(_open, entry)))
    return files


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


@dataclass
class Intake:
    """Walks one input, such as a folder or an upload, and keeps note of what it leaves out."""

    skipped: list[Skipped] = field(default_factory=list)
    _unpacked_bytes: int = 0
    _members: int = 0

    def images(self, files: Iterable[File], depth: int = 0) -> Iterator[tuple[ImageHeader, File, bytes]]:
        """Yields each image's header, file and bytes, those inside zips included. Other files go into `skipped`."""
        for file in files:
            base_name = PurePosixPath(file.name).name
            try:
                if base_name.startswith("._") or base_name.lower() in DESKTOP_FILES:
                    raise IndexFileError("a file that the desktop keeps for itself, not an image")
                if file.is_zip:
                    yield from self.images(self._members_of(file, depth), depth + 1)
                else:
                    if file.size > START_BYTES:
                        check_start(file.name, file.read(START_BYTES))
                    data = file.read()
                    yield identify(file.name, data), file, data
            except InputError as error:
                code = REASON_CODES.get(type(error), "unreadable")
                self.skipped.append(Skipped(files=[file.name], reason=Reason(code=code, message=str(error))))

    def _members_of(self, file: File, depth: int) -> list[File]:
        if depth >= MAX_ZIP_DEPTH:
            raise TooLargeError(f"zips are nested more than {MAX_ZIP_DEPTH} deep")
        try:
            archive = zipfile.ZipFile(_spooled(file) if depth else file.open())
        except Exception as error:
            raise DamagedDicomError("the zip is damaged or cut short") from error
        if DOCUMENT_PARTS.intersection(archive.namelist()):
            raise InputError("a document or a program, not an image or a zip of images")
        members = [member for member in archive.infolist() if not member.is_dir()]
        self._members += len(members)
        self._unpacked_bytes += sum(member.file_size for member in members)
        if self._members > MAX_ZIP_MEMBERS or self._unpacked_bytes > MAX_UNPACKED_BYTES:
            raise TooLargeError(f"it unpacks to more than {MAX_ZIP_MEMBERS:,} files or {MAX_UNPACKED_BYTES // GB} GB")
        if any(member.compress_type not in ZIP_METHODS for member in members):
            raise DamagedDicomError("the zip is packed by another method than Deflate, or needs a password")
        return [
            File(f"{file.name}/{printable(member.filename)}", member.file_size, partial(archive.open, member))
            for member in members
        ]


def _spooled(file: File) -> IO[bytes]:
    """Returns an unpacked copy of a zip that lies within another, since seeking inside a zip is slow."""
    copy = tempfile.SpooledTemporaryFile(max_size=1024**2)  # noqa: SIM115 - it lives as long as its members
    with file.open() as stream:
        shutil.copyfileobj(stream, copy)
    return copy


def explain(skipped: list[Skipped], most: int = 5) -> str:
    """Returns one line that names the first `most` skipped files, each with its cause."""
    causes = [f"{name}: {entry.reason.message}" for entry in skipped for name in entry.files]
    more = f"; and {len(causes) - most} more" if len(causes) > most else ""
    return "; ".join(causes[:most]) + more
