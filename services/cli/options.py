"""The options and arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from shared.exams import TaughtExam

Config = Annotated[Path | None, typer.Option(help="A settings file, in TOML.", show_default="READROOM_CONFIG")]
DataDir = Annotated[
    Path | None, typer.Option(help="Where the database and images are kept.", show_default="readroom-data")
]
SendTo = Annotated[list[str] | None, typer.Option(metavar="AET@HOST:PORT", help="A PACS for the results; repeatable.")]
CaseId = Annotated[str, typer.Argument(metavar="CASE", help="The case's id.")]
By = Annotated[str, typer.Option(help="Your name, which is recorded.")]
Exam = Annotated[TaughtExam, typer.Option(help="The exam whose model is meant.")]
