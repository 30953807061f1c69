"""An operator's commands: `status`, `pause`, `resume`, `retry`, `force` and `cancel`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from services.cli.listing import print_rows
from services.cli.options import CaseId, Config, DataDir
from services.runtime.site import open_site
from shared.printable import printable

Stage = Annotated[str, typer.Argument(metavar="STAGE", help="A service's name, or `delivery`.")]


def status(
    config: Config = None,
    data_dir: DataDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the queues, workers and undelivered results. Exits with 1 if a stage has no worker."""
    from shared.cases.status import status

    site = open_site(data_dir, config)
    now = status(site.database, site.settings)
    unmanned = [queue.stage for queue in now.queues if not queue.workers]
    if as_json:
        print(now.model_dump_json())
    else:
        rows = [
            {
                "stage": queue.stage + " (paused)" * queue.paused,
                "workers": queue.workers,
                "waiting": queue.depth,
                "running": queue.running,
                "oldest wait, s": round(queue.oldest_wait_s),
                "per minute": round(queue.per_minute),
                "failures in 5 min": queue.recent_failures,
            }
            for queue in now.queues
        ]
        print_rows(list(rows[0]), rows, "table")
        outcomes = ", ".join(f"{count} {outcome.replace('_', ' ')}" for outcome, count in sorted(now.outcomes.items()))
        print(f"\nLast 24 hours: {outcomes or 'no cases'}")
        print(f"Failed cases: {now.failed_cases}")
        if now.last_image_at:
            print(f"Last image: {(time.time() - now.last_image_at) / 60:,.0f} min ago")
        if now.disk_free_bytes is not None:
            print(f"Free disk: {now.disk_free_bytes / 1e9:,.1f} GB")
        for entry in now.undelivered:
            cause = f" ({printable(entry.last_error)})" if entry.last_error else ""
            print(f"Undelivered to {entry.destination}: {entry.count} {entry.state}{cause}")
        for destination, count in now.without_result.items():
            print(f"Cases whose result {destination} refused: {count}")
        if unmanned:
            print(f"No worker for: {', '.join(unmanned)}")
    raise typer.Exit(1 if unmanned else 0)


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
    _act("retry", case_id, config, data_dir)


def force(case_id: CaseId, config: Config = None, data_dir: DataDir = None) -> None:
    """Have a case read now: without waiting for more images, or again if it has been read."""
    _act("force", case_id, config, data_dir)


def cancel(case_id: CaseId, config: Config = None, data_dir: DataDir = None) -> None:
    """Stop reading a case. It keeps the result that it has, if any."""
    _act("cancel", case_id, config, data_dir)


def _act(action: str, case_id: str, config: Path | None, data_dir: Path | None) -> None:
    from shared.cases import actions

    site = open_site(data_dir, config)
    message = getattr(actions, action)(site.database, case_id)
    site.record(f"{action.capitalize()} a case", case_id)
    print(message)
