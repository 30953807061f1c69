"""How Readroom is doing at this site, and whether that has changed."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from scipy import stats
from sqlalchemy import func, select

from shared.cases.database import Database
from shared.cases.marks import STANDS
from shared.cases.tables import marks, outcomes

WEEK_S, WEEKS = 7 * 86400, 13
FEWEST_CASES = 20  # on each side, before a change is judged
DRIFT_P = 0.001  # strict, since six figures are tested every time that someone looks


@dataclass(frozen=True)
class Share:
    count: int
    of: int

    @property
    def percent(self) -> float | None:
        return 100 * self.count / self.of if self.of else None


@dataclass(frozen=True)
class Figure:
    name: str
    meaning: str
    weeks: list[Share]  # oldest first; the last is the seven days up to now

    @property
    def recent(self) -> Share:
        return self.weeks[-1]

    @property
    def before(self) -> Share:
        return Share(sum(week.count for week in self.weeks[:-1]), sum(week.of for week in self.weeks[:-1]))

    @property
    def drifts(self) -> bool | None:
        """By Fisher's exact test, two-sided. None if there are too few to tell."""
        if min(self.recent.of, self.before.of) < FEWEST_CASES:
            return None
        table = [[share.count, share.of - share.count] for share in (self.recent, self.before)]
        return bool(stats.fisher_exact(table).pvalue < DRIFT_P)


def site_figures(database: Database, exam: str) -> list[Figure]:
    now = time.time()
    seen: defaultdict[int, Counter[str]] = defaultdict(Counter)  # by weeks ago
    opinions = select(marks.c.made_at, marks.c.record["action"].as_string())
    opinions = opinions.where(marks.c.exam == exam, STANDS, marks.c.made_at > now - WEEKS * WEEK_S)
    with database.reading() as connection:
        for ago in range(WEEKS):
            end = now - ago * WEEK_S
            week = (outcomes.c.exam == exam, outcomes.c.received_at.between(end - WEEK_S, end))
            counts = select(outcomes.c.outcome, func.count()).where(*week).group_by(outcomes.c.outcome)
            for outcome, count in connection.execute(counts):
                seen[ago].update({outcome: count, "cases": count, "read": count * (outcome != "not_analysed")})
        for made_at, action in connection.execute(opinions):
            seen[max(0, int((now - made_at) // WEEK_S))].update([action, "marks"])

    def weekly(count: str, of: str) -> list[Share]:
        return [Share(seen[ago][count], seen[ago][of]) for ago in reversed(range(WEEKS))]

    return [
        Figure("Positive rate", "Suspected, of the cases that were read", weekly("suspected", "read")),
        Figure("Not analysed", "Of all cases of this exam", weekly("not_analysed", "cases")),
        Figure("Agreement", "Confirmations, of all marks", weekly("confirm", "marks")),
    ]
