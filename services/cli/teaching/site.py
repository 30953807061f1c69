"""A running or stopped installation, as the teaching commands reach it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from shared.errors import InputError

if TYPE_CHECKING:
    from shared.cases.database import Database
    from shared.settings import Settings

By = Annotated[str, typer.Option(help="Your name, which is recorded.")]
Exam = Annotated[Literal["head_ct", "dental_xray"], typer.Option(help="Whose model.")]


@dataclass(frozen=True)
class Site:
    settings: "Settings"
    database: "Database"


def open_site(data_dir: Path | None) -> Site:
    from shared.cases.database import Database
    from shared.logs import silence_image_libraries
    from shared.settings import load_settings

    silence_image_libraries()
    settings = load_settings(data_dir=data_dir)
    if not settings.database_url and not (settings.data_dir / "readroom.db").exists():
        raise InputError(f"{settings.data_dir} holds no Readroom data: give the --data-dir that `serve` uses.")
    return Site(settings, Database(settings.database))
