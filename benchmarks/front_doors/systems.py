"""Installations to measure, and what their processes use."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from shared.cases.database import Database
from tests.support.readroom import Readroom
from tests.support.servers import Minio, Pacs, Postgres, Redis, Server

TICKS_PER_S = os.sysconf("SC_CLK_TCK")


@contextmanager
def serving(**settings: object) -> Iterator[tuple[Readroom, Database]]:
    """Runs `readroom serve`, and yields it with its database."""
    with Readroom("serve", **settings) as server:
        database = Database(f"sqlite:///{server.start().folder}/readroom-data/readroom.db")
        yield server, database
        database.close()


class Stores(ExitStack):
    """Redis, PostgreSQL, MinIO and a PACS, for single-threaded services to run against."""

    def __enter__(self) -> "Stores":
        servers = [self.enter_context(kind()).launch() for kind in (Redis, Postgres, Minio, Pacs)]
        self.redis, self.postgres, self.minio, self.pacs = (server.wait() for server in servers)
        self.database = Database(self.postgres.url)
        self.callback(self.database.close)
        return self

    def run(self, *services: str, outputs: Sequence[str] = ()) -> list[Readroom]:
        """Starts these services, and returns them once they are ready. The PACS gets `outputs`, or the usual ones."""
        settings = {"broker_url": self.redis.url, "database_url": self.postgres.url, "store_url": self.minio.url}
        pacs = {"name": "pacs", "kind": "dicom", "address": self.pacs.address}
        if outputs:
            pacs["send"] = list(outputs)
        settings["destinations"] = json.dumps([pacs])
        servers = [Readroom("run", service, threads=1, **settings) for service in services]
        for server in servers:
            self.enter_context(server).launch()
        self.callback(lambda: [server.process.terminate() for server in servers])  # all at once
        return [server.wait() for server in servers]


def confine(server: Server, core: int) -> None:
    """Keeps all of a server's threads on one core."""
    for process in _processes(server.process.pid):
        for thread in process.glob("task/*"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), {core})


def cpu_seconds(server: Server) -> float:
    """Returns the CPU time of all of a server's processes, including those that have ended."""
    ticks = (stat.rpartition(")")[2].split()[11:15] for stat in _files(server, "stat"))
    return sum(int(count) for counts in ticks for count in counts) / TICKS_PER_S


def resident_mb(server: Server, kind: str = "VmRSS") -> float:
    """Returns the memory of all of a server's processes. With `VmHWM`, it is the sum of their peaks."""
    return _total(server, "status", kind) * 1024 / 1e6


def written_mb(server: Server) -> float:
    """Returns how much a server's processes have written to disk."""
    return _total(server, "io", "write_bytes") / 1e6


def _total(server: Server, file: str, key: str) -> int:
    lines = (line for text in _files(server, file) for line in text.splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


def _files(server: Server, name: str) -> Iterator[str]:
    for process in _processes(server.process.pid):
        with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            yield (process / name).read_text()


def _processes(pid: int) -> Iterator[Path]:
    yield Path(f"/proc/{pid}")
    with suppress(FileNotFoundError, ProcessLookupError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                for child in (thread / "children").read_text().split():
                    yield from _processes(int(child))
