"""A multipart body as files, for uploads and for STOW-RS.

The body is spooled to one temporary file, so neither its size nor its number of parts costs memory or file descriptors.
Werkzeug's decoder refuses parts without Content-Disposition, as STOW-RS sends them, and python-multipart refuses
folded headers.
"""

import io
import itertools
import mmap
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING

from flask import abort, request
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.http import parse_options_header

from shared.errors import UnavailableError
from shared.imaging.limits import GB
from shared.intake.files import File
from shared.printable import printable

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_UPLOAD_BYTES = 4 * GB
MAX_UPLOAD_FILES = 20_000
MAX_HEADER_BYTES = 8192
CHUNK_BYTES = 1024**2
DISPOSITION = re.compile(r"^content-disposition:(.*)$", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Part:
    """One part of a multipart body: the name of its form field, if it has one, and its content."""

    field: str | None
    file: File


class _FileSlice(io.RawIOBase):
    """A stretch of an open file, with a position of its own."""

    def __init__(self, descriptor: int, start: int, size: int) -> None:
        self._descriptor = descriptor
        self._start = start
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        room = memoryview(buffer)[: max(0, self._size - self._position)]
        count = os.preadv(self._descriptor, [room], self._start + self._position)
        self._position += count
        return count


def _open_slice(descriptor: int, start: int, size: int) -> IO[bytes]:
    return io.BufferedReader(_FileSlice(descriptor, start, size))


@contextmanager
def request_parts() -> Iterator[list[Part]]:
    """Yields the parts of the current request, whose files can be read until the block ends."""
    request.max_content_length = MAX_UPLOAD_BYTES
    boundary = request.mimetype_params.get("boundary", "").encode("latin-1", "replace")
    if not boundary:
        abort(400, "The Content-Type names no boundary.")
    with tempfile.TemporaryFile(buffering=0) as spool:
        try:
            with open(spool.fileno(), "wb", closefd=False) as writer:  # closed in here, where a full disk is caught
                writer.write(b"\r\n")  # so that the first boundary looks like the others
                shutil.copyfileobj(request.stream, writer, CHUNK_BYTES)
        except RequestEntityTooLarge:
            abort(413, f"The request is larger than {MAX_UPLOAD_BYTES // GB} GB.")
        except OSError as error:
            raise UnavailableError(f"The upload cannot be taken in: {error.strerror or 'it broke off'}") from error
        with mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ) as body:
            parts = list(_split(body, spool.fileno(), b"\r\n--" + boundary))
        yield parts


def _split(body: mmap.mmap, descriptor: int, delimiter: bytes) -> Iterator[Part]:
    """Yields the parts between the delimiters of a spooled body."""

    def find(wanted: bytes, start: int, end: int = len(body)) -> int:
        position = body.find(wanted, start, end)
        if position < 0:
            abort(400, "The multipart body is malformed or cut short.")
        return position

    part_end = find(delimiter, 0)
    for number in itertools.count(1):
        headers_start = part_end + len(delimiter)
        if body[headers_start : headers_start + 2] == b"--":
            return
        if number > MAX_UPLOAD_FILES:
            abort(413, f"The request has more than {MAX_UPLOAD_FILES:,} parts. Send them as a zip.")
        headers_end = find(b"\r\n\r\n", headers_start, headers_start + MAX_HEADER_BYTES)
        part_end = find(delimiter, headers_end + 2)  # an empty part's delimiter may begin in the blank line
        content_start = min(headers_end + 4, part_end)
        size = part_end - content_start
        disposition = DISPOSITION.search(body[headers_start:headers_end].decode(errors="replace"))
        _, names = parse_options_header(disposition[1].strip() if disposition else None)
        name = printable(names.get("filename") or f"part {number}")
        yield Part(names.get("name"), File(name, size, partial(_open_slice, descriptor, content_start, size)))
