"""Records images as they arrive, and schedules the ingestion of their study.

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

from shared.cases import backfills, jobs, priority, tables
from shared.cases.database import Database, upsert, upserting
from shared.cases.labels import add_case
from shared.cases.sender_options import with_earlier_options
from shared.cases.tables import studies, transfers
from shared.intake.neighbours import Neighbours
from shared.objects import ObjectStore
from shared.records.identity import Identity, by_patient
from shared.records.images import ImageHeader, Originals
from shared.records.report import Skipped

IDLE_TRANSFER_S = 20.0  # some senders hold an association open for good
LONGEST_UNREAD_S = 120.0  # a study that never falls quiet is read as it stands
CONCURRENT_WRITES = 4
LARGE_FILE_BYTES = 32 * 1024**2  # no other file is read while one like this is in memory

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


class DamagedFile(Skipped):
    """A damaged file that may be a slice of this patient's."""

    patient: Identity | None = None  # unknown for a file that version 0.1.0 took in
    name_digest: str | None = None  # identifies the file if it comes again, even where its name may not be kept


@dataclass(frozen=True)
class ReceivedStudy:
    """The files that have arrived for one study."""

    images: list[ImageHeader]  # those that still count, in order of their first arrival
    arrived_at: dict[str, float]  # by digest, the time at which each image last arrived
    unplaced: list[DamagedFile]
    last_image_at: float

    def notes_for(self, patient: Identity) -> list[Skipped]:
        """Returns the damaged files that came with this patient's images."""
        first = Identity.of(self.images[0])
        theirs = [entry for entry in self.unplaced if patient.matches(entry.patient or first)]
        return [Skipped.model_validate(entry.model_dump()) for entry in theirs]


def study_id_of(image: ImageHeader) -> str:
    """Returns the id of the study that the image belongs to."""
    return study_id_for(image.study_key)


def study_id_for(study_uid: str) -> str:
    """Returns the id of the study with this Study Instance UID: 32 hexadecimal digits of its hash."""
    return hashlib.sha256(study_uid.encode(errors="replace")).hexdigest()[:32]


def folder_of(study_id: str) -> str:
    """Returns where the study's images are in the object store. Each is named by its digest."""
    return f"images/{study_id}"


def _key(image: ImageHeader) -> str:
    return f"{folder_of(study_id_of(image))}/{image.digest}"


def store_original(store: ObjectStore, image: ImageHeader, data: bytes) -> None:
    """Stores an image's bytes. Call it before recording the image, so that the database never names missing bytes."""
    store.put(_key(image), data)


def store_originals(store: ObjectStore, images: Iterable[tuple[ImageHeader, bytes]]) -> Iterator[ImageHeader]:
    """Stores several images at a time, since that is mostly waiting, and yields each in order once it is durable."""

    def stored(image: ImageHeader, data: bytes) -> ImageHeader:
        store_original(store, image, data)
        return image

    with ThreadPoolExecutor(CONCURRENT_WRITES) as pool:
        storing: deque[Future[ImageHeader]] = deque()
        for image, data in images:
            storing.append(pool.submit(stored, image, data))
            most_pending = CONCURRENT_WRITES if len(data) < LARGE_FILE_BYTES else 0
            while len(storing) > most_pending:
                yield storing.popleft().result()
        yield from (each.result() for each in storing)


def originals_in(store: ObjectStore) -> Originals:
    """Returns a reader of the images' bytes, as they were received, from this store."""
    return Originals(lambda image: store.get(_key(image)))


def record_upload(database: Database, images: list[ImageHeader], damaged: Sequence[Skipped] = ()) -> list[str]:
    """Records an upload's images and returns their studies' ids. No more will follow, so each study is due at once."""
    by_study = _by_study(images)
    neighbours = Neighbours(image for image in images if image.format == "dicom")
    with database.writing() as connection:
        for study_id, study_images in by_study.items():
            unplaced = _damaged_beside(study_images, damaged, neighbours)
            jobs.schedule(connection, "ingestion", study_id)
            if any(image.delivery_scope == "all" for image in study_images):
                backfills.stop_expecting(connection, study_id)
            _add_images(connection, with_earlier_options(connection, study_id, study_images), unplaced, uploaded=True)
            first = study_images[0]
            owner = neighbours.sole_owner(first.name) if first.format == "picture" else None
            if owner:
                unclaimed = studies.update().where(studies.c.id == study_id, studies.c.came_with.is_(None))
                connection.execute(unclaimed.values(came_with=study_id_for(owner.study_key)))
    return list(by_study)


