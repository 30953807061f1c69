"""Checks of the settings, the stores, the broker and the models."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sqlalchemy import inspect

from services.pipeline.exams import PIPELINES
from services.runtime.doctor.check import Check
from services.runtime.doctor.destinations import check_destination, check_source
from shared.cases.database import Database
from shared.cases.database_faults import drivers_words
from shared.cases.tables import deliveries, metadata
from shared.cases.undelivered import Undelivered, list_undelivered
from shared.errors import DeclinedError, InputError, MisconfiguredError, UnavailableError
from shared.exams import EXAMS
from shared.models.folder import SHIPPED, Models
from shared.objects import open_store
from shared.queue.broker import reach_broker
from shared.records.base import Record
from shared.settings import Settings, load_settings
from shared.stages import STAGES

OPENERS: dict[str, Callable[[Models, str], object]] = {
    ".onnx": Models.network,
    ".json": lambda models, name: json.loads(models.read(name)),
    ".npz": lambda models, name: Record.from_bytes(models.read(name)),
}
LOW_DISK_GB = 5
PEERS_AT_ONCE = 16


def run_checks(
    config: Path | None = None, data_dir: Path | None = None, send_to: list[str] | None = None
) -> Iterator[Check]:
    """Yields the result of each check of the installation that these options name."""
    try:
        settings = load_settings(config=config, data_dir=data_dir, send_to=send_to)
    except InputError as error:
        yield Check("FAULT", "Settings", str(error), "Correct that, and run this again: nothing else was checked.")
        return
    with ThreadPoolExecutor(PEERS_AT_ONCE) as pool:  # so that the timeouts of dead peers do not add up
        peers = [pool.submit(check_destination, settings, to) for to in settings.all_destinations.values()]
        if settings.fetch_from:
            peers.append(pool.submit(check_source, settings))
        for checks in (_settings, _database, _store, _broker, _models):
            yield from checks(settings)
        yield from (peer.result() for peer in peers)


def _settings(settings: Settings) -> Iterator[Check]:
    yield Check("ok", "Settings", f"Readroom answers as {settings.ae_title}@{settings.host}:{settings.dicom_port}")
    if settings.on_loopback:
        remedy = 'For a PACS on another machine, set `host = "0.0.0.0"` and `allowed_callers`.'
        yield Check("note", "Settings", "only this machine can connect", remedy)
    elif not settings.allowed_callers:
        remedy = "List the senders in `allowed_callers`, each as AE_TITLE@HOST."
        yield Check("FAULT", "Settings", "off loopback, the listener does not start without an allow-list", remedy)
    if not settings.all_destinations:
        remedy = "Give `--send-to AE_TITLE@HOST:PORT`, or add `[[destinations]]` to the settings file."
        yield Check("note", "Settings", "there is no destination, so results stay in Readroom", remedy)
    if settings.silent:
        yield Check(
            "note", "Settings", "silent mode is on, so nothing is sent", "After the trial, set `silent = false`."
        )


def _database(settings: Settings) -> Iterator[Check]:
    try:
        database = Database(settings.database)
    except InputError as error:
        yield Check("FAULT", "Database", str(error))
        return
    if not settings.database_url:
        folder = _folder("Database", settings.data_dir)
        if folder.level == "FAULT" or not (settings.data_dir / "readroom.db").exists():
            yield folder
            return
    try:
        database.check_rights(list(metadata.tables))
        with database.reading() as connection:
            backlog = list_undelivered(connection, settings) if inspect(connection).has_table(deliveries.name) else []
    except MisconfiguredError as error:
        yield Check("FAULT", "Database", str(error))
        return
    except Exception as error:  # a damaged SQLite file raises other kinds than an absent server
        remedy = "Check that the server runs, and the host, user, password and name in `database_url`."
        local = f"Check the rights to {settings.data_dir / 'readroom.db'}, or restore it from a backup."
        yield Check("FAULT", "Database", drivers_words(error), remedy if settings.database_url else local)
        return
    finally:
        database.close()
    yield Check("ok", "Database", "it answers")
    yield from (_undelivered(entry) for entry in backlog if entry.is_stuck)


def _undelivered(entry: Undelivered) -> Check:
    subject = f"Deliveries to {entry.destination}"
    found = f"{entry.count} {entry.state}"
    if entry.last_error:
        found += f" ({entry.last_error})"
    if not entry.in_settings:
        remedy = "Put it back, add the one that replaces it, or give them up on the dashboard's Queues page."
        return Check("note", subject, f"{found}, but these settings have no such destination", remedy)
    if entry.state == "waiting":
        return Check("note", subject, found, "They leave by themselves once the destination takes them.")
    return Check("note", subject, found, "Once the cause is mended, press Try again on the dashboard's Queues page.")


def _store(settings: Settings) -> Iterator[Check]:
    if settings.store_folder:
        yield _folder("Store", settings.store_folder)
        return
    prefix = f"doctor/{uuid.uuid4().hex}"
    try:
        store = open_store(settings.store)
        store.put(f"{prefix}/trial", b"trial")
        store.get(f"{prefix}/trial")
        store.delete_under(prefix)
    except (UnavailableError, ValueError) as error:
        remedy = "Check that the server runs, and the host, bucket and keys in `store_url`; percent-encode the keys."
        yield Check("FAULT", "Store", str(error), remedy)
    else:
        yield Check("ok", "Store", "an object was written, read and deleted")


def _folder(subject: str, folder: Path) -> Check:
    """Checks that a folder could be written to. It makes nothing, since this may not be the service's user."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        remedy = "Let this user write there, or set `data_dir` to a folder that it may write to."
        return Check("FAULT", subject, f"{nearest} is not a folder that can be written to", remedy)
    free_gb = shutil.disk_usage(nearest).free / 1e9
    state = "can be written to" if nearest == folder else "will be made at first use"
    found = f"{folder} {state}; {free_gb:.1f} GB free"
    if free_gb < LOW_DISK_GB:
        return Check("note", subject, found, "Make room: when the disk is full, senders are refused.")
    return Check("ok", subject, found)


