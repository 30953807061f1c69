"""A running or stopped installation, as commands reach it."""

import getpass
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from shared.errors import InputError

if TYPE_CHECKING:
    from shared.accounts.audit import AuditEvent
    from shared.cases.database import Database
    from shared.settings import Settings


@dataclass(frozen=True)
class Site:
    settings: "Settings"
    database: "Database"

    def record(self, action: str, subject: str, by: str | None = None) -> None:
        from shared.accounts import audit

        audit.record(self.database, command_event(action, by).replace(subject=subject))


def command_event(action: str, by: str | None = None) -> "AuditEvent":
    """For the audit trail. Commands need no sign-in, so the name is the given one, or that of the account."""
    from shared.accounts.audit import AuditEvent

    return AuditEvent(who=by or _account(), via="command", action=action)


def _account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def open_site(data_dir: Path | None, config: Path | None, send_to: list[str] | None = None) -> Site:
    from shared.cases.database import Database
    from shared.logs import silence_image_libraries
    from shared.settings import load_settings

    silence_image_libraries()
    settings = load_settings(config=config, data_dir=data_dir, send_to=send_to)
    if not settings.database_url and not (settings.data_dir / "readroom.db").exists():
        raise InputError(f"{settings.data_dir} holds no Readroom data: give the --config or --data-dir of the service.")
    return Site(settings, Database(settings.database))
