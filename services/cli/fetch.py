"""`readroom fetch`."""

import json
from collections import Counter
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from services.cli.options import Config, DataDir
from services.runtime.site import open_site
from shared.errors import InputError

backfill_option = partial(typer.Option, rich_help_panel="Back-fill: many studies, which page nobody")
day_option = partial(backfill_option, formats=["%Y-%m-%d", "%Y%m%d"], metavar="YYYY-MM-DD")


def fetch(
    accession_number: Annotated[str | None, typer.Argument(help="The study's accession number.")] = None,
    study_uid: Annotated[str | None, typer.Option(help="Its Study Instance UID, instead.")] = None,
    wait: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for the result.")] = 120,
    since: Annotated[datetime | None, day_option(help="The first day.")] = None,
    until: Annotated[datetime | None, day_option(help="The last day.")] = None,
    modality: Annotated[list[str] | None, backfill_option(help="Repeatable.", show_default="CT, PX, IO")] = None,
    description: Annotated[str | None, backfill_option(help="A part of the Study Description.")] = None,
    list_file: Annotated[Path | None, backfill_option("--list", help="A file of accession numbers or UIDs.")] = None,
    rate: Annotated[float, backfill_option(help="Studies a minute, at most.")] = 30,
    deliver: Annotated[bool, backfill_option(help="Send the results to the PACS.")] = True,
    dry_run: Annotated[bool, backfill_option("--dry-run", help="List the studies, and fetch none.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON per case or study.")] = False,
) -> None:
    """Fetch a study, or many, from the PACS for the running system to read. Give it that system's settings."""
    from services.runtime.admin.backfilling import Result, Wanted, backfill, describe_totals
    from services.runtime.admin.fetching import describe_case, fetch_and_wait, study_query

    wanted = Wanted(
        since.date() if since else None, until.date() if until else None, modality or [], description, list_file
    )
    is_backfill = wanted != Wanted()
    if is_backfill and (accession_number or study_uid):
        raise InputError("Name either one study, or the studies of a back-fill.")
    if not is_backfill:
        if dry_run or not deliver:
            raise InputError("--dry-run and --no-deliver need --since, --until, --modality or --list.")
        query = study_query(accession_number, study_uid)
        for case in fetch_and_wait(open_site(data_dir, config), query, wait, say=partial(typer.echo, err=as_json)):
            print(json.dumps(case.model_dump(mode="json")) if as_json else describe_case(case))
        return
    totals = Counter[Result]()
    for step in backfill(open_site(data_dir, config), wanted, per_minute=rate, deliver=deliver, dry_run=dry_run):
        totals[step.result] += 1
        print(step.model_dump_json() if as_json else step, flush=True)
    typer.echo(describe_totals(totals, rate), err=as_json)
    raise typer.Exit(1 if totals["failed"] or totals["not found"] else 0)
