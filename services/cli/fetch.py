"""`readroom fetch`."""

import json
from functools import partial
from typing import Annotated

import typer

from services.cli.options import Config, DataDir
from services.runtime.site import open_site


def fetch(
    accession_number: Annotated[str | None, typer.Argument(help="The study's accession number.")] = None,
    study_uid: Annotated[str | None, typer.Option(help="Its Study Instance UID, instead.")] = None,
    wait: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for the result.")] = 120,
    config: Config = None,
    data_dir: DataDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON per case, and nothing else.")] = False,
) -> None:
    """Fetch a study from the PACS for the running system to read. Give it that system's settings."""
    from services.runtime.admin.fetching import describe_case, fetch_and_wait, study_query

    query = study_query(accession_number, study_uid)
    for case in fetch_and_wait(open_site(data_dir, config), query, wait, say=partial(typer.echo, err=as_json)):
        print(json.dumps(case.model_dump(mode="json")) if as_json else describe_case(case))
