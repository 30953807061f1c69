"""Which studies a back-fill has asked the PACS for, and which images are its own.

An image is marked as a back-fill's when it comes on the back-fill's C-GET, or names its C-MOVE as the originator. A
PACS need not name that (PS3.7, 9.1.1.1). So the unmarked images of a study that is too old to page anybody count as
the back-fill's too, while it expects them. An image that may page someone never does.
"""

import time
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Row, exists, func, select

from shared.cases.database import Database, upsert
from shared.cases.tables import backfills, cases, images
from shared.records.images import DeliveryScope, ImageHeader, widest

LONGEST_RETRIEVAL_S = 3600.0  # a PACS may go on sending a study after the back-fill has been stopped
# A C-MOVE's message ID comes back with each image, and so tells the listener the scope. The numbers are arbitrary.
MESSAGE_ID_BY_SCOPE: dict[DeliveryScope, int] = {"none": 20_001, "no_alerts": 20_002}
SCOPE_BY_MESSAGE_ID = {message_id: scope for scope, message_id in MESSAGE_ID_BY_SCOPE.items()}


def marked(image: ImageHeader, scope: DeliveryScope) -> ImageHeader:
    """Returns the image as a back-fill's."""
    return image.replace(delivery_scope=scope, urgency="bulk")


def is_needed(database: Database, study_id: str, scope: DeliveryScope) -> bool:
    """Returns False for a study that a back-fill has fetched whole, or that came live and so may page someone."""
    with database.reading() as connection:
        earlier = connection.execute(select(backfills).where(backfills.c.study_id == study_id)).first()
        is_live = (cases.c.study_id == study_id) & (cases.c.delivery_scope == "all")
        if earlier:  # until ingestion has seen them, a back-fill's unmarked images look live
            is_live &= cases.c.revision > 0
        if connection.scalar(select(exists().where(is_live))):
            return False
    return not (earlier and earlier.is_complete and widest([earlier.delivery_scope, scope]) == earlier.delivery_scope)


def expect(database: Database, study_id: str, scope: DeliveryScope, *, takes_unmarked: bool) -> None:
    """Records that a back-fill asks for the study, and whether its unmarked images are the back-fill's from now on."""
    with database.writing() as connection:
        until = connection.scalar(select(backfills.c.until).where(backfills.c.study_id == study_id)) or 0.0
        if takes_unmarked:
            until = time.time() + LONGEST_RETRIEVAL_S
        values = {"delivery_scope": scope, "until": until, "is_complete": False}
        upsert(connection, backfills, {"study_id": study_id}, values)


def stop_expecting(connection: Connection, study_id: str) -> None:
    """Makes the unmarked images that come from now on live ones."""
    # By the listener's own time, so that the clocks need not agree.
    arrivals = select(func.coalesce(func.max(images.c.arrived_at), 0)).where(images.c.study_id == study_id)
    last_arrival = arrivals.scalar_subquery()
    is_expecting = (backfills.c.study_id == study_id) & (backfills.c.until > last_arrival)
    connection.execute(backfills.update().where(is_expecting).values(until=last_arrival))


def record_answer(database: Database, study_id: str, *, is_complete: bool, has_ended: bool) -> None:
    """Records whether the PACS could send the whole study. Once its sending has ended, later images are live ones."""
    update = backfills.update().where(backfills.c.study_id == study_id).values(is_complete=is_complete)
    with database.writing() as connection:
        connection.execute(update)
        if has_ended:
            stop_expecting(connection, study_id)


def has_only_live_images(database: Database, study_id: str) -> bool:
    """Returns whether none of the study's images counts as a back-fill's."""
    with database.reading() as connection:
        rows = connection.execute(select(*images.c["header", "arrived_at"]).where(images.c.study_id == study_id)).all()
        return all(image.delivery_scope == "all" for image in headers_of(connection, study_id, rows))


def headers_of(connection: Connection, study_id: str, rows: Iterable[Row[Any]]) -> list[ImageHeader]:
    """Returns the headers in rows of one study's images. A back-fill's have its scope, and are bulk."""
    backfill = connection.execute(select(backfills).where(backfills.c.study_id == study_id)).first()
    headers = []
    for row in rows:
        header = ImageHeader.model_validate(row.header)
        is_unmarked = header.delivery_scope == "all"
        may_page_at_any_age = header.urgency == "urgent" or not header.studied_at
        if backfill and row.arrived_at <= backfill.until and is_unmarked and not may_page_at_any_age:
            header = marked(header, backfill.delivery_scope)
        headers.append(header)
    return headers
