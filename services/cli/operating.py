"""An operator's commands: `status`, `pause`, `resume`, `retry`, `force`, `cancel` and `resend`."""

from pathlib import Path
from typing import Annotated

import typer

from services.cli.listing import print_rows
from services.cli.options import CaseId, Config, DataDir, SendTo
from services.runtime.site import open_site

Stage = Annotated[str, typer.Argument(metavar="STAGE", help="A service's name, or `delivery`.")]


def status(
    config: Config = None,
    data_dir: DataDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the queues, workers and undelivered results. Exits with 1 if a stage has no worker."""
    from services.runtime.admin.operating import describe_status, queue_rows, stages_without_worker
    from shared.cases.status import status

    site = open_site(data_dir, config)
    now = status(site.database, site.settings)
    if as_json:
        print(now.model_dump_json())
    else:
        rows = queue_rows(now)
        print_rows(list(rows[0]), rows, "table")
        print(f"\n{describe_status(now)}")
    raise typer.Exit(1 if stages_without_worker(now) else 0)


def pause(stage: Stage, config: Config = None, data_dir: DataDir = None) -> None:
    """Have a stage begin no more jobs. Images are still taken in."""
    from shared.cases.queues import pause

    site = open_site(data_dir, config)
    pause(site.database, stage)
    site.record("Pause a stage", stage)
    print(f"{stage} is paused until `readroom resume {stage}`.")


def resume(stage: Stage, config: Config = None, data_dir: DataDir = None) -> None:
    """Let a paused stage work again."""
    from shared.cases.queues import resume

    site = open_site(data_dir, config)
    resume(site.database, stage)
    site.record("Resume a stage", stage)
    print(f"{stage} is resumed.")


def retry(case_id: CaseId, config: Config = None, data_dir: DataDir = None) -> None:
    """Have the running service read a failed or cancelled case again."""
    _act_on_case("retry", case_id, config, data_dir)


def force(case_id: CaseId, config: Config = None, data_dir: DataDir = None) -> None:
    """Have a case read now: without waiting for more images, or again if it has been read."""
    _act_on_case("force", case_id, config, data_dir)


def cancel(case_id: CaseId, config: Config = None, data_dir: DataDir = None) -> None:
    """Stop reading a case. It keeps the result that it has, if any."""
    _act_on_case("cancel", case_id, config, data_dir)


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
    from services.runtime.admin.operating import resend_result

    for destination, output in resend_result(open_site(data_dir, config, send_to), case_id, to):
        print(f"Queued for {destination}: {output}")


def _act_on_case(action: str, case_id: str, config: Path | None, data_dir: Path | None) -> None:
    from shared.cases import actions

    site = open_site(data_dir, config)
    message = getattr(actions, action)(site.database, case_id)
    site.record(f"{action.capitalize()} a case", case_id)
    print(message)
