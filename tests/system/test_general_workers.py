"""`readroom run worker`, which takes every stage's jobs."""

from shared.cases.database import Database
from shared.cases.queues import queues
from tests.support.readroom import Readroom
from tests.support.results import bleed
from tests.support.servers import Pacs, Redis


def test_it_reads_and_delivers_what_the_ingestion_service_takes_in(tmp_path):
    database_url = f"sqlite:///{tmp_path}/readroom.db"
    with Redis() as broker, Pacs() as pacs:
        settings = {"broker_url": broker.start().url, "database_url": database_url, "store_url": tmp_path / "objects"}
        settings |= {"send_to": pacs.start().address, "threads": 1, "quiet_s": 0}
        with Readroom("run", "ingestion", **settings) as listener, Readroom("run", "worker", **settings) as worker:
            worker.launch()
            assert listener.start().push(scan := bleed()) == 0
            assert "suspected" in pacs.await_results(scan[0].StudyInstanceUID)[0].SeriesDescription
            assert [queue.workers for queue in queues(Database(database_url))][1:] == [1] * 6
