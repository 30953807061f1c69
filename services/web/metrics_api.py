"""Metrics for Prometheus. They come from the database, so any web process gives those of the whole installation."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from flask import Blueprint, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from services.web.openapi import documented
from shared.cases.database import Database
from shared.cases.disk import DAY_S
from shared.cases.status import Status, status
from shared.records.report import Outcome
from shared.settings import Settings

# Each metric's kind, name, field of a queue, and help text.
BY_STAGE = (
    (GaugeMetricFamily, "queue_depth", "depth", "Jobs that wait."),
    (GaugeMetricFamily, "queue_running", "running", "Jobs that a worker holds."),
    (GaugeMetricFamily, "queue_oldest_wait_seconds", "oldest_wait_s", "How long the oldest job has waited."),
    (GaugeMetricFamily, "queue_paused", "paused", "Whether an operator has paused the stage."),
    (GaugeMetricFamily, "workers", "workers", "Workers that are taking work."),
    (CounterMetricFamily, "jobs_done", "done", "Jobs that were finished."),
    (CounterMetricFamily, "attempts_failed", "failed", "Attempts that failed, or whose worker died."),
)


@dataclass
class StatusCollector(Collector):
    """Presents the installation's status as Prometheus metrics."""

    status: Status

    def collect(self) -> Iterator[Metric]:
        """Yields each family of metrics."""
        for kind, name, field, meaning in BY_STAGE:
            family = kind(f"readroom_{name}", meaning, labels=["stage"])
            for queue in self.status.queues:
                family.add_metric([queue.stage], getattr(queue, field))
            yield family
        outcomes = GaugeMetricFamily("readroom_recent_cases", "Cases reported in the last day.", labels=["outcome"])
        for outcome in get_args(Outcome):
            outcomes.add_metric([outcome], self.status.outcomes.get(outcome, 0))
        yield outcomes
        undelivered = GaugeMetricFamily(
            "readroom_undelivered", "Objects and alerts that a destination lacks.", labels=["destination", "state"]
        )
        counts = Counter[tuple[str, str]]()
        for entry in self.status.undelivered:  # one for each cause
            counts[entry.destination, entry.state] += entry.count
        for labels, count in counts.items():
            undelivered.add_metric(labels, count)
        yield undelivered
        refused = GaugeMetricFamily(
            "readroom_refused_cases", "Cases whose picture, or all, a destination refused.", labels=["destination"]
        )
        for destination, count in self.status.without_result.items():
            refused.add_metric([destination], count)
        yield refused
        full_in_s = self.status.disk_days_left and self.status.disk_days_left * DAY_S
        for name, value, meaning in (
            ("failed_cases", self.status.failed_cases, "Cases that failed and have not been retried."),
            ("last_image_timestamp_seconds", self.status.last_image_at, "When the last image came."),
            ("disk_free_bytes", self.status.disk_free_bytes, "Free space where the store is a folder."),
            ("disk_size_bytes", self.status.disk_bytes, "The size of that disk."),
            ("disk_full_in_seconds", full_in_s, "The time until it is full, while it is filling."),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"readroom_{name}", meaning, value)


def metrics_api(settings: Settings, database: Database) -> Blueprint:
    """Returns the blueprint of `/metrics`."""
    api = Blueprint("metrics", __name__)

    @api.get("/metrics")
    @documented(replies={200: {"text/plain": {"type": "string"}}})
    def metrics() -> Response:
        """Get the queues' and deliveries' figures, in Prometheus's text format."""
        return Response(
            generate_latest(StatusCollector(status(database, settings))), content_type=CONTENT_TYPE_PLAIN_0_0_4
        )

    return api
