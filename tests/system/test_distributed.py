"""The commands that docker-compose.yml names, as separate processes on real Redis, PostgreSQL and MinIO."""

import json
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import redis

from shared.settings import Settings
from shared.stages import STAGES
from tests.support.programs import program
from tests.support.readroom import Readroom
from tests.support.scans import head, real_series
from tests.support.servers import Minio, Postgres, Redis
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def compose():
    command = [program("docker-compose"), "--file", ROOT / "docker-compose.yml", "config", "--format", "json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["services"]


@pytest.fixture(scope="module")
def system(compose, pacs):
    with ExitStack() as stack:
        broker, database, store = (stack.enter_context(kind()).launch() for kind in (Redis, Postgres, Minio))
        settings = {"broker_url": broker.url, "database_url": database.url, "store_url": store.url}
        settings |= {"send_to": pacs.address, "quiet_s": 0.3, "lease_s": 4, "threads": 1}

        def launch(service):
            return stack.enter_context(Readroom(*compose[service]["command"][1:], **settings)).launch()

        services = {name: launch(name) for name in (*STAGES, "web")} | {"second": launch("segmentation")}
        for server in (broker, database, store, *services.values()):
            server.wait()
        yield SimpleNamespace(broker=broker, database=database, store=store, **services)
        for service in services.values():
            service.process.terminate()  # all at once; the stack then waits for each


def test_compose_names_every_service_and_publishes_two(compose):
    for name in (*STAGES, "web"):
        assert compose[name]["command"] == ["readroom", "run", name]
    assert {"redis", "postgres", "s3"} <= compose.keys()
    assert {name for name, service in compose.items() if service.get("ports")} == {"ingestion", "web"}


def test_generated_secrets_are_settings_and_are_kept(tmp_path):
    def generated():
        subprocess.run(["sh", ROOT / "deploy/make-secrets.sh", tmp_path], check=True)
        return Settings(_secrets_dir=tmp_path)

    first = generated()
    assert f":{(tmp_path / 'postgres-password').read_text()}@postgres" in first.database
    assert len(first.api_token.get_secret_value()) == 48
    assert generated() == first


def test_two_workers_share_the_studies_and_each_is_read_once(system, pacs):
    scans = [head(), head(None), head(), head(None)]
    assert system.ingestion.push([image for scan in scans for image in scan]) == 0
    for scan, outcome in zip(scans, ["suspected", "nothing detected"] * 2, strict=True):
        assert outcome in pacs.await_results(scan[0].StudyInstanceUID)[0].SeriesDescription
        assert [case["report"]["revision"] for case in system.web.cases(scan[0].StudyInstanceUID)] == [1]
    shares = [worker.log.count("stage done") for worker in (system.segmentation, system.second)]
    assert sum(shares) == 4
    assert min(shares) >= 1


def test_a_real_bleed(system, pacs, real_data):
    scan = real_series(real_data / "dicom/head-bleed")
    assert system.ingestion.push(scan) == 0
    case = system.web.await_case(
        scan[0].StudyInstanceUID, lambda case: [delivery["state"] for delivery in case["deliveries"]] == ["sent"] * 3
    )
    assert case["report"]["outcome"] == "suspected"
    assert "suspected" in pacs.results(scan[0].StudyInstanceUID)[-1].SeriesDescription


def test_work_resumes_after_a_killed_worker_a_wiped_broker_and_restarted_stores(system, pacs):
    scan = head()
    system.clustering.stop(signal.SIGKILL)
    assert system.ingestion.push(scan) == 0
    [message] = until(lambda: redis.Redis.from_url(system.broker.url).lrange("clustering", 0, -1), "the message")
    assert scan[0].StudyInstanceUID.encode() not in message
    assert b"PHANTOM" not in message.upper()

    for server in (system.broker, system.database, system.store):
        server.stop()
    assert system.ingestion.push(head()[:1]) != 0  # refused, since it could not be kept
    for server in (system.broker, system.database, system.store, system.clustering):
        server.start()
    assert "suspected" in pacs.await_results(scan[0].StudyInstanceUID)[0].SeriesDescription
