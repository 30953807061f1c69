"""Recording images as they arrive, and when their study is next looked at.

Every transaction here writes the study's ingestion job first: that row is the study's lock.
"""

import hashlib
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from anyascii import anyascii
from sqlalchemy import Connection, bindparam, func, select

from shared.cases import jobs, priority, tables
from shared.cases.database import Database, upsert, upserting
from shared.cases.tables import studies, transfers
from shared.objects import ObjectStore
from shared.records.images import ImageHeader, Originals
from shared.records.report import Skipped

IDLE_TRANSFER_S = 20.0  # some senders hold an association open for good
LONGEST_UNREAD_S = 120.0  # a study that never falls quiet is read as it stands
LONGEST_KEY = 256  # PostgreSQL cannot index a text of any length
STORED_AT_ONCE = 4
LARGE_BYTES = 32 * 1024**2  # no other file is read while one like this is in memory
SEARCHED = ("patient_name", "patient_id", "accession_number")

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


@dataclass(frozen=True)
class Arrived:
    images: list[ImageHeader]  # in order of arrival
    unplaced: list[Skipped]
    last_image_at: float


def _hashed(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]


def study_id_of(image: ImageHeader) -> str:
    return study_id_for(image.study_key)


def study_id_for(study_uid: str) -> str:
    return _hashed(study_uid)


def searchable(text: str) -> str:
    """So that a search finds a name whatever its case and accents."""
    return anyascii(text).replace("^", " ").replace(",", " ").lower()


def _key(image: ImageHeader) -> str:
    return f"images/{study_id_of(image)}/{image.digest}"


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


def record_upload(database: Database, images: list[ImageHeader], unplaced: Sequence[Skipped] = ()) -> list[str]:
    """An upload is all that there will be, so its studies are due at once. Returns their ids."""
    by_study = _by_study(images)
    with database.writing() as connection:
        for study_id, its_images in by_study.items():
            jobs.schedule(connection, "ingestion", study_id)
            _add_images(connection, its_images, unplaced if its_images[0].format == "dicom" else (), uploaded=True)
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
    query = select(tables.images.c.header).where(tables.images.c.study_id == study_id).order_by(tables.images.c.id)
    with database.reading() as connection:
        study = connection.execute(studies.select().where(studies.c.id == study_id)).first()
        if study is None:
            return None
        images = [ImageHeader.model_validate(header) for header in connection.scalars(query)]
    return Arrived(images, [Skipped.model_validate(entry) for entry in study.unplaced or []], study.last_image_at)


def record_sorted(connection: Connection, study_id: str, seen: Arrived, skipped: list[Skipped], quiet_s: float) -> None:
    """Ingestion has dealt with what it has `seen`. Images that came meanwhile make the study due again."""
    this = studies.c.id == study_id
    has_more = connection.scalar(select(studies.c.last_image_at).where(this)) != seen.last_image_at
    values = {"skipped": [entry.model_dump() for entry in skipped], "unread_since": time.time() if has_more else None}
    connection.execute(studies.update().where(this), values)
    if has_more:
        due_at = _quiet_at(connection, study_id, quiet_s)
        jobs.schedule(connection, "ingestion", study_id, due_at, priority.of_arrivals(seen.images))


def add_case(connection: Connection, study_id: str) -> str:
    case = {"id": uuid.uuid4().hex, "study_id": study_id, "created_at": time.time(), "revision": 0, "retired": False}
    connection.execute(tables.cases.insert(), case | {"search_text": _search_text(connection, study_id)})
    return str(case["id"])


def _by_study(images: list[ImageHeader]) -> dict[str, list[ImageHeader]]:
    """In one order, so that no two transactions wait for each other's studies."""
    return {study_id: list(its) for study_id, its in groupby(sorted(images, key=study_id_of), study_id_of)}


def _search_text(connection: Connection, study_id: str) -> str:
    terms = connection.execute(select(*studies.c[SEARCHED]).where(studies.c.id == study_id)).one()
    return " ".join(searchable(term)[:LONGEST_KEY] for term in terms if term)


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
    connection: Connection, images: list[ImageHeader], unplaced: Sequence[Skipped], *, uploaded: bool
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
        "accession_number": first.accession_number[:LONGEST_KEY] or (known and known.accession_number),
    }
    if not known or known.patient_id == (first.patient_id[:LONGEST_KEY] or None):  # never another patient's name
        name = first.patient_name if first.format == "dicom" else PurePosixPath(first.name).name
        values["patient_name"] = name[:LONGEST_KEY] or (known and known.patient_name)
        for detail in ("issuer", "birth_date", "sex", "studied_at"):
            values[detail] = getattr(first, detail) or (known and getattr(known, detail))
    if not known:
        identity = {"id": study_id, "uid": first.study_uid, "patient_id": first.patient_id[:LONGEST_KEY] or None}
        connection.execute(studies.insert(), identity | values)
        add_case(connection, study_id)
    else:
        connection.execute(studies.update().where(studies.c.id == study_id), values)
        if any(values[name] != getattr(known, name) for name in values.keys() & SEARCHED):
            its_cases = tables.cases.update().where(tables.cases.c.study_id == study_id)
            connection.execute(its_cases, {"search_text": _search_text(connection, study_id)})
    sound = {image.identity for image in images if not image.damage}

    def would_replace_sound_copy(image: ImageHeader) -> bool:
        return image.identity in sound or bool((held := _held(connection, image)) and not held["damage"])

    _put_headers(connection, [image for image in images if not (image.damage and would_replace_sound_copy(image))])


def _put_headers(connection: Connection, images: list[ImageHeader]) -> None:
    """Of one study."""
    latest = {_hashed(*image.identity): image for image in images}
    rows = [
        {"study_id": study_id_of(image), "identity": identity, "header": image.model_dump(mode="json")}
        for identity, image in latest.items()
    ]
    if rows:
        connection.execute(upserting(connection, tables.images, ("study_id", "identity"), ("header",)), rows)


def _held(connection: Connection, image: ImageHeader) -> Any:
    """The header that the study already has for this image, if any."""
    stored = tables.images.c
    same = (stored.study_id == study_id_of(image)) & (stored.identity == _hashed(*image.identity))
    return connection.scalar(select(stored.header).where(same))


def _still_unplaced(connection: Connection, earlier: list[Any], images: list[ImageHeader]) -> list[Any]:
    """A damaged file is forgotten when the study is sent again, or a readable file of its name comes."""
    if any(_held(connection, image) for image in images):
        return []
    names = {PurePosixPath(image.name).name for image in images}
    return [entry for entry in earlier if PurePosixPath(entry["files"][0]).name not in names]
