"""The state of an installation as a table and sentences, and sending a result again."""

import time
from typing import Any

from services.runtime.site import Site
from shared.cases import tables
from shared.cases.deliveries import repeat_deliveries
from shared.cases.listing import list_cases
from shared.cases.status import Status
from shared.errors import InputError, UnavailableError
from shared.printable import printable


def queue_rows(status: Status) -> list[dict[str, Any]]:
    """Returns a row for each stage's queue, keyed by the columns' headings."""
    return [
        {
            "stage": f"{queue.stage} (paused)" if queue.paused else queue.stage,
            "workers": queue.workers,
            "waiting": queue.depth,
            "running": queue.running,
            "oldest wait, s": round(queue.oldest_wait_s),
            "per minute": round(queue.per_minute),
            "failures in 5 min": queue.recent_failures,
        }
        for queue in status.queues
    ]


def stages_without_worker(status: Status) -> list[str]:
    """Returns the stages whose jobs no worker is taking."""
    return [queue.stage for queue in status.queues if not queue.workers]


def describe_status(status: Status) -> str:
    """Returns the lines on outcomes, the disk, undelivered results and missing workers."""
    outcomes = ", ".join(f"{count} {outcome.replace('_', ' ')}" for outcome, count in sorted(status.outcomes.items()))
    lines = [f"Last 24 hours: {outcomes or 'no cases'}", f"Failed cases: {status.failed_cases}"]
    if status.last_image_at:
        lines.append(f"Last image: {(time.time() - status.last_image_at) / 60:,.0f} min ago")
    if status.disk_free_bytes is not None:
        lines.append(f"Free disk: {status.disk_free_bytes / 1e9:,.1f} GB")
    if status.disk_warning:
        lines.append(status.disk_warning)
    for entry in status.undelivered:
        cause = f" ({printable(entry.last_error)})" if entry.last_error else ""
        lines.append(f"Undelivered to {entry.destination}: {entry.count} {entry.state}{cause}")
    for destination, count in status.without_result.items():
        lines.append(f"Cases whose result {destination} refused: {count}")
    if stages := stages_without_worker(status):
        lines.append(f"No worker for: {', '.join(stages)}")
    return "\n".join(lines)


def resend_result(site: Site, case_id: str, to: str | None) -> list[tuple[str, str]]:
    """Queues a case's result again, and returns each (destination, output). Without `to`, it goes to every archive."""
    try:
        if not (case_id.isalnum() and list_cases(site.database, tables.cases.c.id == case_id)):
            raise InputError("There is no such case.")
        queued = list(repeat_deliveries(site.database, site.settings, case_id, to))
        site.record("Send the current result again", case_id)
        return queued
    except UnavailableError as error:
        raise InputError(f"{error}; `readroom doctor` says more.") from None
    finally:
        site.database.close()
