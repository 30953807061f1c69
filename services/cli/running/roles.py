"""What each process of a live system does. Each calls `ready` once it is taking work."""

import signal
import threading
from collections.abc import Callable
from functools import partial

from shared.cases.database import Database
from shared.objects import open_store
from shared.settings import Settings

Ready = Callable[[], None]
SENDERS = 2


def listener(settings: Settings, ready: Ready) -> None:
    from services.ingestion.listener import start_listener

    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    server = start_listener(settings, Database(settings.database), open_store(settings.store))
    ready()
    stopping.wait()
    server.ae.shutdown()


def worker(stages: list[str], settings: Settings, ready: Ready) -> None:
    from services.cli.running.handlers import Stages
    from shared.queue.worker import consume, poll

    database, store = Database(settings.database), open_store(settings.store)
    if "reporting" in stages:
        import services.reporting.result  # noqa: F401 - slow to import, so not left to the first case
        from services.reporting import delivery

        poll(settings, database, delivery.STAGE, partial(delivery.deliver, settings, database, store), SENDERS)
    consume(settings, database, {stage: Stages(settings, database, store).handler(stage) for stage in stages}, ready)


def web(settings: Settings, ready: Ready) -> None:
    from services.cli.segmenting.uploads import describe_methods, segment_upload
    from services.cli.teaching.marking import make_mark
    from services.web.app import create_app
    from services.web.marks_api import marks_api
    from services.web.segment_api import segment_blueprint
    from services.web.server import serve_http

    database, store = Database(settings.database), open_store(settings.store)
    app = create_app(settings, database, store)
    app.register_blueprint(marks_api(database, partial(make_mark, database, store, settings.models)))
    app.register_blueprint(segment_blueprint(segment_upload, describe_methods))
    serve_http(app, settings, ready)
