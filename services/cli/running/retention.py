"""Deletion after a set time, as a running service does it."""

from shared.accounts import audit
from shared.cases.database import Database
from shared.cases.deletion import delete_expired
from shared.logs import log
from shared.objects import ObjectStore


def expire(database: Database, store: ObjectStore, keep_days: float) -> None:
    deleted = delete_expired(database, store, keep_days)
    if deleted.case_ids:
        deed = audit.Deed(who="Readroom", via="command", action="Delete an expired case")
        audit.record(database, *(deed.replace(subject=case_id) for case_id in deleted.case_ids))
        log.info("expired studies deleted", studies=deleted.studies)
