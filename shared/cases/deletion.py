"""Deleting studies, on request or after a set time. Experts' marks stay, with no link to the patient.

Each case gets the caller's `event` in the audit trail, in the transaction that deletes it.
"""

import math
import secrets
import time
from collections.abc import Sequence
from functools import cache

from sqlalchemy import ColumnElement, Connection, exists, select, union

from shared.accounts.audit import AuditEvent, record_within
from shared.cases.arrivals import DamagedFile, folder_of
from shared.cases.corrections import leftovers
from shared.cases.database import Database
from shared.cases.deletion_plan import PatientPart, Preview, Target, parts_of, preview_of
from shared.cases.deliveries import LEAVES_NO_RESULT
from shared.cases.disk import DAY_S
from shared.cases.jobs import schedule
from shared.cases.labels import add_case
from shared.cases.locks import lock_study
from shared.cases.revisions import folders_of
from shared.cases.tables import backfills, cases, deliveries, images, jobs, marks, revisions, studies, transfers
from shared.cases.withdrawn_priors import withdraw_deleted, withdraw_expired
from shared.errors import InputError
from shared.objects import ObjectStore
from shared.records.base import Record
from shared.records.images import ImageHeader
from shared.records.marks import Mark, is_held_out
from shared.stages import STAGES


class Deleted(Record):
    """What a deletion has removed."""

    studies: int
    case_ids: list[str]


def preview(database: Database, target: Target) -> Preview:
    """Returns what deleting the target would remove."""
    with database.reading() as connection:
        return preview_of(parts_of(connection, target))


def delete(
    database: Database, store: ObjectStore, target: Target, event: AuditEvent, previewed: str | None = None
) -> Deleted:
    """Deletes the target, finished or not. With `previewed`, only if it is still what that preview showed.

    Objects go first, so that the request can be repeated if it breaks off, and again last, for late writers.
    """
    with database.reading() as connection:
        parts = parts_of(connection, target)
        objects = _objects_of(connection, parts)
    if previewed not in (None, preview_of(parts).previewed):
        raise InputError("The studies have changed since the preview, so nothing was deleted. Look at it again.")
    withdraw_deleted(database, store, [case_id for part in parts for case_id in part.case_ids])
    _delete_objects(store, objects)
    with database.writing() as connection:
        for study_id in sorted({part.study_id for part in parts}):
            lock_study(connection, study_id)
            schedule(connection, "ingestion", study_id)  # which keeps arrivals out, and sorts what will remain
        parts = [part.as_it_stands(connection) for part in parts]
        objects = _objects_of(connection, parts)
        for part in parts:
            _delete_part(connection, part, event)
        deleted_at = time.time()
    _delete_objects(store, objects, deleted_at)  # what a sender has stored since is a new study's
    case_ids = [case_id for part in parts for case_id in part.case_ids]
    withdraw_deleted(database, store, case_ids)
    database.drop_old_pages()
    return Deleted(studies=len(parts), case_ids=case_ids)


def delete_expired(database: Database, store: ObjectStore, keep_days: float, event: AuditEvent) -> Deleted:
    """Deletes finished, delivered studies that have not changed for `keep_days`, and then objects of no study."""
    before = time.time() - keep_days * DAY_S
    with database.reading() as connection:
        candidates = list(connection.scalars(select(studies.c.id).where(_expired(before))))
    count = 0
    case_ids = []
    for study_id in candidates:
        this = select(studies.c.id).where(studies.c.id == study_id)
        with database.writing() as connection:
            lock_study(connection, study_id)
            connection.execute(this.with_for_update())  # an image that is just arriving is waited for
            if not connection.scalar(this.where(_expired(before))):
                continue
            case_ids_of_study = list(connection.scalars(select(cases.c.id).where(cases.c.study_id == study_id)))
            results = _folders_of_cases(connection, case_ids_of_study)
            _delete_cases(connection, case_ids_of_study, event)
            _delete_study(connection, study_id)
        count += 1
        case_ids += case_ids_of_study
        for folder in results:  # whatever their age: a PDF is made when it is first asked for
            store.delete_under(folder)
    withdraw_expired(database, store)
    _delete_orphans(database, store, before)
    if count:
        database.drop_old_pages()
    return Deleted(studies=count, case_ids=case_ids)


def clear_if_deleted(database: Database, store: ObjectStore, revision_id: str) -> None:
    """Deletes the objects of a revision that no longer exists, which a worker may have written during its deletion."""
    with database.reading() as connection:
        is_known = connection.scalar(select(exists().where(revisions.c.id == revision_id)))
    if not is_known:
        for folder in folders_of(revision_id):
            store.delete_under(folder)


def _objects_of(connection: Connection, parts: Sequence[PatientPart]) -> list[tuple[str, set[str] | None]]:
    """Returns each folder to delete from, with the names to delete in it, or None for all of them."""
    objects: list[tuple[str, set[str] | None]] = []
    for part in parts:
        objects.append((folder_of(part.study_id), None if part.is_whole_study else _digests_of(connection, part)))
        folders = _folders_of_cases(connection, part.case_ids) + leftovers(connection, part.study_id).folders
        objects += [(folder, None) for folder in folders]
    return objects


