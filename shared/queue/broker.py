"""Celery: one queue per service. A message says that there is a job to take, and holds nothing else."""

import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from celery import Celery
from kombu.exceptions import ChannelError, OperationalError
from redis import AuthenticationError, Redis, RedisError

from shared.cases import deliveries
from shared.errors import MisconfiguredError, UnavailableError
from shared.settings import Settings

WAKE = "readroom.wake"
PING = "readroom.ping"
DELIVERIES_KEY = "readroom.deliveries"
DELIVERIES_WAIT_S = 5  # less than the socket's time limit
REDIS_OPTIONS = {
    "socket_connect_timeout": 3,
    "socket_timeout": 10,
    "socket_keepalive": True,
    "health_check_interval": 5,
}
CELERY_URL_VARIABLES = ("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL")


def celery_app(settings: Settings) -> Celery:
    """Returns a Celery application for the broker in the settings. It has no tasks yet, and does not connect."""
    url = "memory://localhost/" if settings.embedded else settings.broker_url.get_secret_value()
    for name in CELERY_URL_VARIABLES:  # set for another program, they would overrule the setting
        os.environ.pop(name, None)
    app = Celery("readroom", broker=url, set_as_current=False)
    app.conf.update(
        broker_transport_options={"polling_interval": 0.005} if settings.embedded else REDIS_OPTIONS,
        # kombu checks no certificate unless told to. Any `ssl_` option in the URL takes the place of this, and then
        # the Redis client's defaults hold, which check both the certificate and the host's name.
        broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss://") else False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        task_publish_retry=False,
        task_ignore_result=True,
        # No limit: under one, an acknowledgement that fails as Redis dies stops the worker for good. The solo pool
        # asks for no message while it works, so a busy worker still holds back nothing that an idle one could take.
        worker_prefetch_multiplier=0,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
    )
    return app


def reach_broker(settings: Settings) -> None:
    """Connects to Redis as a worker does, and raises UnavailableError with the cause if that fails."""
    try:
        with celery_app(settings).connection_for_write() as connection:
            connection.ensure_connection(max_retries=0, reraise_as_library_errors=False)
    except AuthenticationError as error:
        raise MisconfiguredError("Redis refused the user or the password in `broker_url`") from error
    except (RedisError, OSError) as error:
        if isinstance(untrusted := error.__context__, ssl.SSLCertVerificationError):
            raise MisconfiguredError(
                f"Redis's TLS certificate is not trusted ({untrusted.verify_message}). In `broker_url`, use the host "
                "name that it has, and name its issuer's certificate with ?ssl_ca_certs=FILE"
            ) from error
        raise UnavailableError(f"Redis cannot be reached: {error}") from error
    except (KeyError, TypeError, ValueError) as error:  # its message could quote the password
        raise MisconfiguredError("`broker_url` has a port, database number or option that is not valid") from error


class Broker:
    """One process's messages to the workers. An outage of Redis is raised as UnavailableError.

    A delivery's message is not a Celery task. It goes to a thread that does nothing else, so it never waits for a job.
    """

    def __init__(self, settings: Settings) -> None:
        self.app = celery_app(settings)
        self.is_embedded = settings.embedded
        self._has_deliveries = threading.Event()  # in place of the list in Redis, if embedded

    def wake(self, stages: list[str]) -> None:
        """Sends one message for each entry, to that stage's queue. Any number of deliveries need only one."""
        if deliveries.STAGE in stages:
            self._announce_deliveries()
        with _reaching_redis():
            for stage in stages:
                if stage != deliveries.STAGE:
                    self.app.send_task(WAKE, queue=stage)

    def move_message(self, stage: str, to: str) -> None:
        """Moves a message from one queue to another, for a worker that spent one of `to` on a job of `stage`.

        Each queue then still has a message for each of its jobs, as workers of a single stage and autoscalers need.
        """
        if stage != to and not self.is_embedded:
            with suppress(UnavailableError), self.redis() as client:
                client.rpop(stage)
                self.app.send_task(WAKE, queue=to)

    def depth(self, stage: str) -> int:
        """Returns the number of messages in the stage's queue."""
        if not self.is_embedded:
            with self.redis() as client:
                return int(client.llen(stage))
        with self.app.connection_for_write() as connection, suppress(ChannelError):  # if nobody has declared it
            return int(connection.default_channel.queue_declare(stage, passive=True).message_count)
        return 0

    def await_deliveries(self) -> bool:
        """Waits a few seconds for a message that deliveries are due, and returns whether one came."""
        if self.is_embedded:
            has_come = self._has_deliveries.wait(DELIVERIES_WAIT_S)
            if has_come:
                self._has_deliveries.clear()
            return has_come
        with self.redis() as client:
            return bool(client.brpop([DELIVERIES_KEY], DELIVERIES_WAIT_S))

    @contextmanager
    def redis(self) -> Iterator[Redis]:
        """Yields a client of the broker's Redis."""
        with _reaching_redis():
            yield self._client

    @cached_property
    def _client(self) -> Redis:
        """Returns a client on Celery's own kind of pool, so that both read the URL's options in the same way."""
        with self.app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            return Redis(connection_pool=connection.default_channel.pool)

    def _announce_deliveries(self) -> None:
        if self.is_embedded:
            self._has_deliveries.set()
            return
        with self.redis() as client:
            together = client.pipeline()
            together.lpush(DELIVERIES_KEY, "")
            together.ltrim(DELIVERIES_KEY, 0, 0)  # the sweeper repeats it for as long as any is due
            together.execute()


@contextmanager
def _reaching_redis() -> Iterator[None]:
    try:
        yield
    except (RedisError, OperationalError) as error:
        raise UnavailableError("Redis cannot be reached, or refuses commands") from error
