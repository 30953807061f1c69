"""`readroom resend`."""

from typing import Annotated

import typer

from services.cli.options import CaseId, Config, DataDir, SendTo
from services.runtime.site import open_site
from shared.errors import InputError, UnavailableError


def resend(
    case_id: CaseId,
    to: Annotated[
        str | None, typer.Option(help="A destination's name.", show_default="every archive, and no alert")
    ] = None,
    config: Config = None,
    data_dir: DataDir = None,
    send_to: SendTo = None,
) -> None:
    """Have the running service send a case's result again. Give this command the service's settings."""
    from shared.cases import tables
    from shared.cases.deliveries import repeat_deliveries
    from shared.cases.listing import list_cases

    site = open_site(data_dir, config, send_to)
    try:
        if not (case_id.isalnum() and list_cases(site.database, tables.cases.c.id == case_id)):
            raise InputError("There is no such case.")
        for destination, output in repeat_deliveries(site.database, site.settings, case_id, to):
            print(f"Queued for {destination}: {output}")
        site.record("Send the current result again", case_id)
    except UnavailableError as error:
        raise InputError(f"{error}; `readroom doctor` says more.") from None
    finally:
        site.database.close()
