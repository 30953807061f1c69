"""A worker process: Celery consuming its services' queues, one job at a time, with the sweeper beside it."""

import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress

from celery import signals
from celery.exceptions import SecurityWarning
from kombu.exceptions import OperationalError

from shared.cases.database import Database
from shared.errors import UnavailableError
from shared.logs import fault, log
from shared.queue.broker import Dispatcher, celery_app, task_name
from shared.queue.leases import Handler, run_job
from shared.settings import Settings
from shared.stages import STAGES

SWEEP_S = 0.05
PAUSE_AFTER_FAULT_S = 2.0


def consume(settings: Settings, database: Database, handlers: dict[str, Handler], ready: Callable[[], None]) -> None:
    """Blocks until the process is told to stop, and finishes the job in hand first."""
    app = celery_app(settings)
    dispatcher = Dispatcher(app, database, list(STAGES))

    def work(stage: str, subject: str) -> None:
        run_job(database, stage, subject, handlers[stage], settings.lease_s)
        with suppress(UnavailableError, OperationalError):  # the sweeper will
            dispatcher.wake_new()

    def begin(**_: object) -> None:
        # One service's sweeper must be quick, to notice that a study has gone quiet; the others only back it up.
        repeat(dispatcher.wake_new, SWEEP_S if "ingestion" in handlers else 1.0)
        repeat(dispatcher.wake_lost, 1.0)
        ready()

    for stage in handlers:
        app.task(name=task_name(stage), shared=False, lazy=False)(_task(work, stage))
    signals.worker_ready.connect(begin, weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # any receiver keeps Celery from configuring it
    warnings.filterwarnings("ignore", category=SecurityWarning)  # about root, whose risk is pickle; messages are JSON
    app.Worker(
        queues=list(handlers),
        pool="solo",
        concurrency=1,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def _task(work: Callable[[str, str], None], stage: str) -> Callable[[str], None]:
    def task(subject: str) -> None:
        work(stage, subject)

    return task


def repeat(action: Callable[[], None], every_s: float) -> None:
    def loop() -> None:
        while True:
            try:
                action()
            except Exception as error:  # a store or the broker is down; the loop must outlive that
                log.warning("sweep failed", error=fault(error)["error"])
                time.sleep(PAUSE_AFTER_FAULT_S)
            time.sleep(every_s)

    threading.Thread(target=loop, daemon=True).start()