def record_transferred(database: Database, images: list[ImageHeader], transfer_id: str) -> list[str]:
    """Records images of a transfer that is still open, postpones their studies, and returns the studies' ids."""
    by_study = _by_study(images)
    expires_at = time.time() + IDLE_TRANSFER_S
    with database.writing() as connection:
        for study_id, study_images in by_study.items():
            _postpone(connection, study_id, expires_at)
            _add_images(connection, _never_narrowing(connection, study_id, study_images), (), uploaded=False)
            upsert(connection, transfers, {"study_id": study_id, "id": transfer_id}, {"expires_at": expires_at})
    return list(by_study)


def record_more(database: Database, images: list[ImageHeader]) -> set[str]:
    """Records images like those that `record_transferred` has just had, in fewer statements and one commit.

    Returns the ids of the studies whose images were recorded. A study is left out if it no longer waits for images, or
    has damaged files that these may replace.
    """
    recorded = set()
    with database.writing() as connection:
        for study_id, study_images in _by_study(images).items():
            study = {"study": study_id, "now": time.time()}
            if connection.execute(_LOCK_WAITING, study).rowcount and connection.execute(_NOTE_IMAGE, study).rowcount:
                _put_headers(connection, _never_narrowing(connection, study_id, study_images))
                recorded.add(study_id)
    return recorded


def end_transfer(database: Database, study_id: str, transfer_id: str, quiet_s: float) -> None:
    """Makes the study due after `quiet_s` seconds, unless another association is still sending it."""
    this = (transfers.c.study_id == study_id) & (transfers.c.id == transfer_id)
    with database.writing() as connection:
        if not connection.scalar(select(func.count()).where(this)):  # the study was cancelled or deleted meanwhile
            return
        _postpone(connection, study_id, time.time() + quiet_s)
        over = (transfers.c.id == transfer_id) | (transfers.c.expires_at < time.time())
        connection.execute(transfers.delete().where(transfers.c.study_id == study_id, over))
        _postpone(connection, study_id, _quiet_at(connection, study_id, quiet_s))


def received_study(database: Database, study_id: str) -> ReceivedStudy | None:
    """Returns the files that ingestion has to sort into cases, or None if the study has been deleted."""
    stored = tables.images.c
    query = select(tables.images).where(stored.study_id == study_id, ~stored.superseded).order_by(stored.id)
    with database.reading() as connection:
        study = connection.execute(studies.select().where(studies.c.id == study_id)).first()
        rows = connection.execute(query).all()
        headers = backfills.headers_of(connection, study_id, rows)
    if not (study and rows):
        return None
    return ReceivedStudy(
        images=headers,
        arrived_at={row.digest: row.arrived_at for row in rows},
        unplaced=[DamagedFile.model_validate(entry) for entry in study.unplaced or []],
        last_image_at=study.last_image_at,
    )


def record_ingested(
    connection: Connection, study_id: str, seen: ReceivedStudy, superseded: set[str], quiet_s: float
) -> None:
    """Records that ingestion has dealt with the `seen` files. Images that came meanwhile make the study due again."""
    this = studies.c.id == study_id
    stored = tables.images.c
    has_more = connection.scalar(select(studies.c.last_image_at).where(this)) != seen.last_image_at
    connection.execute(studies.update().where(this), {"unread_since": time.time() if has_more else None})
    for digest in superseded:
        as_seen = (stored.digest == digest) & (stored.arrived_at == seen.arrived_at[digest])
        connection.execute(tables.images.update().where(stored.study_id == study_id, as_seen), {"superseded": True})
    if has_more:
        due_at = _quiet_at(connection, study_id, quiet_s)
        jobs.schedule(connection, "ingestion", study_id, due_at, priority.of_arrivals(seen.images))


