"""The sweeper sends the messages that no worker sends when it finishes a job.

They are for jobs that the listener, the web server or a command made, that have come due, whose lease ran out, or whose
message was lost. Every worker stands for election, and one sweeps.
"""

import time

from shared.cases import deliveries, jobs
from shared.cases.database import Database
from shared.queue.broker import Broker
from shared.queue.election import Election

TERM_S = 2.0
SWEEP_S = 0.1
EMBEDDED_SWEEP_S = 0.05
LOST_AFTER_S = 3.0  # since a job's message was sent, if its queue is empty
LOST_CHECK_S = 1.0
SENDERS_WAKE_S = 0.25  # a delivery that stays due, as in an outage, wakes senders no more often than this


class Sweeper:
    """Sweeps while this worker leads. With nothing to wake, a sweep is one query."""

    def __init__(self, broker: Broker, database: Database) -> None:
        self.election = Election(broker, "sweeper", TERM_S)
        self._broker = broker
        self._database = database
        self._every_s = EMBEDDED_SWEEP_S if broker.is_embedded else SWEEP_S
        self._last_at: dict[str, float] = {}

    def step(self) -> float:
        """Campaigns, sweeps if this worker leads, and returns the seconds until the next step.

        Both are done on one thread, so that a sweeper that hangs stops leading.
        """
        if not self.election.is_leader or self._is_time_to("campaign", self.election.campaign_s):
            self.election.campaign()
        if not self.election.is_leader:
            return self.election.campaign_s
        try:
            return self._sweep()
        except Exception:
            self.election.resign()  # another worker may still reach the database
            raise

    def _sweep(self) -> float:
        """Returns the seconds until the next sweep, which comes early if a job is due before it."""
        backlogs = jobs.backlogs(self._database)
        now = time.time()
        checks_for_loss = self._is_time_to("check for loss", LOST_CHECK_S)
        for backlog in backlogs:
            if backlog.stage == deliveries.STAGE:
                is_due = min(backlog.first_due_at, backlog.first_woken_at) <= now
                if is_due and self._is_time_to("wake senders", SENDERS_WAKE_S):
                    self._broker.wake([backlog.stage])
                continue
            is_late = checks_for_loss and backlog.first_woken_at < now - LOST_AFTER_S
            if is_late and self._broker.depth(backlog.stage) == 0:
                jobs.forget_messages(self._database, backlog.stage, sent_before=now - LOST_AFTER_S)
                self._wake(backlog.stage)
            elif backlog.first_due_at <= now:
                self._wake(backlog.stage)
        upcoming = [backlog.first_due_at for backlog in backlogs if backlog.first_due_at > now]
        return max(0.0, min([now + self._every_s, *upcoming]) - time.time())

    def _wake(self, stage: str) -> None:
        self._broker.wake([stage] * jobs.mark_woken(self._database, stage))

    def _is_time_to(self, task: str, every_s: float) -> bool:
        """Returns True at most once in `every_s` seconds for each task."""
        now = time.monotonic()
        if now < self._last_at.get(task, -every_s) + every_s:
            return False
        self._last_at[task] = now
        return True
