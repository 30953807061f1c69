"""Decides whether a delivery should wait for what may follow it. One that was asked for by hand never waits."""

import time
from typing import Any

from sqlalchemy import Connection, Row, exists, select

from shared.cases.revisions import IS_LATEST
from shared.cases.tables import cases, deliveries, jobs, revisions
from shared.stages import STAGES

UNCERTAIN_OUTCOMES = ("inconclusive", "not_analysed")
RECHECK_S = 1.0
UPDATE_QUIET_S = 5.0  # or a slow sender would page someone for every slice of a bleed


def hold_s(connection: Connection, delivery: Row[Any], quiet_s: float) -> float:
    """Returns the seconds to wait. A first positive waits for nothing but the read that corrects its patient."""
    if delivery.by_hand:
        return 0
    being_read = select(revisions).where(IS_LATEST, cases.c.id == delivery.case_id, revisions.c.state.in_(STAGES))
    newer = connection.execute(being_read.where(revisions.c.number > delivery.number)).first()
    if newer and newer.corrections > delivery.corrections:
        return RECHECK_S
    verdict = delivery.verdict or delivery.report
    if verdict["outcome"] == "suspected":
        is_update = verdict["partial"] and _has_a_positive(connection, delivery)
        return _until_quiet_s(delivery, min(quiet_s, UPDATE_QUIET_S)) if is_update else 0
    if newer:
        return RECHECK_S
    if verdict["outcome"] not in UNCERTAIN_OUTCOMES:
        return 0
    if connection.scalar(select(exists().where(jobs.c.stage == "ingestion", jobs.c.subject == delivery.study_id))):
        return RECHECK_S
    return _until_quiet_s(delivery, quiet_s)


def _until_quiet_s(delivery: Row[Any], quiet_s: float) -> float:
    """Returns the seconds until the study has been quiet for `quiet_s`. No images follow an upload, so it has 0."""
    return 0 if delivery.uploaded else float(delivery.last_image_at + quiet_s - time.time())


def _has_a_positive(connection: Connection, delivery: Row[Any]) -> bool:
    """Returns whether the last result that the destination was sent of this patient's case is a suspicion."""
    last_sent = connection.execute(
        select(deliveries.c.verdict, revisions.c.report)
        .join(revisions)
        .where(revisions.c.case_id == delivery.case_id, revisions.c.number < delivery.number)
        .where(revisions.c.corrections == delivery.corrections)
        .where(deliveries.c.destination == delivery.destination, deliveries.c.state == "sent")
        .order_by(revisions.c.number.desc())
    ).first()
    return bool(last_sent and (last_sent.verdict or last_sent.report)["outcome"] == "suspected")
