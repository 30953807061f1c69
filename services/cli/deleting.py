"""`readroom delete`."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from services.cli.listing import print_rows
from services.cli.options import CaseId, Config, DataDir
from services.runtime.site import Site, command_event, open_site
from shared.errors import InputError

if TYPE_CHECKING:
    from shared.cases.deletion import Deleted
    from shared.cases.deletion_plan import Target

deleting = typer.Typer(help="Delete images, results and records for good.", no_args_is_help=True)

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
ACTION = "Delete a case"


@deleting.command()
def patient(
    patient_id: Annotated[str, typer.Argument(metavar="PATIENT_ID")],
    issuer: Annotated[str, typer.Option(help="Who issued the ID, if several patients have it.")] = "",
    name: Annotated[str, typer.Option(help="Likewise, as FAMILY^GIVEN.")] = "",
    birth_date: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Likewise.")] = None,
    yes: Yes = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """List every study of one patient, finished or not, and delete them."""
    from shared.records.identity import Identity

    born = birth_date.date().isoformat() if birth_date else ""
    wanted = Identity(patient_id=patient_id.strip(), issuer=issuer, patient_name=name, birth_date=born)
    _preview_and_delete(open_site(data_dir, config), wanted, yes)


@deleting.command()
def case(case_id: CaseId, yes: Yes = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Show a case's study, finished or not, and delete it."""
    from shared.cases.deletion_plan import OfCase

    _preview_and_delete(open_site(data_dir, config), OfCase(case_id), yes)


@deleting.command()
def expired(
    days: Annotated[
        float | None, typer.Option(min=1, help="How long to keep a study.", show_default="keep_days")
    ] = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Delete old studies that are finished and delivered, and old objects of no study."""
    from shared.cases.deletion import delete_expired
    from shared.objects import open_store

    site = open_site(data_dir, config)
    if not (keep_days := days or site.settings.keep_days):
        raise InputError("Give --days, or set keep_days.")
    _print(delete_expired(site.database, open_store(site.settings.store), keep_days, command_event(ACTION)))


def _preview_and_delete(site: Site, target: "Target", is_confirmed: bool) -> None:
    from shared.cases import deletion
    from shared.objects import open_store

    preview = deletion.preview(site.database, target)
    rows = [
        {
            "patient": study.picture or study.patient.patient_name,
            "ID": study.patient.patient_id,
            "issuer": study.patient.issuer,
            "born": study.patient.birth_date,
            "study date": (study.studied_at or "")[:10],
            "accession": study.accession_number or "",
            "images": study.images,
            "cases": " ".join(study.case_ids),
        }
        for study in preview.studies
    ]
    print_rows(list(rows[0]), rows, "table")
    if not is_confirmed:
        typer.confirm("Delete these for good?", abort=True)
    store = open_store(site.settings.store)
    _print(deletion.delete(site.database, store, target, command_event(ACTION), preview.previewed))


def _print(deleted: "Deleted") -> None:
    print(f"Deleted studies: {deleted.studies}, with cases: {len(deleted.case_ids)}.")
