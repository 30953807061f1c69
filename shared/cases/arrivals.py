"""Recording images as they arrive, and when their study is next looked at.

Every transaction here writes the study's ingestion job first: that row is the study's lock.
"""

import hashlib
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from shared.cases import jobs, priority, tables
from shared.cases.database import Database, upsert, upserting
from shared.cases.labels import add_case
from shared.cases.tables import studies, transfers
from shared.intake.neighbours import Neighbours
from shared.objects import ObjectStore
from shared.records.identity import Identity, by_patient
from shared.records.images import ImageHeader, Originals
from shared.records.report import Skipped

IDLE_TRANSFER_S = 20.0  # some senders hold an association open for good
LONGEST_UNREAD_S = 120.0  # a study that never falls quiet is read as it stands
STORED_AT_ONCE = 4
LARGE_BYTES = 32 * 1024**2  # no other file is read while one like this is in memory

# Built once, since that takes longer than running them.
_LOCK_WAITING = (
    tables.jobs.update()
    .where(tables.jobs.c.stage == "ingestion", tables.jobs.c.subject == bindparam("study"))
    .where(tables.jobs.c.lease.is_(None), tables.jobs.c.due_at > bindparam("now"))
    .values(lease=None)
)
_NOTE_IMAGE = (
    studies.update()
    .where(studies.c.id == bindparam("study"), studies.c.unplaced.is_(None))
    .values(last_image_at=bindparam("now"), uploaded=False)
)


class Unplaced(Skipped):
    """A damaged file that may be a slice of this patient's."""

    patient: Identity | None = None  # unknown for a file that version 0.1.0 took in
    name_digest: str | None = None  # to know the file again by, even if its name may not be kept


@dataclass(frozen=True)
class Arrived:
    images: list[ImageHeader]  # those that still count, in order of their first arrival
    arrived_at: dict[str, float]  # by digest, when each last came
    unplaced: list[Unplaced]
    last_image_at: float

    def notes_for(self, patient: Identity) -> list[Skipped]:
        """Return the damaged files that came with this patient's images."""
        first = Identity.of(self.images[0])
        theirs = [entry for entry in self.unplaced if patient.matches(entry.patient or first)]
        return [Skipped.model_validate(entry.model_dump()) for entry in theirs]


def study_id_of(image: ImageHeader) -> str:
    return study_id_for(image.study_key)


def study_id_for(study_uid: str) -> str:
    return hashlib.sha256(study_uid.encode(errors="replace")).hexdigest()[:32]


def folder_of(study_id: str) -> str:
    """Return where the study's images are in the object store. Each is named by its digest."""
    return f"images/{study_id}"


def _key(image: ImageHeader) -> str:
    return f"{folder_of(study_id_of(image))}/{image.digest}"


def store_original(store: ObjectStore, image: ImageHeader, data: bytes) -> None:
    """Comes before recording the image, so that the database never names bytes that are not there."""
    store.put(_key(image), data)


def store_originals(store: ObjectStore, images: Iterable[tuple[ImageHeader, bytes]]) -> Iterator[ImageHeader]:
    """Gives each image, in order, once it is durable. Several are stored at once, since that is mostly waiting."""

    def stored(image: ImageHeader, data: bytes) -> ImageHeader:
        store_original(store, image, data)
        return image

    with ThreadPoolExecutor(STORED_AT_ONCE) as pool:
        storing: deque[Future[ImageHeader]] = deque()
        for image, data in images:
            storing.append(pool.submit(stored, image, data))
            while len(storing) > (STORED_AT_ONCE if len(data) < LARGE_BYTES else 0):
                yield storing.popleft().result()
        yield from (each.result() for each in storing)


def originals_in(store: ObjectStore) -> Originals:
    return Originals(lambda image: store.get(_key(image)))


