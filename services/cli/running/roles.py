"""What each process of a live system does. Each calls `ready` once it is taking work."""

import signal
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from shared.cases.database import Database
from shared.objects import open_store
from shared.settings import Settings

if TYPE_CHECKING:
    from flask import Flask

Ready = Callable[[], None]


def listener(settings: Settings, ready: Ready) -> None:
    from services.ingestion.listener import start_listener

    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    server = start_listener(settings, Database(settings.database), open_store(settings.store))
    ready()
    stopping.wait()
    server.shutdown()


def worker(stages: list[str], settings: Settings, ready: Ready) -> None:
    from services.cli.running.handlers import Stages
    from shared.queue.worker import consume, repeat

    database, store = Database(settings.database), open_store(settings.store)
    if "reporting" in stages:
        from services.cli.exams import coding_of
        from services.reporting.delivery import couriers
        from services.reporting.formats import secondary_capture
        from services.reporting.on_demand import StoredResults

        secondary_capture.warm_up()
        for courier in couriers(settings, StoredResults(database, store, coding_of)):
            repeat(courier.send_due, courier.every_s)
    consume(settings, database, {stage: Stages(settings, database, store).handler(stage) for stage in stages}, ready)


def web(settings: Settings, ready: Ready) -> None:
    from services.web.server import serve_http

    serve_http(web_app(settings), settings, ready)


def web_app(settings: Settings) -> "Flask":
    from services.cli.running.results import StoreOfAllResults
    from services.cli.segmenting.uploads import describe_methods, segment_upload
    from services.cli.teaching.marking import make_mark
    from services.ingestion.fetching import fetch
    from services.web.app import create_app
    from services.web.fetch_api import fetch_api
    from services.web.marks_api import marks_api
    from services.web.segment_api import segment_blueprint

    database, store = Database(settings.database), open_store(settings.store)
    app = create_app(settings, database, StoreOfAllResults(database, store))
    app.register_blueprint(marks_api(database, partial(make_mark, database, store, settings.models)))
    app.register_blueprint(segment_blueprint(segment_upload, describe_methods))
    app.register_blueprint(fetch_api(database, partial(fetch, settings, database, store)))
    return app
