"""Deleting studies, on request or after a set time. Experts' marks stay, with no link to the patient.

Each case gets the caller's `deed` in the audit trail, in the transaction that deletes it.
"""

import secrets
import time
from collections.abc import Iterable
from functools import cache

from sqlalchemy import ColumnElement, Connection, exists, select, union

from shared.accounts.audit import Deed, record_within
from shared.cases.database import Database
from shared.cases.deliveries import LEAVES_NO_RESULT
from shared.cases.tables import cases, deliveries, images, jobs, marks, revisions, studies, transfers
from shared.errors import InputError
from shared.objects import ObjectStore
from shared.records.base import Record
from shared.records.marks import Mark, is_held_out
from shared.stages import STAGES

DAY_S = 86_400


class Deleted(Record):
    studies: int
    case_ids: list[str]


def delete_patient(database: Database, store: ObjectStore, patient_id: str, deed: Deed) -> Deleted:
    """Every study that holds an image with exactly this Patient ID, whether it is finished or not."""
    if not patient_id.strip() or "\0" in patient_id:
        raise InputError("Give the Patient ID.")
    of_patient = images.c.header["patient_id"].as_string() == patient_id.strip()
    with database.reading() as connection:
        study_ids = list(connection.scalars(select(images.c.study_id).where(of_patient).distinct()))
    if not study_ids:
        raise InputError("No study has that Patient ID.")
    return _delete_now(database, store, study_ids, deed)


def delete_study_of(database: Database, store: ObjectStore, case_id: str, deed: Deed) -> Deleted:
    """For images that name no patient."""
    with database.reading() as connection:
        study_id = case_id.isalnum() and connection.scalar(select(cases.c.study_id).where(cases.c.id == case_id))
    if not study_id:
        raise InputError("There is no such case.")
    return _delete_now(database, store, [study_id], deed)


def delete_expired(database: Database, store: ObjectStore, keep_days: float, deed: Deed) -> Deleted:
    """Finished, delivered studies that nothing has happened to for so long, and then objects of no study."""
    before = time.time() - keep_days * DAY_S
    with database.reading() as connection:
        candidates = list(connection.scalars(select(studies.c.id).where(_expired(before))))
    count, case_ids = 0, []
    for study_id in candidates:
        this = select(studies.c.id).where(studies.c.id == study_id)
        with database.writing() as connection:
            connection.execute(this.with_for_update())  # an image that is just arriving is waited for
            if not connection.scalar(this.where(_expired(before))):
                continue
            its_revisions = select(revisions.c.id).join(cases).where(cases.c.study_id == study_id)
            results = _prefixes([], connection.scalars(its_revisions))
            count += 1
            case_ids += _delete_rows(connection, [study_id], deed)
        for prefix in results:  # whatever their age: a PDF is made when it is first asked for
            store.delete_under(prefix)
    _delete_orphans(database, store, before)
    if count:
        database.drop_old_pages()
    return Deleted(studies=count, case_ids=case_ids)


def clear_if_deleted(database: Database, store: ObjectStore, revision_id: str) -> None:
    """For a worker that went on writing while its patient was deleted."""
    with database.reading() as connection:
        is_known = connection.scalar(select(exists().where(revisions.c.id == revision_id)))
    for prefix in [] if is_known else _prefixes([], [revision_id]):
        store.delete_under(prefix)


def _delete_now(database: Database, store: ObjectStore, study_ids: list[str], deed: Deed) -> Deleted:
    """Objects go first, so that the request can be repeated if it breaks off, and again last, for late writers."""
    with database.reading() as connection:
        its_revisions = select(revisions.c.id).join(cases).where(cases.c.study_id.in_(study_ids))
        prefixes = _prefixes(study_ids, connection.scalars(its_revisions))
    for prefix in prefixes:
        store.delete_under(prefix)
    with database.writing() as connection:
        case_ids = _delete_rows(connection, study_ids, deed)
    for prefix in prefixes:
        store.delete_under(prefix)
    database.drop_old_pages()
    return Deleted(studies=len(study_ids), case_ids=case_ids)


def _prefixes(study_ids: Iterable[str], revision_ids: Iterable[str]) -> list[str]:
    of_revisions = [f"{kind}/{revision_id}" for revision_id in revision_ids for kind in ("work", "results")]
    return [*(f"images/{study_id}" for study_id in study_ids), *of_revisions]


def _expired(before: float) -> ColumnElement[bool]:
    in_use = revisions.c.state.in_(STAGES) | (revisions.c.changed_at >= before)
    is_current = (revisions.c.number == cases.c.revision) & ~cases.c.retired
    missed = (deliveries.c.state == "failed") | LEAVES_NO_RESULT
    undelivered = (deliveries.c.state == "waiting") | (missed & is_current) | (deliveries.c.changed_at >= before)
    its = select(cases.c.id).where(cases.c.study_id == studies.c.id)
    return (
        (studies.c.last_image_at < before)
        & ~exists().where(jobs.c.stage == "ingestion", jobs.c.subject == studies.c.id)
        & ~its.select_from(cases.join(revisions)).where(in_use).exists()
        & ~its.select_from(cases.join(revisions).join(deliveries)).where(undelivered).exists()
    )


def _delete_rows(connection: Connection, study_ids: list[str], deed: Deed) -> list[str]:
    case_ids = list(connection.scalars(select(cases.c.id).where(cases.c.study_id.in_(study_ids))))
    revision_ids = select(revisions.c.id).where(revisions.c.case_id.in_(case_ids))
    delivery_ids = select(deliveries.c.id).where(deliveries.c.revision_id.in_(revision_ids))
    its_jobs = jobs.c.subject.in_(study_ids) | jobs.c.subject.in_(union(revision_ids, delivery_ids))
    connection.execute(jobs.delete().where(its_jobs))  # waits for a stage that is just finishing,
    connection.execute(revision_ids.with_for_update())
    connection.execute(jobs.delete().where(its_jobs))  # which has then queued the next one
    connection.execute(deliveries.delete().where(deliveries.c.revision_id.in_(revision_ids)))
    connection.execute(revisions.delete().where(revisions.c.case_id.in_(case_ids)))
    for table in (cases, transfers, images):
        connection.execute(table.delete().where(table.c.study_id.in_(study_ids)))
    connection.execute(studies.delete().where(studies.c.id.in_(study_ids)))
    _unlink_marks(connection, case_ids)
    for case_id in case_ids:
        record_within(connection, deed.replace(subject=case_id))
    return case_ids


def _unlink_marks(connection: Connection, case_ids: list[str]) -> None:
    """A mark's pseudonym is a hash of the Patient ID. A random one replaces it, on the same side of the split."""

    @cache
    def stranger(patient: str) -> str:
        while is_held_out(name := secrets.token_hex(8)) != is_held_out(patient):
            pass
        return name

    for record in connection.scalars(select(marks.c.record).where(marks.c.case_id.in_(case_ids))).all():
        mark = Mark.model_validate(record)
        examples = [example.replace(patient=stranger(example.patient)) for example in mark.examples]
        unlinked = mark.replace(case_id="", examples=examples).model_dump(mode="json")
        connection.execute(marks.update().where(marks.c.id == mark.id).values(case_id="", record=unlinked))


def _delete_orphans(database: Database, store: ObjectStore, before: float) -> None:
    """Only old objects: an image is stored before the database names it."""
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