def record_upload(database: Database, images: list[ImageHeader], damaged: Sequence[Skipped] = ()) -> list[str]:
    """An upload is all that there will be, so its studies are due at once. Returns their ids."""
    by_study, neighbours = _by_study(images), Neighbours(image for image in images if image.format == "dicom")
    with database.writing() as connection:
        for study_id, its_images in by_study.items():
            unplaced = [
                Unplaced(**dict(note), patient=patient, name_digest=_name_digest(entry.files[0]))
                for patient in by_patient(its_images)
                for entry in damaged
                for note in neighbours.notes_for([entry], its_images[0].study_key, patient)
            ]
            jobs.schedule(connection, "ingestion", study_id)
            _add_images(connection, its_images, unplaced, uploaded=True)
            if its_images[0].format == "picture" and (owner := neighbours.sole_owner(its_images[0].name)):
                unclaimed = studies.update().where(studies.c.id == study_id, studies.c.came_with.is_(None))
                connection.execute(unclaimed.values(came_with=study_id_for(owner.study_key)))
    return list(by_study)


def record_transferred(database: Database, images: list[ImageHeader], transfer_id: str) -> list[str]:
    """Returns their studies' ids."""
    by_study, expires_at = _by_study(images), time.time() + IDLE_TRANSFER_S
    with database.writing() as connection:
        for study_id, its_images in by_study.items():
            _postpone(connection, study_id, expires_at)
            _add_images(connection, its_images, (), uploaded=False)
            upsert(connection, transfers, {"study_id": study_id, "id": transfer_id}, {"expires_at": expires_at})
    return list(by_study)


def record_another(database: Database, image: ImageHeader) -> bool:
    """The quick way, for an image like one that `record_transferred` has just had. False, with nothing recorded, if
    the study no longer waits for images, or has damaged files that this one may make good."""
    study = {"study": study_id_of(image), "now": time.time()}
    with database.writing() as connection:
        if not (connection.execute(_LOCK_WAITING, study).rowcount and connection.execute(_NOTE_IMAGE, study).rowcount):
            return False
        _put_headers(connection, [image])
    return True


def end_transfer(database: Database, study_id: str, transfer_id: str, quiet_s: float) -> None:
    """The study is due after a short quiet, unless another association is still sending it."""
    this = (transfers.c.study_id == study_id) & (transfers.c.id == transfer_id)
    with database.writing() as connection:
        if not connection.scalar(select(func.count()).where(this)):  # the study was cancelled or deleted meanwhile
            return
        _postpone(connection, study_id, time.time() + quiet_s)
        over = (transfers.c.id == transfer_id) | (transfers.c.expires_at < time.time())
        connection.execute(transfers.delete().where(transfers.c.study_id == study_id, over))
        _postpone(connection, study_id, _quiet_at(connection, study_id, quiet_s))


def arrived(database: Database, study_id: str) -> Arrived | None:
    """Return what ingestion has to sort, or None if the study has been deleted."""
    stored = tables.images.c
    query = select(tables.images).where(stored.study_id == study_id, ~stored.superseded).order_by(stored.id)
    with database.reading() as connection:
        study = connection.execute(studies.select().where(studies.c.id == study_id)).first()
        rows = connection.execute(query).all()
    if not (study and rows):
        return None
    return Arrived(
        images=[ImageHeader.model_validate(row.header) for row in rows],
        arrived_at={row.digest: row.arrived_at for row in rows},
        unplaced=[Unplaced.model_validate(entry) for entry in study.unplaced or []],
        last_image_at=study.last_image_at,
    )


def record_sorted(connection: Connection, study_id: str, seen: Arrived, superseded: set[str], quiet_s: float) -> None:
    """Ingestion has dealt with what it has `seen`. Images that came meanwhile make the study due again."""
    this, stored = studies.c.id == study_id, tables.images.c
    has_more = connection.scalar(select(studies.c.last_image_at).where(this)) != seen.last_image_at
    connection.execute(studies.update().where(this), {"unread_since": time.time() if has_more else None})
    for digest in superseded:
        as_seen = (stored.digest == digest) & (stored.arrived_at == seen.arrived_at[digest])
        connection.execute(tables.images.update().where(stored.study_id == study_id, as_seen), {"superseded": True})
    if has_more:
        due_at = _quiet_at(connection, study_id, quiet_s)
        jobs.schedule(connection, "ingestion", study_id, due_at, priority.of_arrivals(seen.images))


