"""Celery: one queue per service. A message says that there is a job to take, and holds nothing else."""

import os
import ssl
import time
from contextlib import suppress

import redis
from celery import Celery
from kombu.exceptions import ChannelError

from shared.cases import jobs
from shared.cases.database import Database
from shared.errors import MisconfiguredError, UnavailableError
from shared.settings import Settings

LOST_AFTER_S = 3.0  # when the queue is empty
OVERDUE_AFTER_S = 600.0  # when it is not
WAKE, PING = "readroom.wake", "readroom.ping"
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
    except redis.AuthenticationError as error:
        raise MisconfiguredError("Redis refused the user or the password in `broker_url`") from error
    except (redis.RedisError, OSError) as error:
        if isinstance(untrusted := error.__context__, ssl.SSLCertVerificationError):
            raise MisconfiguredError(
                f"Redis's TLS certificate is not trusted ({untrusted.verify_message}). In `broker_url`, use the host "
                "name that it has, and name its issuer's certificate with ?ssl_ca_certs=FILE"
            ) from error
        raise UnavailableError(f"Redis cannot be reached: {error}") from error
    except (KeyError, TypeError, ValueError) as error:  # its message could quote the password
        raise MisconfiguredError("`broker_url` has a port, database number or option that is not valid") from error


class Dispatcher:
    """Sends a message for each due job of `stages`. Any number may run at once."""

    def __init__(self, app: Celery, database: Database, stages: list[str]) -> None:
        self._app, self._database, self._stages = app, database, stages

    def wake_new(self) -> None:
        """Sends a message for each job that is new, has come due, or whose lease ran out."""
        self._wake(jobs.due(self._database, self._stages, woken_before=time.time() - OVERDUE_AFTER_S))

    def wake_lost(self) -> None:
        """Sends another message for each job that was never claimed, although its queue has run empty."""
        before = time.time() - LOST_AFTER_S
        for stage in self._stages:
            is_late = any((job.woken_at or 0) < before for job in jobs.next_woken(self._database, [stage]))
            if is_late and self.depth(stage) == 0:
                self._wake(jobs.due(self._database, [stage], woken_before=before))

    def depth(self, stage: str) -> int:
        """Returns the number of messages in the stage's queue."""
        with self._app.connection_for_write() as connection, suppress(ChannelError):  # Redis drops an empty list
            connection.ensure_connection(max_retries=0)
            return int(connection.default_channel.queue_declare(stage, passive=True).message_count)
        return 0

    def _wake(self, waiting: list[jobs.Waiting]) -> None:
        for job in waiting:
            if jobs.mark_woken(self._database, job):
                self._app.send_task(WAKE, queue=job.stage)
