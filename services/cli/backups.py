"""`readroom backup` and `readroom restore`."""

from pathlib import Path
from typing import Annotated

import typer

from services.cli.options import Config, DataDir
from services.runtime.site import open_site


def backup(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Copy the database, images and results to a folder. The service can keep running."""
    from services.runtime.backups.making import make_backup

    manifest = make_backup(open_site(data_dir, config), folder)
    print(f"Backed up to {folder}: {manifest.summary}")
    raise typer.Exit(1 if manifest.missing else 0)


def restore(
    folder: Annotated[Path, typer.Argument(help="What `readroom backup` wrote.")],
    check: Annotated[bool, typer.Option("--check", help="Only check that the backup is whole.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Restore a backup into a stopped installation that has no data. The backup is only read."""
    from services.runtime.backups.folder import verified_manifest
    from services.runtime.backups.restoring import restore_backup
    from shared.settings import load_settings

    if check:
        print(f"The backup is whole: {verified_manifest(folder).summary}")
        return
    manifest, kept = restore_backup(folder, load_settings(config=config, data_dir=data_dir))
    print(f"Restored {manifest.summary}")
    for path in kept:
        print(f"{path} was there already, and is kept. The backup's is {folder / path.name}.")
