"""The process that watches folders for exported files."""

import time
from collections.abc import Callable
from pathlib import Path

from shared.cases.database import Database
from shared.errors import InputError, UnavailableError
from shared.logs import log
from shared.objects import open_store
from shared.queue.loops import PAUSE_AFTER_FAULT_S, Loops
from shared.settings import Settings

READY_EVERY_S = 4.0
LONGEST_POLL_S = 1.0
PAUSE_PER_CPU_SECOND = 10  # a folder of very many files is listed less often, and so takes a tenth of a core at most
LONGEST_WATCH_PAUSE_S = 15.0


def watcher(settings: Settings, ready: Callable[[], None]) -> None:
    """Takes in the files of the watched folders until it is ended, which is safe at any point."""
    from services.ingestion.watching.watcher import FolderWatcher

    own_folders = [settings.data_dir, Path(settings.store.removeprefix("file://"))]
    for folder in settings.watch:
        if not folder.is_dir():
            raise InputError(f"The folder to watch, {folder}, does not exist.")
        if any(folder.resolve() == own.resolve() for own in own_folders):
            raise InputError(f"The folder to watch, {folder}, is where Readroom keeps its own files.")
    database = Database(settings.database)
    folders = FolderWatcher(settings.watch, settings.watch_quiet_s, database, open_store(settings.store), own_folders)
    Loops().repeat(ready, READY_EVERY_S)
    while True:
        started = time.thread_time()
        try:
            folders.poll()
        except UnavailableError as error:
            log.warning("watched files must wait", cause=str(error))
            time.sleep(PAUSE_AFTER_FAULT_S)
        pause_s = min(PAUSE_PER_CPU_SECOND * (time.thread_time() - started), LONGEST_WATCH_PAUSE_S)
        time.sleep(max(pause_s, min(settings.watch_quiet_s, LONGEST_POLL_S)))
