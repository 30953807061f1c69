"""What one study costs each part of a distributed system."""

import statistics
import time
from collections import Counter
from dataclasses import dataclass

import redis
from pydicom import Dataset
from sqlalchemy import text

from benchmarks.front_doors.sending import await_idle, new_study, seconds_to_picture
from benchmarks.front_doors.systems import Stores, cpu_seconds, resident_mb, written_mb
from shared.cases.listing import list_cases
from shared.stages import STAGES

STUDIES = 4
IDLE_S = 4
KEPT = ("studies", "images", "cases", "revisions", "deliveries", "outcomes")
DATABASE_COUNTERS = """
    SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS writes,
           (pg_current_wal_insert_lsn() - '0/0') / 1e6 AS log_mb"""


@dataclass(frozen=True)
class Costs:
    """What a study and an idle second cost, and what each service holds."""

    studies: dict[str, dict[str, float]]  # by exam: each counter's rise for one study, less that of the idle system
    idle: dict[str, float]  # each counter's rise in a second
    peak_mb: dict[str, float]  # by stage
    connections: float  # to the database, of each service


class Meter:
    """Runs every service, and counts what they use. A counter named after a service or a store is its CPU seconds."""

    def __init__(self, stores: Stores) -> None:
        self.stores = stores
        self.services = dict(zip(STAGES, stores.run(*STAGES), strict=True))
        self._redis = redis.Redis.from_url(stores.redis.url)
        self._sent = 0

    def read(self, images: list[Dataset]) -> None:
        """Sends the images as a new study, and waits until the system is idle again."""
        seconds_to_picture(new_study(images), self.services["ingestion"].dicom_port, self.stores.pacs)
        self._sent += 1
        await_idle(self.stores.database, self._sent)

    def counters(self) -> Counter[str]:
        """Returns every counter's present value."""
        stores = self.stores
        commands = self._redis.info("commandstats")
        servers = {**self.services, "Redis": stores.redis, "PostgreSQL": stores.postgres, "MinIO": stores.minio}
        found = Counter({name: cpu_seconds(server) for name, server in servers.items()})
        found["messages"] = commands.get("cmdstat_lpush", {}).get("calls", 0)
        found["written_mb"] = written_mb(stores.minio)
        objects = (stores.minio.folder / "data/readroom").rglob("*")
        found["objects_mb"] = sum(path.stat().st_size for path in objects if path.is_file()) / 1e6
        with stores.database.reading() as connection:
            counted = connection.execute(text(DATABASE_COUNTERS)).mappings().one()
            found.update({name: float(value) for name, value in counted.items()})
            for name in KEPT:
                sizes = f"SELECT count(*), coalesce(sum(pg_column_size(t.*)), 0) FROM {name} t"
                rows, size = connection.execute(text(sizes)).one()
                found.update(rows=rows, rows_kb=size / 1e3)
        found["seconds"] = time.monotonic()
        return found


def measure(exams: dict[str, list[Dataset]]) -> Costs:
    """Starts a distributed system, and returns its costs for each exam."""
    with Stores() as stores:
        meter = Meter(stores)
        studies = {}
        for images in exams.values():
            meter.read(images)
        before = meter.counters()
        time.sleep(IDLE_S)
        after = meter.counters()
        idle = {name: (after[name] - before[name]) / (after["seconds"] - before["seconds"]) for name in after}
        for exam, images in exams.items():
            before = after
            for _ in range(STUDIES):
                meter.read(images)
            after = meter.counters()
            seconds = after["seconds"] - before["seconds"]
            studies[exam] = {name: max(0, after[name] - before[name] - idle[name] * seconds) / STUDIES for name in idle}
            timings = [case.report["timings"] for case in list_cases(stores.database, limit=STUDIES)]
            studies[exam] |= {f"in {stage}": statistics.mean(each[stage] for each in timings) for stage in STAGES}
        with stores.database.reading() as connection:
            others = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
            connections = connection.scalar(text(others)) / len(STAGES)
        peak_mb = {stage: resident_mb(server, "VmHWM") for stage, server in meter.services.items()}
        return Costs(studies, idle, peak_mb, connections)
