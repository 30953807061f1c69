"""The command itself: progress, the cases' folders, and the summary."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from services.cli.options import Config
from shared.errors import InputError
from shared.exams import EXAMS
from shared.printable import printable

if TYPE_CHECKING:
    from rich.console import Console

    from services.pipeline.reading import Reading
    from shared.records.report import Report

UNREADABLE = {"unreadable", "failed", "no_geometry", "no_hu", "no_skull", "too_large", "identity_conflict"}
EXTENSION = re.compile(r"\.(nii\.gz|[A-Za-z]{3,4})$")
LONGEST_FOLDER_NAME = 60  # characters, of up to 4 bytes each
STYLES = {
    "suspected": "bold red",
    "nothing_detected": "bold",
    "inconclusive": "bold yellow",
    "not_analysed": "bold magenta",
}


def analyze(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="DICOM files, folders or zips, NIfTI, pictures.")
    ],
    out: Annotated[Path, typer.Option(help="Each case gets a folder in here.")],
    config: Config = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON per case, and nothing else.")] = False,
    all_formats: Annotated[
        bool, typer.Option("--all-formats", help="Also write DICOM SEG and SR, PDF and FHIR.")
    ] = False,
) -> None:
    """Read images from disk, and write a report, a picture and a mask for each case."""
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    from services.pipeline.reading import read, readings_of
    from shared.logs import silence_image_libraries
    from shared.records.report import NOTICE
    from shared.settings import load_settings

    if all_formats:
        from services.pipeline.formats import further_files

    silence_image_libraries()
    settings = load_settings(config=config)
    models, progress, reports = settings.models, Console(stderr=True), []
    unwritten: list[str] = []
    named: dict[str, str] = {}
    _make_folder(out)
    spinner = Spinner("dots", "Looking at the files")
    with Live(spinner, console=progress, transient=True, redirect_stdout=False):
        for reading in readings_of(paths, settings.series):
            name = str(reading.case.selection.name)
            if not progress.is_terminal:
                progress.print(Text(f"Reading {name}"), soft_wrap=True)
            if exam := reading.case.selection.exam:
                models.open_ahead(EXAMS[exam].network_prefix)
            result = read(reading, models, lambda stage, name=name: spinner.update(text=Text(f"{name}: {stage}")))  # type: ignore[misc]
            reading = reading.continued_as(result.case)
            name = str(reading.case.selection.name)
            further, complaints = further_files(reading, result) if all_formats else ({}, [])
            unwritten += [f"{name}: {complaint}" for complaint in complaints]
            folder = _write_case(out / _folder_name(reading, named), result.files | further)
            reports.append((name, folder, result.report.replace(skipped=[*result.report.skipped, *reading.unnamed])))
            if as_json:
                line = {"input": reading.path, "output": str(folder), "report": result.report.model_dump(mode="json")}
                print(json.dumps(line), flush=True)

    summary = progress if as_json else Console()
    for entry in reports:
        _summarise(summary, *entry)
    summary.print(Text(f"\n{NOTICE}", "dim"), soft_wrap=True)
    for complaint in unwritten:
        progress.print(Text(complaint, "bold red"), soft_wrap=True)
    if unwritten or any(_is_unreadable(report) for _, _, report in reports):
        raise typer.Exit(1)


def _is_unreadable(report: "Report") -> bool:
    """An MR image in NIfTI has no HU either, but is declined by design."""
    code = report.reason and report.reason.code
    return code in UNREADABLE and not (code == "no_hu" and report.exam is None)


def _make_folder(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} cannot be made: {error.strerror}") from None


def _folder_name(reading: "Reading", named: dict[str, str]) -> str:
    """Returns the input's name and the case's place in it, or its whole path if another case of this run has those.

    `named` holds the source of each name that has been given.
    """
    source = str(reading.case.selection.name)
    parts = [Path(os.path.abspath(reading.path)).name, *reading.inside.split("/")]  # noqa: PTH100 - a link keeps its name
    short = _plain("/".join(EXTENSION.sub("", part) for part in parts if part))
    return short if named.setdefault(short, source) == source else _plain(source)


def _plain(name: str) -> str:
    """The end of a long name is kept, since that is where files differ."""
    return re.sub(r"[^\w.-]+", "_", name)[-LONGEST_FOLDER_NAME:].strip("._") or "case"


def _write_case(wanted: Path, files: dict[str, bytes]) -> Path:
    """Writes into a new folder, and returns it. An earlier result is never overwritten."""
    folder, number = wanted, 1
    while folder.exists():
        number += 1
        folder = wanted.with_name(f"{wanted.name}-{number}")
    try:
        folder.mkdir()
        for name, data in files.items():
            (folder / name).write_bytes(data)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}") from None
    return folder


def _summarise(console: "Console", name: str, folder: Path, report: "Report") -> None:
    from rich.padding import Padding
    from rich.text import Text

    from shared.intake.files import explain
    from shared.intake.neighbours import UNNAMED

    outcome = report.outcome.replace("_", " ").upper()
    console.print(Text.assemble("\n", (outcome, STYLES[report.outcome]), f"  {name}"), soft_wrap=True)
    console.print(Text(f"  {printable(report.summary)}"), soft_wrap=True)
    for finding in report.findings:
        console.print(Padding(Text(finding.explanation), (0, 0, 0, 4), expand=False))
    for note in filter(None, [report.not_assessed_in_words, *report.measurement_notes]):
        console.print(Text(f"  {note}"), soft_wrap=True)
    notes = [f"Warning: {warning}" for warning in report.warnings]
    for entry in report.skipped:
        files = explain([entry]) if len(entry.files) == 1 else f"{len(entry.files)} files: {entry.reason.message}"
        if files not in report.summary and entry.files != [UNNAMED]:
            notes.append(f"Skipped {files}")
    for note in [*notes, f"Files in {folder}"]:
        console.print(Text(f"  {printable(note)}", "dim"), soft_wrap=True)
