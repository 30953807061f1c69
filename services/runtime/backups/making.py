"""Making a backup of an installation that may be running.

The database is copied first, at one moment, and then the objects that it names: each was stored before it was named.
If one has been deleted meanwhile, both steps are repeated, which copies only the objects that are new.
"""

import hashlib
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from sqlalchemy import func, select

from services.reporting.on_demand import WRITERS
from services.runtime.backups.folder import (
    DATABASE,
    MANIFEST,
    SECRET_FILES,
    STORE,
    Manifest,
    digest_of_file,
    in_parallel,
    private_files,
)
from services.runtime.backups.tables import opened_copy, save_database
from services.runtime.site import Site
from shared.cases.arrivals import folder_of
from shared.cases.revisions import folders_of, result_key
from shared.cases.tables import cases, images, revisions
from shared.errors import InputError, MissingObjectError, UnavailableError, naming
from shared.objects.folder import FolderStore

MOST_ROUNDS = 30
# A deletion removes objects a moment before their rows, so one counts as lost only after these pauses.
PAUSES_FOR_DELETION = 3
PAUSE_S = 1.0


@dataclass(frozen=True)
class _Contents:
    """What a copy of the database says of the object store."""

    cases: int
    required: set[str]  # the keys of the images, and of the results that cannot be made again
    revision_folders: set[str]  # whatever else lies in these is kept too

    def names(self, key: str) -> bool:
        return key in self.required or "/".join(key.split("/")[:2]) in self.revision_folders


def make_backup(site: Site, folder: Path) -> Manifest:
    """Writes a backup to a new or empty folder, and returns its manifest. If that fails, the folder is removed."""
    store_folder = site.settings.store_folder
    if store_folder and folder.resolve().is_relative_to(store_folder.resolve()):
        raise InputError(f"{folder} is inside the object store. Choose a folder outside it.")
    with private_files(), _removed_on_failure(folder):
        manifest = _copy_data(site, folder)
        manifest = manifest.replace(files=manifest.files | _copy_secrets(site.settings.data_dir, folder))
        _write(folder, MANIFEST, manifest.model_dump_json(indent=1).encode())
    site.record("Make a backup", "")
    return manifest


@contextmanager
def _removed_on_failure(folder: Path) -> Iterator[None]:
    """Makes the folder. Half a backup is of no use, holds patient data, and may have filled the disk."""
    with naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError("it is not empty. Give each backup a folder of its own.")
        folder.chmod(0o700)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _copy_data(site: Site, folder: Path) -> Manifest:
    """Copies the database and its objects, and returns the manifest of these."""
    digests: dict[str, str] = {}
    sizes: dict[str, int] = {}
    missing: set[str] = set()
    pauses = 0
    for _ in range(MOST_ROUNDS):
        made_at = datetime.now(UTC)
        schema_revision = save_database(site.database, folder / DATABASE)
        contents = _contents_of(folder / DATABASE)
        new = {key: size for key, size in site.store.sizes() if contents.names(key) and sizes.get(key) != size}
        _check_room(folder, sum(new.values()))
        for key, digest in in_parallel(lambda key: _copy_object(site, key, folder), sorted(new), "Copying"):
            if digest:
                digests[key] = digest
                sizes[key] = new[key]
        missing_before = missing
        missing = contents.required - digests.keys()
        is_unchanged = missing == missing_before
        if not missing or (is_unchanged and pauses == PAUSES_FOR_DELETION):
            break
        pauses = pauses + 1 if is_unchanged else 0
        time.sleep(PAUSE_S if is_unchanged else 0)
    else:
        raise InputError("New studies are being deleted faster than they can be copied. Try again when that has ended.")
    for key in [key for key in digests if not contents.names(key)]:  # deleted since an earlier round
        prefix, _, name = key.rpartition("/")
        FolderStore(folder / STORE).delete_under(prefix, only=[name])
        del digests[key]
    return Manifest(
        made_at=made_at,
        readroom_version=version("readroom"),
        schema_revision=schema_revision,
        cases=contents.cases,
        files={DATABASE: digest_of_file(folder / DATABASE)} | {f"{STORE}/{key}": digests[key] for key in digests},
        missing=sorted(missing),
    )


def _contents_of(database_file: Path) -> _Contents:
    """Reads only columns that every released schema has."""
    with opened_copy(database_file) as copy:
        originals = copy.execute(select(images.c.study_id, images.c.header["digest"].as_string()))
        required = {f"{folder_of(study_id)}/{digest}" for study_id, digest in originals}
        revision_folders = set()
        for revision_id, files in copy.execute(select(revisions.c.id, revisions.c.files)):
            revision_folders.update(folders_of(revision_id))
            required.update(result_key(revision_id, name) for name in files or [] if name not in WRITERS)
        case_count = copy.execute(select(func.count(cases.c.id)).where(~cases.c.retired)).scalar_one()
    return _Contents(case_count, required, revision_folders)


def _check_room(folder: Path, needed_bytes: int) -> None:
    """Refuses before the disk is filled, since the running service may need it too."""
    free_bytes = shutil.disk_usage(folder).free
    if needed_bytes > free_bytes:
        raise InputError(f"The backup needs {needed_bytes / 1e9:.2f} GB, and {folder} has {free_bytes / 1e9:.2f} free.")


def _copy_object(site: Site, key: str, folder: Path) -> str | None:
    """Returns the object's digest, or None if it has just been deleted."""
    try:
        return _write(folder, f"{STORE}/{key}", site.store.get(key))
    except MissingObjectError:
        return None


def _copy_secrets(data_dir: Path, folder: Path) -> dict[str, str]:
    digests = {}
    for name in SECRET_FILES:
        with naming(data_dir / name):
            if (data_dir / name).exists():
                digests[name] = _write(folder, name, (data_dir / name).read_bytes())
    return digests


def _write(folder: Path, path: str, data: bytes) -> str:
    """Writes a file of the backup durably, and returns its digest."""
    try:
        FolderStore(folder).put(path, data)
    except UnavailableError as error:
        raise InputError(f"The backup cannot be written to {folder}: {error.__cause__}") from error
    return hashlib.sha256(data).hexdigest()
