"""A worker process: Celery consuming its services' queues, one job at a time, with its chores beside it."""

import os
import uuid
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

from celery import Task, signals
from celery.exceptions import SecurityWarning

from shared.cases import deliveries, jobs, queues
from shared.cases.database import Database
from shared.errors import UnavailableError
from shared.logs import log
from shared.queue.broker import PING, WAKE, Broker
from shared.queue.election import Election
from shared.queue.leases import Handler, run_claimed
from shared.queue.loops import Loops
from shared.queue.sweeper import Sweeper
from shared.settings import Settings

HEARTBEAT_S = 5.0
MOST_UNANSWERED = 3


class Worker:
    """Runs jobs with the stages' handlers, and calls `ready` every few seconds while messages really reach it.

    Each of the `senders` sends the deliveries that are due. It is called on a thread of its own when there may be some.
    """

    def __init__(
        self,
        settings: Settings,
        database: Database,
        handlers: dict[str, Handler],
        ready: Callable[[], None],
        senders: Sequence[Callable[[], None]] = (),
    ) -> None:
        self._lease_s = settings.lease_s
        self._database = database
        self._handlers = handlers
        self._ready = ready
        self._id = f"worker-{uuid.uuid4().hex}"
        self._broker = Broker(settings)
        self._sweeper = Sweeper(self._broker, database)
        self._elections = [self._sweeper.election]
        self._loops = Loops()
        self._sender_triggers = [self._loops.on_demand(sender) for sender in senders]
        self._is_busy = False
        self._unanswered = 0
        database.after_commit = self._announce

    def add_chore(self, name: str, action: Callable[[], object], every_s: float) -> None:
        """Has one of the workers that add a chore of this name repeat it. It must be safe to break off at any point."""
        election = Election(self._broker, name)
        self._elections.append(election)
        self._loops.repeat(election.campaign, election.campaign_s)  # on its own thread: the action may outlast a term
        Loops().repeat_as_leader(election, action, every_s)  # not among those that `close` waits for

    def consume(self) -> None:
        """Takes jobs until the process is told to stop, and finishes the job and the deliveries in hand first."""

        def wake(task: Task) -> None:
            self._work(task.request.delivery_info["routing_key"])

        def ping() -> None:
            self._unanswered = 0

        app = self._broker.app
        app.task(name=WAKE, shared=False, lazy=False, bind=True)(wake)
        app.task(name=PING, shared=False, lazy=False)(ping)
        signals.worker_ready.connect(lambda **_: self._begin(), weak=False)
        signals.setup_logging.connect(lambda **_: None, weak=False)  # any receiver keeps Celery from configuring it
        warnings.filterwarnings("ignore", category=SecurityWarning)  # about root and pickle; messages are JSON
        if self._sender_triggers:
            Loops().repeat(self._wake_senders, 0)
        app.Worker(
            queues=[*self._handlers, self._id],
            pool="solo",
            concurrency=1,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()

    def close(self) -> None:
        """Waits for the senders, hands this worker's chores to the others, and signs off."""
        self._loops.finish()
        for election in self._elections:
            election.resign()
        with suppress(UnavailableError):
            queues.check_out(self._database, self._id)

    def _begin(self) -> None:
        self._loops.run(self._sweeper.step, "sweep")
        self._loops.repeat(self._beat, HEARTBEAT_S)
        self._ready()

    def _announce(self, stages: list[str]) -> None:
        """Sends a message for each job that this process has just made."""
        with suppress(UnavailableError):  # the sweeper will find that they were lost
            self._broker.wake(stages)

    def _work(self, queue: str) -> None:
        """Runs one job for one message. The database says whose turn it is, so no message has to overtake another."""
        self._is_busy = True
        try:
            with suppress(UnavailableError):  # the sweeper will send another message
                job = jobs.claim_next(self._database, list(self._handlers), self._lease_s)
                if job:
                    self._broker.move_message(job.stage, to=queue)
                    run_claimed(self._database, job, self._handlers[job.stage], self._lease_s)
        finally:
            self._is_busy = False
            self._unanswered = 0

    def _wake_senders(self) -> None:
        """Waits until there are deliveries, and wakes the senders. While Redis is down, each try wakes them."""
        is_due = True
        try:
            is_due = self._broker.await_deliveries()
        finally:
            if is_due:
                for trigger in self._sender_triggers:
                    trigger.set()

    def _beat(self) -> None:
        """Checks in if messages reach this worker.

        Celery can reconnect to a restarted Redis and yet consume nothing, so an idle worker sends itself a message.
        """
        if self._unanswered >= MOST_UNANSWERED and not self._is_busy:
            log.error("worker takes no messages, so it is ended")
            os._exit(1)  # the supervisor starts another
        is_consuming = self._is_busy or not self._unanswered
        if not self._is_busy:
            self._unanswered += 1
            try:
                self._broker.app.send_task(PING, queue=self._id)
            except Exception:
                self._unanswered = min(self._unanswered, 1)  # a broker that is down is not this worker's fault
                raise
        if is_consuming:
            delivers = [deliveries.STAGE] if "reporting" in self._handlers else []
            queues.check_in(self._database, self._id, [*self._handlers, *delivers])
            self._ready()
        if self._sweeper.election.is_leader:
            queues.take_sample(self._database)
