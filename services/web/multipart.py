"""A multipart body as files. It is spooled to one temporary file, so neither its size nor its number of parts costs
memory or file descriptors. Werkzeug's parser takes a descriptor per part, and refuses DICOMweb's unnamed ones."""

import io
import mmap
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from flask import abort, request
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.http import parse_options_header

from shared.errors import UnavailableError
from shared.imaging.limits import GB
from shared.intake.files import File
from shared.printable import printable

MAX_UPLOAD_BYTES = 4 * GB
MAX_UPLOAD_FILES = 20_000
MAX_HEADER_BYTES = 8192
DISPOSITION = re.compile(r"^content-disposition:(.*)$", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Part:
    field: str | None
    file: File


class _Window(io.RawIOBase):
    """A stretch of an open file, with a position of its own."""

    def __init__(self, descriptor: int, start: int, size: int) -> None:
        self._descriptor, self._start, self._size, self._at = descriptor, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer)[: max(0, self._size - self._at)]
        count = os.preadv(self._descriptor, [room], self._start + self._at)
        self._at += count
        return count


def _open_window(descriptor: int, start: int, size: int) -> IO[bytes]:
    return io.BufferedReader(_Window(descriptor, start, size))


@contextmanager
def request_parts() -> Iterator[list[Part]]:
    """The files can be read until the block ends."""
    request.max_content_length = MAX_UPLOAD_BYTES
    boundary = request.mimetype_params.get("boundary", "").encode("latin-1", "replace")
    if not boundary:
        abort(400, "The Content-Type names no boundary.")
    with tempfile.TemporaryFile(buffering=0) as spool:
        try:
            with open(spool.fileno(), "wb", closefd=False) as writer:  # closed in here, where a full disk is caught
                writer.write(b"\r\n")  # so that the first boundary looks like the others
                shutil.copyfileobj(request.stream, writer, 1024**2)
        except RequestEntityTooLarge:
            abort(413, f"The request is larger than {MAX_UPLOAD_BYTES // GB} GB.")
        except OSError as error:
            raise UnavailableError(f"The upload cannot be taken in: {error.strerror or 'it broke off'}") from error
        with mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ) as body:
            parts = list(_split(body, spool.fileno(), b"\r\n--" + boundary))
        yield parts


def _split(body: mmap.mmap, descriptor: int, delimiter: bytes) -> Iterator[Part]:
    at = body.find(delimiter, 0)
    for number in range(1, MAX_UPLOAD_FILES + 2):
        after = at + len(delimiter)
        if at >= 0 and body[after : after + 2] == b"--":
            return
        headers_end = body.find(b"\r\n\r\n", after, after + MAX_HEADER_BYTES) if at >= 0 else -1
        if headers_end < 0 or (at := body.find(delimiter, headers_end + 2)) < 0:
            abort(400, "The multipart body is malformed or cut short.")
        disposition = DISPOSITION.search(body[after:headers_end].decode(errors="replace"))
        _, names = parse_options_header(disposition[1].strip() if disposition else None)
        start = min(headers_end + 4, at)
        name = printable(names.get("filename") or f"part {number}")
        yield Part(names.get("name"), File(name, at - start, partial(_open_window, descriptor, start, at - start)))
    abort(413, f"The request has more than {MAX_UPLOAD_FILES:,} parts. Send them as a zip.")
