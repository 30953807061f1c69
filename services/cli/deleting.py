"""`readroom delete`."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from services.cli.listing import print_rows
from services.cli.options import CaseId, Config, DataDir
from services.runtime.site import Site, open_site

if TYPE_CHECKING:
    from shared.cases.deletion import Deleted
    from shared.cases.deletion_plan import Target

deleting = typer.Typer(help="Delete images, results and records for good.", no_args_is_help=True)

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


@deleting.command()
def patient(
    patient_id: Annotated[str, typer.Argument(metavar="PATIENT_ID")],
    issuer: Annotated[str, typer.Option(help="Who issued the ID, if several patients have it.")] = "",
    name: Annotated[str, typer.Option(help="The name, as FAMILY^GIVEN, if several have the ID.")] = "",
    birth_date: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="If several have the ID.")] = None,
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
    from services.runtime.admin.deleting import delete_expired

    _print_count(delete_expired(open_site(data_dir, config), days))


def _preview_and_delete(site: Site, target: "Target", is_confirmed: bool) -> None:
    from services.runtime.admin.deleting import delete_previewed, preview_rows
    from shared.cases import deletion

    preview = deletion.preview(site.database, target)
    rows = preview_rows(preview)
    print_rows(list(rows[0]), rows, "table")
    if not is_confirmed:
        typer.confirm("Delete these for good?", abort=True)
    _print_count(delete_previewed(site, target, preview))


def _print_count(deleted: "Deleted") -> None:
    print(f"Deleted studies: {deleted.studies}, with cases: {len(deleted.case_ids)}.")
