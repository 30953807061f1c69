"""`readroom fetch`."""

import json
from typing import Annotated

import typer

from services.cli.options import Config, DataDir
from services.runtime.site import open_site
from shared.errors import InputError, UnavailableError


def fetch(
    accession_number: Annotated[str | None, typer.Argument(help="The study's accession number.")] = None,
    study_uid: Annotated[str | None, typer.Option(help="Its Study Instance UID, instead.")] = None,
    wait: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for the result.")] = 120,
    config: Config = None,
    data_dir: DataDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON per case, and nothing else.")] = False,
) -> None:
    """Fetch a study from the PACS for the running system to read. Give it that system's settings."""
    from pydantic import ValidationError

    from services.ingestion import fetching
    from shared.cases.listing import await_cases, of_studies
    from shared.logs import configure_logging
    from shared.objects import open_store
    from shared.printable import printable
    from shared.records.fetching import ByAccessionNumber, ByStudyUid
    from shared.records.report import Report

    if (accession_number is None) == (study_uid is None):
        raise InputError("Give either an accession number or --study-uid.")
    try:
        query = (
            ByStudyUid(study_uid=study_uid.strip())
            if study_uid is not None
            else ByAccessionNumber(accession_number=str(accession_number).strip())
        )
    except ValidationError:
        raise InputError("A UID is digits and dots, and an accession number is ASCII without * ? or \\.") from None
    site = open_site(data_dir, config)
    configure_logging()
    try:
        studies = fetching.fetch(site.settings, site.database, open_store(site.settings.store), query)
        if not studies:
            raise InputError("The PACS has no such study.")
        for study in studies:
            failed = f"; the PACS could not send {study.failed} more" if study.failed else ""
            typer.echo(f"Fetched {study.received} objects of study {printable(study.study_uid)}{failed}.", err=as_json)
        cases = await_cases(site.database, of_studies([study.study_uid for study in studies]), wait)
        for case in cases:
            site.record("Fetch a study from the PACS, and read it", case.id)
    except UnavailableError as error:
        raise InputError(f"{error}.") from None
    if not cases:
        raise InputError("None of its images has arrived here. Check where the PACS sends for this AE title.")
    for case in cases:
        if as_json:
            print(json.dumps(case.model_dump(mode="json")))
        elif case.report and case.is_finished:
            report = Report.model_validate(case.report)
            print(f"{report.outcome.replace('_', ' ').upper()}  case {case.id}")
            print(f"  {report.summary} {report.not_assessed_in_words}".rstrip())
        else:
            print(f"WAITING  case {case.id}\n  The running system has not finished it yet ({case.state}).")
