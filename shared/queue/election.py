"""Electing one of the workers to do a chore.

The leader holds a key in Redis that expires unless it is renewed. That costs the database nothing and needs no session
with it, which a pooler would not keep. When Redis is wiped there may be two leaders for a moment, so a chore must be
safe to run twice at once.
"""

import time
import uuid
from contextlib import suppress
from typing import TYPE_CHECKING

from shared.errors import UnavailableError

if TYPE_CHECKING:
    from shared.queue.broker import Broker

CAMPAIGNS_PER_TERM = 4


class Election:
    """One process's candidacy for one chore. A leader that dies is replaced within a term and a quarter."""

    def __init__(self, broker: "Broker", name: str, term_s: float = 10.0) -> None:
        self.name = name
        self.campaign_s = term_s / CAMPAIGNS_PER_TERM  # how often to call `campaign`
        self._broker = broker
        self._term_s = term_s
        self._key = f"readroom.leader.{name}"
        self._candidate = uuid.uuid4().hex.encode()
        self._leads_until = 0.0

    @property
    def is_leader(self) -> bool:
        """Returns whether this process leads. With the embedded broker it is the only worker, and always does."""
        return self._broker.is_embedded or time.monotonic() < self._leads_until

    def campaign(self) -> None:
        """Takes the lead if nobody has it, or renews it. Raises UnavailableError if Redis is down."""
        if self._broker.is_embedded:
            return
        ends_at = time.monotonic() + self._term_s
        term_ms = round(1000 * self._term_s)
        with self._broker.redis() as redis:
            leader = redis.get(self._key)
            if leader is None:
                has_won = redis.set(self._key, self._candidate, nx=True, px=term_ms)
            else:
                has_won = leader == self._candidate and redis.pexpire(self._key, term_ms)
        self._leads_until = ends_at if has_won else 0.0

    def resign(self) -> None:
        """Gives up the lead, so that another process need not wait for the term to end."""
        if self.is_leader and not self._broker.is_embedded:
            self._leads_until = 0.0
            with suppress(UnavailableError), self._broker.redis() as redis:
                if redis.get(self._key) == self._candidate:
                    redis.delete(self._key)
