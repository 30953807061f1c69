"""Every service as a process of its own, on real Redis, PostgreSQL and MinIO. They all start, and migrate, at once."""

import json
import re
import signal
from base64 import b64decode
from contextlib import contextmanager

import pytest
import redis
import requests

from benchmarks.faults import kinds
from benchmarks.faults.trial import Trial, small_study
from shared.cases.queues import queues
from tests.support.distributed import Distributed
from tests.support.scans import head, real_series
from tests.support.servers import Pacs
from tests.support.waiting import until


@pytest.fixture(scope="module")
def pacs():
    with Pacs() as server:
        yield server.start()


@pytest.fixture(scope="module")
def system(pacs):
    with Distributed(pacs, quiet_s=0.3, hold_s=1, lease_s=3) as system:
        yield system.start()


def is_ready(service):
    return requests.get(f"http://127.0.0.1:{service.environment['READROOM_PROBE_PORT']}/readyz", timeout=30).ok


def test_two_workers_share_the_studies_and_each_is_read_once(system, pacs):
    scans = [head(), head(None), head(), head(None)]
    assert system.listener.push([image for scan in scans for image in scan]) == 0
    for scan, outcome in zip(scans, ["suspected", "nothing detected"] * 2, strict=True):
        assert outcome in pacs.await_results(scan[0].StudyInstanceUID)[0].SeriesDescription
        assert [case["report"]["revision"] for case in system.web.cases(scan[0].StudyInstanceUID)] == [1]
    shares = [system.services[name].log.count("stage done") for name in ("segmentation", "second")]
    assert sum(shares) == 4
    assert min(shares) >= 1


def test_a_real_bleed(system, pacs, real_data):
    scan = real_series(real_data / "dicom/head-bleed")
    assert system.listener.push(scan) == 0
    case = system.web.await_case(
        scan[0].StudyInstanceUID, lambda case: [delivery["state"] for delivery in case["deliveries"]] == ["sent"] * 4
    )
    assert case["report"]["outcome"] == "suspected"
    assert "suspected" in pacs.results(scan[0].StudyInstanceUID)[-1].SeriesDescription


def test_a_planted_name_is_in_no_log_metric_or_queue_message(system):
    planted = {"PatientName": "Quixote^Zelda", "PatientID": "QUIXOTE1", "AccessionNumber": "QUIXOTE2"}
    scan = small_study(1, SeriesDescription="Head of Quixote", PatientAge="Quix", **planted)
    broker = redis.Redis.from_url(system.broker.url)
    with broker.monitor() as monitor:
        assert system.listener.push(scan) == 0
        case = system.web.await_case(scan[0].StudyInstanceUID, lambda case: case["deliveries"][0]["state"] == "sent")
        assert system.web.http("POST", "/api/v1/cases", files={"file": ("Quixote.dcm", b"Quixote")}).status_code == 422
        assert system.web.http("GET", "/api/v1/cases/Quixote?patient_id=QUIXOTE1").status_code == 404
        broker.echo("the end")
        commands = list(iter(lambda: monitor.next_command()["command"], "ECHO the end"))

    messages = [command for command in commands if command.startswith("LPUSH")]
    assert any(message.startswith("LPUSH segmentation") for message in messages)
    assert {body for message in messages for body in bodies_of(message)} == {((), ())}
    metrics = system.web.http("GET", "/metrics").text
    assert 'readroom_workers{stage="segmentation"} 2.0' in metrics
    logs = {name: service.log for name, service in system.services.items()}
    assert all(f'"case": "{case["id"]}"' in logs[name] for name in ("ingestion", "clustering", "reporting"))
    for text in (*commands, metrics, *logs.values()):
        assert "quix" not in text.lower()
        assert scan[0].StudyInstanceUID not in text


def bodies_of(message):
    """Each body's arguments and keywords, which are encoded and so would hide a name."""
    return [tuple(map(tuple, json.loads(b64decode(body))[:2])) for body in re.findall(r'"body": "(.*?)"', message)]


def test_the_short_fault_run(system):
    @contextmanager
    def seen_unready(trial):
        until(lambda: not any(map(is_ready, (system.web, system.services["second"]))), "the probes to say no")
        yield

    assert all(map(is_ready, system.services.values()))
    trial, faults = Trial(system, seed=1, kinds=2, draw=small_study), kinds.of_distributed(system)
    names = ["poison study", "preprocessing killed", "listener killed", "PACS away", "Redis killed, and started empty"]
    everything = [*map(faults.get, names), kinds.killed([system.store]), faults["PostgreSQL crashed"], seen_unready]
    trial.round("all at once", everything, count=8, lasting_s=0)

    verdicts = trial.verdicts()
    assert verdicts.pop("failed visibly") == 1
    assert sum(count for verdict, count in verdicts.items() if verdict.startswith("equal")) == 8, verdicts
    assert trial.refusals
    until(lambda: all(map(is_ready, system.services.values())), "the probes to say yes")


def test_a_worker_that_is_told_to_stop_signs_off(system):
    assert system.services["classification"].stop(signal.SIGTERM) == 0
    assert [queue.stage for queue in queues(system.database) if not queue.workers] == ["classification"]
