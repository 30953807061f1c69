"""Keeps patient data out of what libraries and exceptions say."""

import logging
import traceback
import warnings
from pathlib import Path

LOGGED_FRAMES = 6


def silence_image_libraries() -> None:
    """Drops the image libraries' warnings and logs, which quote tag values such as patients' names."""
    warnings.filterwarnings("ignore", module=r"pydicom|highdicom|nibabel|PIL")
    for name in ("pydicom", "pynetdicom", "highdicom", "nibabel.global", "PIL"):
        logger = logging.getLogger(name)  # its level would not hold: pydicom sets its own when it is imported
        logger.propagate = False
        logger.handlers = [logging.NullHandler()]
        logger.setLevel(logging.CRITICAL + 1)


def fault(error: BaseException) -> dict[str, object]:
    """Returns log fields for an exception's type and last frames, without its message, which may quote patient data."""
    frames = traceback.extract_tb(error.__traceback__)[-LOGGED_FRAMES:]
    return {"error": type(error).__name__, "at": [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]}
