"""`readroom demo`: the whole path, from a PACS and back to it, with drawn images."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer


def demo(out: Annotated[Path, typer.Option(help="Where the results go.")] = Path("demo-output")) -> None:
    """Start Readroom and a stand-in PACS, push drawn images over DICOM, and keep what comes back."""
    from services.runtime.demo import run_demo

    run_demo(out, say=partial(print, flush=True))
