"""The failures that callers handle, split by what they do next. Anything else is a bug."""


class InputError(ValueError):
    """A file, option or setting cannot be used. The message says why, to the user who gave it."""


class DamagedDicomError(InputError):
    """Too little is left to tell its study, so it may be a slice of any scan that came with it."""


class TooLargeError(InputError):
    """The input is past a stated limit."""


class DamagedImageError(InputError):
    """A picture or volume that would have been a case by itself."""


class DeclinedError(Exception):
    """A stage will not read this case. It ends as `not_analysed`, with this reason."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class OtherExamError(DeclinedError):
    """The images are not an exam that Readroom reads, so the PACS is told nothing."""


class UnavailableError(Exception):
    """A store or a destination is down. Trying again later costs no attempt."""