def _by_study(images: list[ImageHeader]) -> dict[str, list[ImageHeader]]:
    """In one order, so that no two transactions wait for each other's studies."""
    return {study_id: list(its) for study_id, its in groupby(sorted(images, key=study_id_of), study_id_of)}


def _quiet_at(connection: Connection, study_id: str, quiet_s: float) -> float:
    open_until = connection.scalar(select(func.max(transfers.c.expires_at)).where(transfers.c.study_id == study_id))
    return max(open_until or 0.0, time.time() + quiet_s)


def _postpone(connection: Connection, study_id: str, due_at: float) -> None:
    """An overdue study's job is not taken from its worker: a stream of images would take it each time."""
    unread_since = connection.scalar(select(studies.c.unread_since).where(studies.c.id == study_id))
    deadline = (unread_since or time.time()) + LONGEST_UNREAD_S
    job = tables.jobs.c
    held = tables.jobs.update().where(job.stage == "ingestion", job.subject == study_id, job.lease.is_not(None))
    if deadline > time.time() or not connection.execute(held.values(lease=job.lease)).rowcount:
        jobs.schedule(connection, "ingestion", study_id, min(due_at, deadline))


def _add_images(
    connection: Connection, images: list[ImageHeader], unplaced: Sequence[Unplaced], *, uploaded: bool
) -> None:
    """Of one study. A new study gets a case at once, so that it is listed from its first image on."""
    first, study_id, now = images[0], study_id_of(images[0]), time.time()
    jobs.hasten(connection, "ingestion", study_id, priority.of_arrivals(images))
    known = connection.execute(studies.select().where(studies.c.id == study_id)).first()
    earlier = _still_unplaced(connection, known.unplaced, images) if known and known.unplaced else []
    values = {
        "last_image_at": now,
        "uploaded": uploaded,
        "unread_since": (known and known.unread_since) or now,
        "unplaced": [*earlier, *(entry.model_dump() for entry in unplaced)] or None,
    }
    if known:
        connection.execute(studies.update().where(studies.c.id == study_id), values)
    else:
        connection.execute(studies.insert(), {"id": study_id, "uid": first.study_uid} | values)
        add_case(connection, study_id, first)
    _put_headers(connection, images)


def _put_headers(connection: Connection, images: list[ImageHeader]) -> None:
    """Of one study. Which copy of an image counts is for ingestion to say."""
    fresh = {"study_id": study_id_of(images[0]), "arrived_at": time.time(), "superseded": False}
    rows = {image.digest: fresh | {"digest": image.digest, "header": image.model_dump(mode="json")} for image in images}
    statement = upserting(connection, tables.images, ("study_id", "digest"), ("header", "arrived_at", "superseded"))
    connection.execute(statement, list(rows.values()))


def _still_unplaced(connection: Connection, earlier: list[Any], images: list[ImageHeader]) -> list[Any]:
    """A damaged file is forgotten when the study is sent again, or a readable file of its name comes."""
    held = select(tables.images.c.header["instance_uid"].as_string())
    held_uids = set(connection.scalars(held.where(tables.images.c.study_id == study_id_of(images[0]))))
    if any(image.instance_uid in held_uids for image in images):
        return []
    names = {_name_digest(image.name) for image in images}
    return [entry for entry in earlier if (entry.get("name_digest") or _name_digest(entry["files"][0])) not in names]


def _name_digest(path: str) -> str:
    return hashlib.sha256(PurePosixPath(path).name.encode(errors="replace")).hexdigest()[:8]
