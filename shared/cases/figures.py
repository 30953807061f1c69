"""How Readroom is doing at this site, and whether that has changed."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from scipy import stats
from sqlalchemy import func, select

from shared.cases.database import Database
from shared.cases.marks import STANDS
from shared.cases.tables import marks, outcomes

WEEK_S = 7 * 86_400
WEEKS = 13
FEWEST_CASES = 20  # on each side, before a change is judged
DRIFT_P = 0.001  # strict, since six figures are tested every time that someone looks


@dataclass(frozen=True)
class Share:
    """A number of cases or marks, out of a total."""

    count: int
    of: int

    @property
    def percent(self) -> float | None:
        """Returns the share from 0 to 100, or None if the total is zero."""
        return 100 * self.count / self.of if self.of else None


@dataclass(frozen=True)
class Figure:
    """One rate that is followed week by week."""

    name: str
    meaning: str
    weeks: list[Share]  # oldest first; the last is the seven days up to now

    @property
    def recent(self) -> Share:
        """Returns the share in the last seven days."""
        return self.weeks[-1]

    @property
    def before(self) -> Share:
        """Returns the share in all the earlier weeks together."""
        return Share(sum(week.count for week in self.weeks[:-1]), sum(week.of for week in self.weeks[:-1]))

    @property
    def drifts(self) -> bool | None:
        """Returns whether the last week differs from those before, or None if there are too few cases to tell.

        The test is Fisher's exact test, two-sided.
        """
        if min(self.recent.of, self.before.of) < FEWEST_CASES:
            return None
        table = [[share.count, share.of - share.count] for share in (self.recent, self.before)]
        return bool(stats.fisher_exact(table).pvalue < DRIFT_P)


def site_figures(database: Database, exam: str) -> list[Figure]:
    """Returns the exam's weekly positive rate, share of cases not analysed, and agreement with the experts' marks."""
    now = time.time()
    counts_by_week: defaultdict[int, Counter[str]] = defaultdict(Counter)  # the key is weeks ago
    mark_actions = select(marks.c.made_at, marks.c.record["action"].as_string())
    mark_actions = mark_actions.where(marks.c.exam == exam, STANDS, marks.c.made_at > now - WEEKS * WEEK_S)
    with database.reading() as connection:
        for ago in range(WEEKS):
            end = now - ago * WEEK_S
            week = (outcomes.c.exam == exam, outcomes.c.received_at.between(end - WEEK_S, end))
            counts = select(outcomes.c.outcome, func.count()).where(*week).group_by(outcomes.c.outcome)
            for outcome, count in connection.execute(counts):
                read = 0 if outcome == "not_analysed" else count
                counts_by_week[ago].update({outcome: count, "cases": count, "read": read})
        for made_at, action in connection.execute(mark_actions):
            counts_by_week[max(0, int((now - made_at) // WEEK_S))].update([action, "marks"])

    def weekly(count: str, of: str) -> list[Share]:
        return [Share(counts_by_week[ago][count], counts_by_week[ago][of]) for ago in reversed(range(WEEKS))]

    return [
        Figure("Positive rate", "Suspected, of the cases that were read", weekly("suspected", "read")),
        Figure("Not analysed", "Of all cases of this exam", weekly("not_analysed", "cases")),
        Figure("Agreement", "Confirmations, of all marks", weekly("confirm", "marks")),
    ]
