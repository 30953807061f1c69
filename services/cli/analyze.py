"""`readroom analyze`: read images from disk, show the progress, and sum up each case."""

import json
from pathlib import Path
from typing import Annotated

import typer

import readroom
from services.cli.options import Config


def analyze(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="DICOM files, folders or zips, NIfTI, pictures.")
    ],
    out: Annotated[Path, typer.Option(help="Each case gets a folder in here. A rerun skips those that are done.")],
    table: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Also write a row per case.")] = None,
    prior: Annotated[
        Path | None, typer.Option(help="The patient's earlier head CT, to compare with.", exists=True)
    ] = None,
    config: Config = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON per case, and nothing else.")] = False,
    all_formats: Annotated[
        bool, typer.Option("--all-formats", help="Also write DICOM SEG and SR, PDF and FHIR.")
    ] = False,
) -> None:
    """Read images from disk, and write a report, a picture and a mask for each case."""
    from readroom.console import CaseSummaries, ReadingProgress
    from shared.redaction import silence_image_libraries

    silence_image_libraries()
    summaries = CaseSummaries()
    with ReadingProgress() as progress:
        for result in readroom.analyze_each(
            paths, out=out, table=table, prior=prior, config=config, all_formats=all_formats, on_progress=progress.show
        ):
            summaries.add(result)
            if as_json:
                report = result.report.model_dump(mode="json")
                print(json.dumps({"input": result.input, "output": str(result.folder), "report": report}), flush=True)
    summaries.print(to_stderr=as_json)
    if summaries.has_faults:
        raise typer.Exit(1)