def _digests_of(connection: Connection, part: PatientPart) -> set[str]:
    """Returns the digests of the patient's images, and of copies under a former identity that only their cases kept."""
    return leftovers(connection, part.study_id, part.case_ids).digests | {image.digest for image in part.images}


def _folders_of_cases(connection: Connection, case_ids: list[str]) -> list[str]:
    revision_ids = connection.scalars(select(revisions.c.id).where(revisions.c.case_id.in_(case_ids)))
    return [folder for revision_id in revision_ids for folder in folders_of(revision_id)]


def _delete_objects(store: ObjectStore, objects: list[tuple[str, set[str] | None]], before: float = math.inf) -> None:
    for folder, names in objects:
        store.delete_under(folder, before, only=names)


def _expired(before: float) -> ColumnElement[bool]:
    """Returns the condition on studies that they are finished, delivered, and unchanged since `before`."""
    in_use = revisions.c.state.in_(STAGES) | (revisions.c.changed_at >= before)
    is_missed = deliveries.c.state.in_(("waiting", "failed")) | LEAVES_NO_RESULT
    undelivered = is_missed | (deliveries.c.changed_at >= before)
    of_study = select(cases.c.id).where(cases.c.study_id == studies.c.id)
    return (
        (studies.c.last_image_at < before)
        & ~exists().where(jobs.c.stage == "ingestion", jobs.c.subject == studies.c.id)
        & ~of_study.select_from(cases.join(revisions)).where(in_use).exists()
        & ~of_study.select_from(cases.join(revisions).join(deliveries)).where(undelivered).exists()
    )


def _delete_part(connection: Connection, part: PatientPart, event: AuditEvent) -> None:
    digests = _digests_of(connection, part)
    _delete_cases(connection, part.case_ids, event)
    if part.is_whole_study:
        _delete_study(connection, part.study_id)
        return
    of_study = images.c.study_id == part.study_id
    connection.execute(images.delete().where(of_study, images.c.digest.in_(digests)))
    remaining = connection.scalar(select(images.c.header).where(of_study, ~images.c.superseded).order_by(images.c.id))
    if not connection.scalar(select(exists().where(cases.c.study_id == part.study_id, ~cases.c.retired))):
        add_case(connection, part.study_id, ImageHeader.model_validate(remaining))
    this = studies.c.id == part.study_id
    unplaced = map(DamagedFile.model_validate, connection.scalar(select(studies.c.unplaced).where(this)) or [])
    others = [entry.model_dump() for entry in unplaced if entry.patient and not entry.patient.matches(part.patient)]
    connection.execute(studies.update().where(this), {"unplaced": others or None})


def _delete_cases(connection: Connection, case_ids: list[str], event: AuditEvent) -> None:
    revision_ids = select(revisions.c.id).where(revisions.c.case_id.in_(case_ids))
    delivery_ids = select(deliveries.c.id).where(deliveries.c.revision_id.in_(revision_ids))
    connection.execute(jobs.delete().where(jobs.c.subject.in_(union(revision_ids, delivery_ids))))
    connection.execute(deliveries.delete().where(deliveries.c.revision_id.in_(revision_ids)))
    connection.execute(revisions.delete().where(revisions.c.case_id.in_(case_ids)))
    connection.execute(cases.delete().where(cases.c.id.in_(case_ids)))
    _unlink_marks(connection, case_ids)
    for case_id in case_ids:
        record_within(connection, event.replace(subject=case_id))


def _delete_study(connection: Connection, study_id: str) -> None:
    connection.execute(jobs.delete().where(jobs.c.stage == "ingestion", jobs.c.subject == study_id))
    for table in (transfers, images, backfills):
        connection.execute(table.delete().where(table.c.study_id == study_id))
    connection.execute(studies.update().where(studies.c.came_with == study_id).values(came_with=None))
    connection.execute(studies.delete().where(studies.c.id == study_id))


def _unlink_marks(connection: Connection, case_ids: list[str]) -> None:
    """Detaches the marks from their cases and patient.

    A mark's pseudonym is a hash of the Patient ID. A random one replaces it, on the same side of the held-out split.
    """

    @cache
    def random_pseudonym(patient: str) -> str:
        while True:
            pseudonym = secrets.token_hex(8)
            if is_held_out(pseudonym) == is_held_out(patient):
                return pseudonym

    for record in connection.scalars(select(marks.c.record).where(marks.c.case_id.in_(case_ids))).all():
        mark = Mark.model_validate(record)
        examples = [example.replace(patient=random_pseudonym(example.patient)) for example in mark.examples]
        unlinked = mark.replace(case_id="", examples=examples).model_dump(mode="json")
        connection.execute(marks.update().where(marks.c.id == mark.id).values(case_id="", record=unlinked))


def _delete_orphans(database: Database, store: ObjectStore, before: float) -> None:
    """Deletes objects that the database does not name. Only old ones go: an image is stored before it is named."""
    owners = {
        "images": select(studies.c.id),
        "results": select(revisions.c.id),
        "work": select(revisions.c.id).where(revisions.c.state.in_(STAGES)),
    }
    for kind, query in owners.items():
        stored = store.folders_under(kind)
        with database.reading() as connection:
            orphans = set(stored).difference(connection.scalars(query))
        for name in orphans:
            store.delete_under(f"{kind}/{name}", before)
