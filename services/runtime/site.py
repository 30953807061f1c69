"""A running or stopped installation, as commands reach it.

Every command imports this module, so it imports the rest only when that is needed.
"""

import getpass
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from shared.errors import InputError

if TYPE_CHECKING:
    from shared.accounts.audit import AuditEvent
    from shared.cases.database import Database
    from shared.objects import ObjectStore
    from shared.settings import Settings


@dataclass(frozen=True)
class Site:
    """An installation's settings, database and object store."""

    settings: "Settings"
    database: "Database"

    @cached_property
    def store(self) -> "ObjectStore":
        """Returns the object store, which is opened at first use."""
        from shared.objects import open_store

        return open_store(self.settings.store)

    def record(self, action: str, subject: str, by: str | None = None) -> None:
        """Adds what a command did to the audit trail. `subject` is the id or name of what it acted on."""
        from shared.accounts import audit

        audit.record(self.database, command_event(action, by).replace(subject=subject))


def command_event(action: str, by: str | None = None) -> "AuditEvent":
    """Returns an audit event for a command. Commands need no sign-in, so without `by` it names the login."""
    from shared.accounts.audit import AuditEvent

    return AuditEvent(who=by or _login_name(), via="command", action=action)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def iso_time(timestamp: float) -> str:
    """Returns a Unix time as ISO 8601 text in UTC, to the second."""
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")


def open_site(data_dir: Path | None, config: Path | None, send_to: list[str] | None = None) -> Site:
    """Returns the installation that these options name, or raises an `InputError` if there is none."""
    from shared.cases.database import Database
    from shared.redaction import silence_image_libraries
    from shared.settings import load_settings

    silence_image_libraries()
    settings = load_settings(config=config, data_dir=data_dir, send_to=send_to)
    if not settings.database_url and not (settings.data_dir / "readroom.db").exists():
        raise InputError(f"{settings.data_dir} holds no Readroom data: give the --config or --data-dir of the service.")
    return Site(settings, Database(settings.database))
