"""What each process of a live system does. Each calls `ready` every few seconds while it is taking work."""

import gc
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from shared.cases import disk
from shared.cases.database import Database
from shared.models.folder import usable_cores
from shared.objects import open_store
from shared.queue.loops import Loops
from shared.settings import Settings

if TYPE_CHECKING:
    from flask import Flask

Ready = Callable[[], None]
MOST_LISTENERS_BY_DEFAULT = 4
STORES_CHECK_S = 4.0
EXPIRY_CHECK_S = 3600.0
UNDATED_CHECK_S = 86_400.0
RENAMING_CHECK_S = 60.0  # a worker that still has the old settings may go on queueing for an old name


def listener(settings: Settings, ready: Ready) -> None:
    """Receives DICOM until SIGTERM, and then lets the open associations finish."""
    from services.ingestion.listener import open_listener
    from services.ingestion.processes import serve_in_processes

    server = open_listener(settings, Database(settings.database), open_store(settings.store))
    count = settings.listeners or min(usable_cores(), MOST_LISTENERS_BY_DEFAULT)
    serve_in_processes(server, count, partial(_watch_stores, settings, ready))


def worker(stages: list[str], settings: Settings, ready: Ready) -> None:
    """Takes the jobs of these stages, and does the periodic work that belongs to them, until SIGTERM."""
    from services.runtime.handlers import Stages
    from shared.queue.worker import Worker

    database = Database(settings.database)
    store = open_store(settings.store)
    read_ahead = None
    if settings.embedded:  # where there are several workers, another might get the study's jobs
        from services.runtime.read_ahead import ReadAhead

        read_ahead = ReadAhead(settings, database, store)
    runner = Stages(settings, database, store, read_ahead)
    handlers = {stage: runner.handler(stage) for stage in stages}
    own_senders = []
    if "reporting" in stages:
        from services.pipeline.exams import coding_of
        from services.reporting.delivery import senders
        from services.reporting.on_demand import StoredResults

        own_senders = senders(settings, StoredResults(database, store, coding_of))
    worker = Worker(settings, database, handlers, ready, [sender.send_due for sender in own_senders])
    if "ingestion" in stages:
        from services.ingestion.undated_cases import fill_in_details

        worker.add_chore("fill in details", partial(fill_in_details, database, store), UNDATED_CHECK_S)
        worker.add_chore("sample the disk", partial(disk.sample_disk, database, settings), disk.SAMPLE_EVERY_S)
    if "ingestion" in stages and (keep_days := settings.keep_days):
        from services.runtime.retention import expire

        worker.add_chore("expire", partial(expire, database, store, keep_days), EXPIRY_CHECK_S)
    if "reporting" in stages:
        from shared.cases.undelivered import follow_renamed_destinations

        worker.add_chore("follow renames", partial(follow_renamed_destinations, database, settings), RENAMING_CHECK_S)
    if read_ahead:
        read_ahead.start()
    gc.freeze()  # or each full collection would go through the libraries' tables, in the middle of a case
    try:
        worker.consume()
    finally:
        for sender in own_senders:
            sender.stop()
        worker.close()
        if read_ahead:
            read_ahead.stop()


def web(settings: Settings, ready: Ready) -> None:
    """Serves the HTTP API and the dashboard until SIGTERM."""
    from services.web.server import serve_http

    serve_http(web_app(settings), settings, lambda: _watch_stores(settings, ready))


def _watch_stores(settings: Settings, ready: Ready) -> None:
    """Keeps calling `ready` while the database and the object store answer, so that what comes in can be kept."""
    database = Database(settings.database)
    store = open_store(settings.store)

    def reach_stores() -> None:
        database.ping()
        store.folders_under("probe")
        ready()

    Loops().repeat(reach_stores, STORES_CHECK_S)


def web_app(settings: Settings) -> "Flask":
    """Returns the web application, with the routes that need other services' code handed in."""
    from services.ingestion.fetching import fetch
    from services.runtime.marking import make_mark
    from services.runtime.results import StoreOfAllResults
    from services.runtime.teacher import SiteTeacher
    from services.runtime.viewing import Viewer
    from services.toolbox.uploads import describe_methods, segment_upload
    from services.web.app import create_app
    from services.web.fetch_api import fetch_api
    from services.web.images_api import images_api
    from services.web.marks_api import marks_api
    from services.web.segment_api import segment_blueprint

    database = Database(settings.database)
    store = open_store(settings.store)
    teacher = SiteTeacher(database, store, settings.models)
    app = create_app(settings, database, StoreOfAllResults(database, store), teacher)
    app.register_blueprint(images_api(database, Viewer(database, store, settings.models)))
    app.register_blueprint(marks_api(database, partial(make_mark, database, store, settings.models)))
    app.register_blueprint(segment_blueprint(segment_upload, describe_methods))
    app.register_blueprint(fetch_api(database, partial(fetch, settings, database, store)))
    return app
