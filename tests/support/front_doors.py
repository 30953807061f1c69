"""Readroom's stores, listener and HTTP application inside the test's own process. Jobs run when the test says so."""

import io
from contextlib import ExitStack
from functools import cached_property

from pynetdicom import AE

from services.ingestion.listener import open_listener
from services.runtime.handlers import Stages
from services.runtime.roles import web_app
from shared.cases import revisions, tables
from shared.cases.database import Database
from shared.cases.listing import list_cases
from shared.objects import open_store
from shared.queue.leases import run_job
from shared.settings import Settings
from shared.stages import STAGES
from tests.support.due_jobs import due_jobs
from tests.support.waiting import free_port

TOKEN = "test-token"


class FrontDoors(ExitStack):
    def __init__(self, folder, **settings):
        super().__init__()
        folder.mkdir(exist_ok=True)
        defaults = {"data_dir": folder, "api_token": TOKEN, "dicom_port": free_port(), "quiet_s": 0}
        self.settings = Settings(**defaults | settings)
        self.database, self.store = Database(self.settings.database), open_store(self.settings.store)
        self.database.migrate()
        self.callback(self.database.close)
        self._handlers = {}

    @cached_property
    def http(self):
        client = web_app(self.settings).test_client()
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {TOKEN}"
        return client

    @cached_property
    def listener(self):
        listener = open_listener(self.settings, self.database, self.store)
        listener.start()
        self.callback(listener.shutdown)
        return listener

    @property
    def port(self):
        return self.listener.server_address[1]

    def upload(self, files):
        return self.http.post(
            "/api/v1/cases", data={"file": [(io.BytesIO(data), name) for name, data in files.items()]}
        )

    def associate(self, *contexts, calling="CT1", **options):
        """Each context is a SOP class and its transfer syntaxes."""
        sender = AE(calling)
        for context in contexts:
            sender.add_requested_context(*context)
        association = sender.associate("127.0.0.1", self.port, ae_title="READROOM", **options)
        self.callback(association.release)
        return association

    def handler(self, stage):
        if stage not in self._handlers:
            self._handlers[stage] = Stages(self.settings, self.database, self.store).handler(stage)
        return self._handlers[stage]

    def work(self, stages=STAGES):
        """Run the jobs that are due. Returns how many there were."""
        count = 0
        while due := due_jobs(self.database, list(stages)):
            for job in due:
                run_job(self.database, job.stage, job.subject, self.handler(job.stage), 60)
            count += len(due)
        return count

    def chosen(self):
        """Each case's current revision, oldest case first, once ingestion has looked at the studies that are due."""
        self.work(["ingestion"])
        with self.database.reading() as connection:
            numbers = dict(
                connection.execute(tables.cases.select().with_only_columns(*tables.cases.c["id", "revision"])).all()
            )
        listed = [case.id for case in list_cases(self.database)[::-1] if numbers[case.id]]
        return [revisions.load(self.database, f"{case_id}-{numbers[case_id]}")[0] for case_id in listed]
