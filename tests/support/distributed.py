"""Every service as a process of its own, on real Redis, PostgreSQL and MinIO."""

import sys
from contextlib import ExitStack
from pathlib import Path

from shared.cases.database import Database
from shared.stages import STAGES
from tests.support.readroom import Readroom
from tests.support.servers import Minio, Postgres, Redis
from tests.support.waiting import free_port


class Poisoned(Readroom):
    def command(self):
        self.environment["PYTHONPATH"] = str(Path(__file__).parents[2])
        return [sys.executable, "-m", "tests.support.poisoned", *super().command()[1:]]


class Distributed(ExitStack):
    """There are two segmentation workers, and the clustering worker dies on the poison study."""

    def __init__(self, pacs, **settings):
        super().__init__()
        self.pacs, self._settings = pacs, {"send_to": pacs.address, "threads": 1} | settings

    def start(self):
        stores = [self.enter_context(kind()).launch() for kind in (Redis, Postgres, Minio)]
        self.broker, self.postgres, self.store = stores
        urls = {"broker_url": self.broker.url, "database_url": self.postgres.url, "store_url": self.store.url}

        def launch(service):
            kind = Poisoned if service == "clustering" else Readroom
            return self.enter_context(kind("run", service, probe_port=free_port(), **urls, **self._settings)).launch()

        self.services = {name: launch(name) for name in (*STAGES, "web")} | {"second": launch("segmentation")}
        self.listener, self.web = self.services["ingestion"], self.services["web"]
        self.database = Database(self.postgres.url)
        self.callback(self.database.close)
        self.callback(lambda: [service.process.terminate() for service in self.services.values()])  # all at once
        for server in (*stores, *self.services.values()):
            server.wait()
        return self
