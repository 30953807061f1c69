"""A worker whose Redis dies while it has a job in hand."""

import signal
import sys
import time

from shared.cases import jobs
from shared.cases.database import Database
from shared.cases.queues import queues
from tests.support.servers import Redis, Server
from tests.support.waiting import until

WORKER = """
import pathlib, time
from shared.cases import jobs
from shared.cases.database import Database
from shared.queue.worker import Worker
from shared.settings import Settings

def handle(job):
    print("began", job.subject, flush=True)
    while not pathlib.Path("go on").exists():
        time.sleep(0.05)
    with jobs.finishing(database, job):
        pass

database = Database(Settings().database)
Worker(Settings(), database, {"ingestion": handle}, lambda: None).consume()
"""


class BareWorker(Server):
    """It has no supervisor to start it again."""

    def command(self):
        return [sys.executable, "-c", WORKER]


def test_it_takes_messages_again_though_it_could_not_acknowledge_one():
    with Redis() as broker, BareWorker() as worker:
        database = Database(f"sqlite:///{worker.folder}/readroom.db")
        database.migrate()
        worker.environment = {"READROOM_BROKER_URL": broker.start().url, "READROOM_DATA_DIR": str(worker.folder)}
        worker.launch()

        def give(subject):
            with database.writing() as connection:
                jobs.schedule(connection, "ingestion", subject)
            until(lambda: f"began {subject}" in worker.log or worker.process.poll() is not None, "the job")
            assert worker.process.poll() is None, worker.log

        give("first")
        broker.stop(signal.SIGKILL)
        (worker.folder / "go on").touch()
        until(lambda: queues(database)[0].done, "the job to end")
        time.sleep(0.5)  # for the acknowledgement to fail, which leaves no trace
        broker.start()
        give("second")
