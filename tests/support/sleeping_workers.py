"""Real workers, with their senders and chores, whose stages only sleep. They are forked after the imports."""

import multiprocessing
import os
import time
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

from services.runtime import roles
from services.runtime.handlers import Stages
from shared.cases import jobs
from shared.logs import configure_logging
from shared.stages import STAGES

# What a worker would otherwise import for itself, once it has been forked.
PRELOADED = [
    __name__,
    *("celery.apps.worker", "celery.app.amqp", "celery.app.log", "celery.worker.consumer", "celery.concurrency.solo"),
    *("celery.backends.base", "celery.worker.strategy", "kombu.transport.redis", "psycopg"),
    *("services.ingestion.undated_cases", "services.reporting.delivery", "services.runtime.retention"),
    *("celery.app.control", "celery.events", "celery.fixups.django", "celery.worker.components", "billiard.pool"),
    *("shared.cases.undelivered", "shared.objects.folder", "shared.queue.worker"),
]


def _sleep_and_pass_on(database, sleep_s, job):
    time.sleep(sleep_s)
    with jobs.finishing(database, job, job.subject) as connection:
        if job.stage != STAGES[-1]:
            jobs.schedule(connection, STAGES[STAGES.index(job.stage) + 1], job.subject)


def _play(role, settings, sleep_s, log_file):
    os.dup2(os.open(log_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    configure_logging()
    with patch.object(Stages, "handler", lambda stages, _: partial(_sleep_and_pass_on, stages.database, sleep_s)):
        role(settings, lambda: None)


class SleepingWorkers(ExitStack):
    def __init__(self, settings, sleep_s):
        super().__init__()
        self.settings, self.processes, self._sleep_s = settings, [], sleep_s
        self.log_file = settings.data_dir / "workers.log"
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(PRELOADED)

    def add(self, count=1, stages=STAGES):
        return [self.start(partial(roles.worker, list(stages))) for _ in range(count)]

    def start(self, role):
        process = self._context.Process(target=_play, args=(role, self.settings, self._sleep_s, self.log_file))
        process.start()
        self.processes.append(process)
        self.callback(process.join)
        self.callback(process.kill)
        return process
