"""The faults. Each is a context manager that takes the trial, and lasts as long as its context."""

import errno
import signal
from contextlib import contextmanager

import redis

from shared.stages import STAGES
from tests.support.waiting import is_listening, until


def killed(servers, stage=None, how=signal.SIGKILL):
    """Returns a fault that kills these servers, once `stage` has work.

    It ends when they are launched again, so their start counts towards the time to resume.
    """

    @contextmanager
    def fault(trial):
        trial.await_work(stage)
        for server in servers:
            server.stop(how)
        yield
        for server in servers:
            ports = [server.port, getattr(server, "dicom_port", server.port)]
            until(lambda ports=ports: not any(map(is_listening, ports)), "the ports")
            server.launch()

    return fault


@contextmanager
def redis_wiped(trial):
    """Empties Redis while a worker holds a job."""
    trial.await_work()
    redis.Redis.from_url(trial.site.broker.url).flushall()
    yield


@contextmanager
def poison(trial):
    """Sends a study that kills the worker which reads it."""
    trial.send_poison()
    yield


def disk_full(folder):
    """Returns a fault that fills the file system which holds `folder`."""

    @contextmanager
    def fault(trial):
        trial.await_work()
        filler = folder / "filler"
        with filler.open("wb", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        yield
        filler.unlink()

    return fault


def of_distributed(site):
    """Returns every fault of a distributed installation, by name."""
    services = {stage: [site.services[stage]] for stage in STAGES}
    services["segmentation"].append(site.services["second"])
    return {
        "listener killed": killed(services.pop("ingestion")),  # with the ingestion worker
        **{f"{stage} killed": killed(servers, stage) for stage, servers in services.items()},
        "Redis killed, and started empty": killed([site.broker]),
        "Redis wiped": redis_wiped,
        "PostgreSQL crashed": killed([site.postgres], how=signal.SIGQUIT),
        "MinIO killed": killed([site.store]),
        "PACS away": killed([site.pacs], "delivery"),
        "poison study": poison,
    }
