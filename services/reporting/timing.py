"""Whether a delivery is still wanted, and whether it should wait. One that was asked for by hand never waits."""

import time
from typing import Any

from sqlalchemy import Connection, exists, select

from shared.cases.deliveries import ALERT
from shared.cases.tables import deliveries, jobs, revisions

UNCERTAIN = ("inconclusive", "not_analysed")


def is_needless(connection: Connection, delivery: Any) -> bool:
    """A later result has replaced this one, or the destination already has a positive from this partial scan."""
    of_case = revisions.c.case_id == delivery.case_id
    newest = (
        select(revisions.c.report).where(of_case, revisions.c.report.is_not(None)).order_by(revisions.c.number.desc())
    )
    later = connection.scalar(newest.where(revisions.c.number > delivery.number).limit(1))
    if delivery.output == ALERT:  # only a clear read of the whole exam takes a suspicion back
        return bool(delivery.retired or (later and later["outcome"] == "nothing_detected"))
    unanswered = later and not later["exam"] and delivery.report["outcome"] == "suspected"  # it sends nothing
    if (delivery.retired or later) and not (unanswered and later["reason"]["code"] != "identity_conflict"):
        return True
    sent = (deliveries.c.destination == delivery.destination) & (deliveries.c.state == "sent")
    last_sent = connection.scalar(newest.join(deliveries).where(sent, revisions.c.number < delivery.number).limit(1))
    return not delivery.by_hand and all(
        report and report["outcome"] == "suspected" and report["partial"] for report in (delivery.report, last_sent)
    )


def hold_s(connection: Connection, delivery: Any, quiet_s: float) -> float:
    """An uncertain result waits, since better images may follow. None but a positive leaves while they are read."""
    if delivery.by_hand or delivery.output == ALERT or delivery.report["outcome"] == "suspected":
        return 0
    if delivery.revision > delivery.number:
        return 1
    if delivery.report["outcome"] not in UNCERTAIN:
        return 0
    if connection.scalar(select(exists().where(jobs.c.stage == "ingestion", jobs.c.subject == delivery.study_id))):
        return 1
    return 0 if delivery.uploaded else float(delivery.last_image_at + quiet_s - time.time())
