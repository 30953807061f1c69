"""A worker process: Celery consuming its services' queues, one job at a time, with the sweeper beside it."""

import os
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress

from celery import signals
from celery.exceptions import SecurityWarning
from kombu.exceptions import OperationalError

from shared.cases import deliveries, jobs, queues
from shared.cases.database import Database
from shared.errors import UnavailableError
from shared.logs import log
from shared.queue.broker import PING, WAKE, Dispatcher, celery_app
from shared.queue.leases import Handler, run_job
from shared.queue.loops import Loops
from shared.settings import Settings
from shared.stages import STAGES

SWEEP_S = 0.05
BEAT_S = 4.0
MOST_UNANSWERED = 4


class Worker:
    """Runs jobs with the stages' handlers, and calls `ready` every few seconds while messages really reach it."""

    def __init__(
        self, settings: Settings, database: Database, handlers: dict[str, Handler], ready: Callable[[], None]
    ) -> None:
        self._settings, self._database, self._handlers, self._ready = settings, database, handlers, ready
        self._app, self._id, self._loops = celery_app(settings), f"worker-{uuid.uuid4().hex}", Loops()
        self._dispatcher = Dispatcher(self._app, database, list(STAGES))
        self._busy, self._unanswered = False, 0

    def consume(self) -> None:
        """Blocks until the process is told to stop, and finishes the job in hand first."""

        def wake() -> None:
            self._work()

        def ping() -> None:
            self._unanswered = 0

        for name, task in ((WAKE, wake), (PING, ping)):
            self._app.task(name=name, shared=False, lazy=False)(task)
        signals.worker_ready.connect(lambda **_: self._begin(), weak=False)
        signals.setup_logging.connect(lambda **_: None, weak=False)  # any receiver keeps Celery from configuring it
        warnings.filterwarnings("ignore", category=SecurityWarning)  # about root and pickle; messages are JSON
        try:
            self._app.Worker(
                queues=[*self._handlers, self._id],
                pool="solo",
                concurrency=1,
                quiet=True,
                without_gossip=True,
                without_mingle=True,
                without_heartbeat=True,
            ).start()
        finally:
            self._loops.finish()
            with suppress(UnavailableError):
                queues.check_out(self._database, self._id)

    def _begin(self) -> None:
        # One service's sweeper must be quick, to notice that a study has gone quiet; the others only back it up.
        self._loops.repeat(self._dispatcher.wake_new, SWEEP_S if "ingestion" in self._handlers else 1.0)
        self._loops.repeat(self._dispatcher.wake_lost, 1.0)
        self._loops.repeat(self._beat, BEAT_S)
        self._ready()

    def _work(self) -> None:
        """The database says whose turn it is, so no message has to overtake another."""
        self._busy = True
        try:
            with suppress(UnavailableError, OperationalError):  # the sweeper will see to it
                for job in jobs.next_woken(self._database, list(self._handlers)):
                    handler = self._handlers[job.stage]
                    if run_job(self._database, job.stage, job.subject, handler, self._settings.lease_s):
                        break
                self._dispatcher.wake_new()
        finally:
            self._busy, self._unanswered = False, 0

    def _beat(self) -> None:
        """Celery can reconnect to a restarted Redis and yet consume nothing, so an idle worker writes to itself."""
        if self._unanswered >= MOST_UNANSWERED and not self._busy:
            log.error("worker takes no messages, so it is ended")
            os._exit(1)  # the supervisor starts another
        is_consuming = self._busy or not self._unanswered
        if not self._busy:
            self._unanswered += 1
            try:
                self._app.send_task(PING, queue=self._id)
            except Exception:
                self._unanswered = min(self._unanswered, 1)  # a broker that is down is not this worker's fault
                raise
        if is_consuming:
            delivers = [deliveries.STAGE] if "reporting" in self._handlers else []
            queues.check_in(self._database, self._id, [*self._handlers, *delivers])
            self._ready()