def _broker(settings: Settings) -> Iterator[Check]:
    if settings.embedded:
        yield Check("ok", "Broker", "built in")
        return
    try:
        reach_broker(settings)
    except MisconfiguredError as error:
        yield Check("FAULT", "Broker", str(error))
    except UnavailableError as error:
        remedy = "Check that Redis runs, and the host, port and password in `broker_url`."
        yield Check("FAULT", "Broker", str(error), remedy)
    else:
        yield Check("ok", "Broker", "Redis answers")


def _models(settings: Settings) -> Iterator[Check]:
    models = settings.models
    faults = []
    names = sorted(path.name for path in SHIPPED.iterdir() if path.suffix in OPENERS)
    for name in names:
        try:
            OPENERS[Path(name).suffix](models, name)
        except Exception:  # ONNX Runtime has its own kinds
            remedy = "Reinstall Readroom." if models.path(name).parent == SHIPPED else "Copy it again, or remove it."
            faults.append(Check("FAULT", "Models", f"{models.path(name)} is damaged, or cannot be read", remedy))
    yield from _lone_network(settings)
    yield from faults or (_trial_run(settings, exam) for exam in EXAMS)
    present = {path.name for path in settings.model_dir.iterdir()} if settings.model_dir else set()
    if unused := sorted(present - set(names)):
        remedy = f"A replacement must have one of these names: {', '.join(names)}."
        yield Check("note", "Models", f"not used, in {settings.model_dir}: {', '.join(unused)}", remedy)


def _lone_network(settings: Settings) -> Iterator[Check]:
    from services.segmentation.head_ct import require_both_networks

    try:
        require_both_networks(settings.models)
    except DeclinedError as error:
        cause, remedy = str(error).split(". ")
        yield Check("FAULT", "Models", cause, remedy)


def _trial_run(settings: Settings, exam: str) -> Check:
    """Loads and runs each of an exam's stages once, as a worker does when it starts."""
    for stage in STAGES:
        try:
            PIPELINES[exam].warm_up(stage, settings.models)
        except Exception as error:
            remedy = "A replacement needs the shipped model's inputs and outputs. Without one, reinstall Readroom."
            return Check("FAULT", f"Models for {exam}", f"{stage} cannot start: {error}", remedy)
    return Check("ok", f"Models for {exam}", "they load and run")
