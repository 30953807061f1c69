"""What an exported file holds, and whether it looks whole."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from services.ingestion.watching.listing import ListedFile
from shared.errors import DamagedImageError, InputError
from shared.imaging.pictures import read_picture
from shared.intake.files import File, Intake
from shared.logs import log
from shared.printable import printable
from shared.records.images import ImageHeader
from shared.records.report import Reason, Skipped
from shared.redaction import fault

_FAILED = Reason(code="damaged", message="Readroom failed to open it")
_LOST_IMAGE_CODES = ("damaged", "damaged_image", "too_large")
# A file so named was meant to be read, whatever it holds. Other files, such as a program's notes, are passed over.
_EXPORT_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".dcm", ".bmp", ".gif", ".jp2", ".heic", ".zip"}


@dataclass(frozen=True)
class Contents:
    """The images in a file, which is one image or a zip."""

    listed: ListedFile
    name: str  # relative to the watched folder
    digest: str | None  # None if the file is of no interest
    images: list[tuple[ImageHeader, File]]
    lost: list[Skipped]  # images that cannot be read
    may_be_unfinished: bool

    @property
    def is_slice(self) -> bool:
        """Returns whether this is one file of a scan."""
        return any(image.positions_mm and image.name == self.name for image, _ in self.images)


def examine(listed: ListedFile, root: Path) -> Contents:
    """Returns what a file holds. Its bytes are not kept."""
    path = Path(listed.path)
    file = File(printable(str(path.relative_to(root))), listed.size, lambda: path.open("rb"))
    intake = Intake()
    images = []
    is_damaged = False
    try:
        for image, member, data in intake.images([file]):
            if not image.own_result:
                images.append((image, member))
                is_damaged |= member is file and _is_damaged(image, data)
    except Exception as error:  # a bug that one file brings out must not hold up the others
        log.error("watched file cannot be examined", **fault(error))
        intake.skipped.append(Skipped(files=[file.name], reason=_FAILED))
    lost = [entry for entry in intake.skipped if entry.reason.code in _LOST_IMAGE_CODES]
    if not (images or lost) and path.suffix.lower() in _EXPORT_SUFFIXES:
        lost = [entry for entry in intake.skipped if entry.reason.code != "index_file"][:1]
    is_damaged |= any(entry.files == [file.name] and entry.reason.code != "too_large" for entry in lost)
    digest = _digest(listed) if images or lost else None
    return Contents(listed, file.name, digest, images, lost, may_be_unfinished=is_damaged)


def _is_damaged(image: ImageHeader, data: bytes) -> bool:
    """Returns whether the pixels break off. Some programs set a file's size first, so that proves nothing."""
    if image.damage or image.format == "nifti" or image.positions_mm:
        return bool(image.damage)
    try:
        read_picture(data)
    except InputError as error:  # the pipeline reports its other faults
        return isinstance(error, DamagedImageError)
    return False


def _digest(listed: ListedFile) -> str:
    """Returns the SHA-256 of a file's bytes. One that is empty or cannot be opened is known by its path instead."""
    try:
        if listed.size:
            with Path(listed.path).open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        pass
    return hashlib.sha256(listed.path.encode(errors="backslashreplace")).hexdigest()
