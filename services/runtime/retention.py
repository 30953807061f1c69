"""Deletes studies after the time that the site keeps them."""

from shared.accounts.audit import AuditEvent
from shared.cases.database import Database
from shared.cases.deletion import delete_expired
from shared.logs import log
from shared.objects import ObjectStore


def expire(database: Database, store: ObjectStore, keep_days: float) -> None:
    """Deletes the studies that are older than `keep_days`, and records that in the audit trail."""
    event = AuditEvent(who="Readroom", via="command", action="Delete an expired case")
    deleted = delete_expired(database, store, keep_days, event)
    if deleted.studies:
        log.info("expired studies deleted", studies=deleted.studies)
