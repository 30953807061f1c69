"""JSON logs on standard error, free of patient data."""

import logging
import sys
import threading
from contextlib import suppress

import structlog

from shared.redaction import fault, silence_image_libraries

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def configure_logging() -> None:
    """Sends this process's logs, and its libraries', to standard error as JSON lines."""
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
    """Writes log lines and ignores a failure: the log may be on a full disk, which must not stop the work."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    info = warning = error = msg


class _LibraryHandler(logging.Handler):
    """Logs libraries' messages without the values and tracebacks that they would fill in."""

    def emit(self, record: logging.LogRecord) -> None:
        log.log(min(record.levelno, logging.ERROR), str(record.msg).strip(), library=record.name)
