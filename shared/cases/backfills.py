"""Which studies a back-fill has asked the PACS for.

After a C-MOVE their images reach the listener like any others. So a back-fill first records that it expects a study,
and the images of that study which arrive while it does are the back-fill's.
"""

import time
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Row, exists, func, select

from shared.cases.database import Database, upsert
from shared.cases.tables import backfills, cases, images
from shared.records.images import DeliveryScope, ImageHeader, widest

LONGEST_RETRIEVAL_S = 3600.0  # a PACS may go on sending a study after the back-fill has been stopped


def is_needed(database: Database, study_id: str, scope: DeliveryScope) -> bool:
    """Returns False for a study that a back-fill has fetched whole, or that came live and so may page someone."""
    with database.reading() as connection:
        earlier = connection.execute(select(backfills).where(backfills.c.study_id == study_id)).first()
        is_live = (cases.c.study_id == study_id) & (cases.c.delivery_scope == "all")
        if earlier:  # until ingestion has seen them, a back-fill's images look live
            is_live &= cases.c.revision > 0
        if connection.scalar(select(exists().where(is_live))):
            return False
    return not (earlier and earlier.is_complete and widest([earlier.delivery_scope, scope]) == earlier.delivery_scope)


def expect(database: Database, study_id: str, scope: DeliveryScope) -> None:
    """Records that the study's images, from now on, are a back-fill's."""
    values = {"delivery_scope": scope, "until": time.time() + LONGEST_RETRIEVAL_S, "is_complete": False}
    with database.writing() as connection:
        upsert(connection, backfills, {"study_id": study_id}, values)


def record_answer(database: Database, study_id: str, *, is_complete: bool, has_ended: bool) -> None:
    """Records whether the PACS could send the whole study. Once its sending has ended, later images are live ones."""
    update = backfills.update().where(backfills.c.study_id == study_id).values(is_complete=is_complete)
    if has_ended:  # by the listener's own time, so that the clocks need not agree
        last_arrival = select(func.coalesce(func.max(images.c.arrived_at), 0)).where(images.c.study_id == study_id)
        update = update.values(until=last_arrival.scalar_subquery())
    with database.writing() as connection:
        connection.execute(update)


def headers_of(connection: Connection, study_id: str, rows: Iterable[Row[Any]]) -> list[ImageHeader]:
    """Returns the headers in rows of one study's images. A back-fill's have its scope, and are bulk."""
    backfill = connection.execute(select(backfills).where(backfills.c.study_id == study_id)).first()
    headers = []
    for row in rows:
        header = ImageHeader.model_validate(row.header)
        if backfill and row.arrived_at <= backfill.until and header.delivery_scope == "all":
            header = header.replace(delivery_scope=backfill.delivery_scope, urgency="bulk")
        headers.append(header)
    return headers