def _never_narrowing(connection: Connection, study_id: str, images: list[ImageHeader]) -> list[ImageHeader]:
    """Returns transferred images so that a back-fill's cannot overwrite the same live ones. Live ones cost no query."""
    are_live = all(image.delivery_scope == "all" for image in images)
    return images if are_live else with_earlier_options(connection, study_id, images)


def _damaged_beside(images: list[ImageHeader], damaged: Sequence[Skipped], neighbours: Neighbours) -> list[DamagedFile]:
    """Returns the damaged files that lay among one study's images, once for each patient whose they may be."""
    found = []
    for patient in by_patient(images):
        for entry in damaged:
            for note in neighbours.notes_for([entry], images[0].study_key, patient):
                found.append(DamagedFile(**dict(note), patient=patient, name_digest=_name_digest(entry.files[0])))
    return found


def _by_study(images: list[ImageHeader]) -> dict[str, list[ImageHeader]]:
    """Returns the images by study, always in the same order, so that no two transactions deadlock over studies."""
    return {study_id: list(group) for study_id, group in groupby(sorted(images, key=study_id_of), study_id_of)}


def _quiet_at(connection: Connection, study_id: str, quiet_s: float) -> float:
    """Returns when the study will count as quiet: after `quiet_s` seconds, and once its open transfers have expired."""
    open_until = connection.scalar(select(func.max(transfers.c.expires_at)).where(transfers.c.study_id == study_id))
    return max(open_until or 0.0, time.time() + quiet_s)


def _postpone(connection: Connection, study_id: str, due_at: float) -> None:
    """Postpones the study's ingestion to `due_at`, or to its deadline if that is sooner.

    An overdue study's job is not taken from its worker: a stream of images would take it away each time.
    """
    unread_since = connection.scalar(select(studies.c.unread_since).where(studies.c.id == study_id))
    deadline = (unread_since or time.time()) + LONGEST_UNREAD_S
    job = tables.jobs.c
    held = tables.jobs.update().where(job.stage == "ingestion", job.subject == study_id, job.lease.is_not(None))
    if deadline > time.time() or not connection.execute(held.values(lease=job.lease)).rowcount:
        jobs.schedule(connection, "ingestion", study_id, min(due_at, deadline))


def _add_images(
    connection: Connection, images: list[ImageHeader], unplaced: Sequence[DamagedFile], *, uploaded: bool
) -> None:
    """Records images of one study. A new study gets a case at once, so that it is listed from its first image on."""
    first = images[0]
    study_id = study_id_of(first)
    now = time.time()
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
    """Inserts or updates the rows of one study's images. Ingestion decides later which copy of an image counts."""
    fresh = {"study_id": study_id_of(images[0]), "arrived_at": time.time(), "superseded": False}
    rows = {image.digest: fresh | {"digest": image.digest, "header": image.model_dump(mode="json")} for image in images}
    statement = upserting(connection, tables.images, ("study_id", "digest"), ("header", "arrived_at", "superseded"))
    connection.execute(statement, list(rows.values()))


def _still_unplaced(
    connection: Connection, earlier: list[dict[str, Any]], images: list[ImageHeader]
) -> list[dict[str, Any]]:
    """Returns the damaged files that remain: one is forgotten when the study, or a file of its name, comes again."""
    held = select(tables.images.c.header["instance_uid"].as_string())
    held_uids = set(connection.scalars(held.where(tables.images.c.study_id == study_id_of(images[0]))))
    if any(image.instance_uid in held_uids for image in images):
        return []
    names = {_name_digest(image.name) for image in images}
    return [entry for entry in earlier if (entry.get("name_digest") or _name_digest(entry["files"][0])) not in names]


def _name_digest(path: str) -> str:
    return hashlib.sha256(PurePosixPath(path).name.encode(errors="replace")).hexdigest()[:8]
