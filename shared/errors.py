"""The failures that callers handle, split by what they do next. Anything else is a bug."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike


class InputError(ValueError):
    """A file, option or setting cannot be used. The message says why, to the user who gave it."""


class DamagedDicomError(InputError):
    """Too little of a DICOM file is left to tell its study, so it may be a slice of any scan that came with it."""


class TooLargeError(InputError):
    """The input is past a stated limit."""


class DamagedImageError(InputError):
    """A picture or volume, which would have been a case by itself, is damaged."""


class DeclinedError(Exception):
    """A stage will not read this case. It ends as `not_analysed`, with this reason."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class OtherExamError(DeclinedError):
    """The images are not an exam that Readroom reads, so the PACS is told nothing."""


class MissingObjectError(LookupError):
    """The object store has nothing under this key."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.key = key


class UnavailableError(Exception):
    """A store or a destination is down. Trying again later costs no attempt."""


class MisconfiguredError(UnavailableError):
    """A server answers, but will not work with Readroom until a person changes a setting. The message says which."""


@contextmanager
def naming(path: PathLike[str]) -> Iterator[None]:
    """Turns a failure to read, write or use the user's file in this block into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
