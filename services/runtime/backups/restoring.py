"""Restoring a backup into an installation that holds no data. The backup is only read."""

import time
from pathlib import Path

from sqlalchemy import Connection, func, inspect, literal, select

from services.runtime.backups.folder import (
    DATABASE,
    SECRET_FILES,
    STORE,
    Manifest,
    in_parallel,
    private_files,
    verified_manifest,
)
from services.runtime.backups.tables import load_database
from services.runtime.site import Site
from shared.cases import tables
from shared.cases.database import Database
from shared.cases.queues import WORKER_GONE_S
from shared.errors import InputError, naming
from shared.objects.folder import FolderStore
from shared.settings import Settings

# A database with no row in any of these has nothing that a site would miss.
SITE_DATA = (tables.studies, tables.marks, tables.learnt_models, tables.users, tables.tokens, tables.audit)


def restore_backup(folder: Path, settings: Settings) -> tuple[Manifest, list[Path]]:
    """Restores a backup into the installation that the settings name.

    Returns its manifest, and the token and certificate files that were there already and so have not been restored.
    The database comes last, in one transaction, so a restore that broke off can simply be repeated.
    """
    for place in (settings.data_dir, settings.store_folder):
        if place and place.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{place} is inside the backup, which must stay as it is. Restore to another folder.")
    manifest = verified_manifest(folder)
    secrets = [name for name in SECRET_FILES if name in manifest.files]
    kept = [settings.data_dir / name for name in secrets if (settings.data_dir / name).exists()]
    with private_files():
        if secrets or not settings.database_url:
            with naming(settings.data_dir):
                settings.data_dir.mkdir(parents=True, exist_ok=True)
        site = Site(settings, Database(settings.database))
        try:
            with site.database.reading() as connection:
                _refuse_unless_empty(connection, settings)
            _restore_objects(site, folder, manifest.object_keys)
            with site.database.writing() as connection:
                _refuse_unless_empty(connection, settings)  # a service may have been started meanwhile
                load_database(folder / DATABASE, manifest.schema_revision, connection)
                for table in (tables.workers, tables.disk_samples):  # these are of other machines
                    connection.execute(table.delete())
            for name in secrets:
                if settings.data_dir / name not in kept:  # a running web service may be using it
                    FolderStore(settings.data_dir).put(name, (folder / name).read_bytes())
            site.record("Restore a backup", f"{manifest.made_at:%Y-%m-%dT%H:%M:%SZ}")
        finally:
            site.database.close()
    return manifest, kept


def _refuse_unless_empty(connection: Connection, settings: Settings) -> None:
    present = inspect(connection).get_table_names()
    first_rows = [select(literal(1)).select_from(table).limit(1) for table in SITE_DATA if table.name in present]
    if any(connection.scalar(query) for query in first_rows):
        if settings.database_url:
            remedy = "The database holds Readroom data, which is never overwritten. Give `database_url` an empty one."
        else:
            remedy = f"{settings.data_dir} holds Readroom data, which is never overwritten. Move it aside first."
        raise InputError(remedy)
    if tables.workers.name in present:
        last_seen_at = connection.scalar(select(func.max(tables.workers.c.seen_at))) or 0
        if last_seen_at > time.time() - WORKER_GONE_S:
            raise InputError("Readroom is running on this database. Stop every service first.")


def _restore_objects(site: Site, folder: Path, keys: list[str]) -> None:
    """Copies the objects, unless the store holds others: it may be a live installation's, which this would prune."""
    others = {key for key, _ in site.store.sizes()}.difference(keys)
    if others:
        raise InputError(
            f"The object store holds {len(others):,} objects that are not in the backup, so it may be in use. "
            "Give `store_url` an empty bucket or folder."
        )
    backed_up = FolderStore(folder / STORE)
    for _ in in_parallel(lambda key: site.store.put(key, backed_up.get(key)), keys, "Restoring"):
        pass
