"""Restoring a backup into an installation that holds no data. The backup is only read."""

import time
from datetime import UTC, datetime, timedelta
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
from shared.cases import deliveries, tables
from shared.cases.changes import may_page
from shared.cases.database import Database
from shared.cases.queues import WORKER_GONE_S
from shared.errors import InputError, naming
from shared.objects.folder import FolderStore
from shared.records.case import Case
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
                _review_waiting_alerts(connection, manifest.made_at, settings.alert_within_days)
            for name in secrets:
                if settings.data_dir / name not in kept:  # a running web service may be using it
                    FolderStore(settings.data_dir).put(name, (folder / name).read_bytes())
            site.record("Restore a backup", f"{manifest.made_at:%Y-%m-%dT%H:%M:%SZ}")
        finally:
            site.database.close()
    return manifest, kept


def _review_waiting_alerts(connection: Connection, made_at: datetime, within_days: float) -> None:
    """Withdraws the waiting alerts that have grown too old to page anybody.

    Any of them may have been sent after the backup was made, and so must be followed up if its result changes.
    """
    is_waiting = (tables.deliveries.c.output == deliveries.ALERT) & (tables.deliveries.c.state == "waiting")
    connection.execute(tables.deliveries.update().where(is_waiting).values(unconfirmed=True))
    backup_is_old = datetime.now(UTC) - made_at > timedelta(days=within_days)
    waiting = select(tables.deliveries.c.id, tables.revisions.c.record).join(tables.revisions).where(is_waiting)
    for delivery_id, record in connection.execute(waiting).all():
        if backup_is_old or not may_page(Case.model_validate(record).selection, within_days):
            deliveries.withdraw(connection, tables.deliveries.c.id == delivery_id)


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
