"""JSON logs on standard error, free of patient data."""

import logging
import sys
import threading
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import structlog

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def configure_logging() -> None:
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer(),
        ],
        logger_factory=lambda *_: _Lines(sys.stderr),
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryHandler()])
    threading.excepthook = lambda hook: log.error("thread failed", **fault(hook.exc_value or hook.exc_type()))
    silence_image_libraries()


class _Lines(structlog.WriteLogger):
    """The log may be on the disk that is full, and must not stop the work that will outlast that."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    info = warning = error = msg


class _LibraryHandler(logging.Handler):
    """Libraries' messages, without the values and tracebacks that they would fill in."""

    def emit(self, record: logging.LogRecord) -> None:
        log.log(min(record.levelno, logging.ERROR), str(record.msg).strip(), library=record.name)


def silence_image_libraries() -> None:
    """They quote tag values, names among them, in their warnings and logs."""
    warnings.filterwarnings("ignore", module=r"pydicom|highdicom|nibabel|PIL")
    for name in ("pydicom", "pynetdicom", "highdicom", "nibabel.global", "PIL"):
        logger = logging.getLogger(name)  # its level would not hold: pydicom sets its own when it is imported
        logger.propagate, logger.handlers = False, [logging.NullHandler()]
        logger.setLevel(logging.CRITICAL + 1)


def fault(error: BaseException) -> dict[str, object]:
    """An exception's kind and places, without its message, which may quote patient data."""
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    return {"error": type(error).__name__, "at": [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]}
