"""A multipart body as files, for uploads and for STOW-RS.

All parts are spooled to one temporary file, so neither their size nor their number costs memory or file descriptors.
The parser is python-multipart's, because Werkzeug's refuses a part without Content-Disposition, as STOW-RS sends them.
"""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING

from flask import abort, request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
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
MAX_HEADERS = 32  # of one part
CHUNK_BYTES = 1024**2
MALFORMED = "The multipart body is malformed or cut short. Lines must end in CRLF, and each header must be one line."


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


class _Spooler:
    """Takes the parser's events, writes each part's content to the spool, and notes where it lies."""

    def __init__(self, spool: IO[bytes]) -> None:
        self.parts: list[Part] = []
        self.is_complete = False
        self._spool = spool
        self._part_start = 0
        self._header_name = self._header_value = self._disposition = b""

    def parser(self, boundary: bytes) -> MultipartParser:
        """Returns a parser whose events come here."""
        return MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header_name,
                "on_header_value": self._add_to_header_value,
                "on_header_end": self._end_header,
                "on_part_data": self._add_content,
                "on_part_end": self._end_part,
                "on_end": self._end_body,
            },
            max_header_count=MAX_HEADERS,
            max_header_size=MAX_HEADER_BYTES,
        )

    def _add_to_header_name(self, data: bytes, start: int, end: int) -> None:
        self._header_name += data[start:end]

    def _add_to_header_value(self, data: bytes, start: int, end: int) -> None:
        self._header_value += data[start:end]

    def _end_header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = self._header_value
        self._header_name = self._header_value = b""

    def _add_content(self, data: bytes, start: int, end: int) -> None:
        self._spool.write(memoryview(data)[start:end])

    def _end_part(self) -> None:
        if len(self.parts) == MAX_UPLOAD_FILES:
            abort(413, f"The request has more than {MAX_UPLOAD_FILES:,} parts. Send them as a zip.")
        _, names = parse_options_header(self._disposition.decode(errors="replace").strip())
        name = printable(names.get("filename") or f"part {len(self.parts) + 1}")
        size = self._spool.tell() - self._part_start
        opener = partial(_open_slice, self._spool.fileno(), self._part_start, size)
        self.parts.append(Part(names.get("name"), File(name, size, opener)))
        self._part_start += size
        self._disposition = b""

    def _end_body(self) -> None:
        self.is_complete = True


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
                spooler = _Spooler(writer)
                parser = spooler.parser(boundary)
                for chunk in _request_chunks():
                    parser.write(chunk)
        except FormParserError:
            abort(400, MALFORMED)
        except OSError as error:
            raise UnavailableError(f"The upload cannot be taken in: {error.strerror or 'it broke off'}") from error
        if not spooler.is_complete:
            abort(400, MALFORMED)
        yield spooler.parts


def _request_chunks() -> Iterator[bytes]:
    try:
        while chunk := request.stream.read(CHUNK_BYTES):
            yield chunk
    except RequestEntityTooLarge:
        abort(413, f"The request is larger than {MAX_UPLOAD_BYTES // GB} GB.")
