"""Recording images as they arrive, and when their study is next looked at.

Every transaction here writes the study's ingestion job first: that row is the study's lock.
"""

import hashlib
import time
import uuid

from sqlalchemy import Connection, func, select

from shared.cases import jobs, tables
from shared.cases.database import Database, upsert
from shared.objects import ObjectStore
from shared.records.images import ImageHeader, Originals

IDLE_TRANSFER_S = 20.0  # some senders hold an association open for good


def _hashed(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]


def study_id_of(image: ImageHeader) -> str:
    return _hashed(image.study_key)


def _key(image: ImageHeader) -> str:
    return f"images/{study_id_of(image)}/{image.digest}"


def store_original(store: ObjectStore, image: ImageHeader, data: bytes) -> None:
    """Comes before recording the image, so that the database never names bytes that are not there."""
    store.put(_key(image), data)


def originals_in(store: ObjectStore) -> Originals:
    return Originals(lambda image: store.get(_key(image)))


def record_upload(database: Database, images: list[ImageHeader]) -> list[str]:
    """An upload is all that there will be, so its studies are due at once. Returns their ids."""
    study_ids = sorted({study_id_of(image) for image in images})
    with database.writing() as connection:
        for study_id in study_ids:
            jobs.schedule(connection, "ingestion", study_id)
            _touch_study(connection, study_id, uploaded=True)
        for image in images:
            _add_image(connection, image)
    return study_ids


def record_transferred(database: Database, image: ImageHeader, transfer_id: str) -> None:
    study_id, expires_at = study_id_of(image), time.time() + IDLE_TRANSFER_S
    with database.writing() as connection:
        jobs.schedule(connection, "ingestion", study_id, expires_at)
        _touch_study(connection, study_id, uploaded=False)
        upsert(connection, tables.transfers, {"study_id": study_id, "id": transfer_id}, {"expires_at": expires_at})
        _add_image(connection, image)


def end_transfer(database: Database, study_id: str, transfer_id: str, quiet_s: float) -> None:
    """The study is due after a short quiet, unless another association is still sending it."""
    transfers, now = tables.transfers, time.time()
    of_study = transfers.c.study_id == study_id
    with database.writing() as connection:
        jobs.schedule(connection, "ingestion", study_id, now + quiet_s)
        over = (transfers.c.id == transfer_id) | (transfers.c.expires_at < now)
        connection.execute(transfers.delete().where(of_study, over))
        if open_until := connection.scalar(select(func.max(transfers.c.expires_at)).where(of_study)):
            jobs.schedule(connection, "ingestion", study_id, max(open_until, now + quiet_s))


def images_of(database: Database, study_id: str) -> list[ImageHeader]:
    query = select(tables.images.c.header).where(tables.images.c.study_id == study_id).order_by(tables.images.c.id)
    with database.reading() as connection:
        return [ImageHeader.model_validate(header) for header in connection.scalars(query)]


def add_case(connection: Connection, study_id: str) -> str:
    case = {"id": uuid.uuid4().hex, "study_id": study_id, "created_at": time.time(), "revision": 0, "retired": False}
    connection.execute(tables.cases.insert(), case)
    return str(case["id"])


def _touch_study(connection: Connection, study_id: str, *, uploaded: bool) -> None:
    """A new study gets a case at once, so that it is listed from its first image on."""
    studies, values = tables.studies, {"last_image_at": time.time(), "uploaded": uploaded}
    if not connection.execute(studies.update().where(studies.c.id == study_id), values).rowcount:
        connection.execute(studies.insert(), {"id": study_id, **values})
        add_case(connection, study_id)


def _add_image(connection: Connection, image: ImageHeader) -> None:
    key = {"study_id": study_id_of(image), "identity": _hashed(*image.identity)}
    upsert(connection, tables.images, key, {"header": image.model_dump(mode="json")})
