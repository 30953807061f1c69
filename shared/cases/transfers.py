"""Images that come one by one, with no sign of which is the last: by C-STORE, C-GET or STOW-RS."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field

from shared.cases import arrivals
from shared.cases.database import Database
from shared.errors import UnavailableError
from shared.objects import ObjectStore
from shared.records.images import ImageHeader


@dataclass
class Transfer:
    """One association's images, or one request's. Their studies are not read until it ends or falls idle."""

    database: Database
    store: ObjectStore
    quiet_s: float
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    study_ids: set[str] = field(default_factory=set)

    def add(self, image: ImageHeader, data: bytes) -> None:
        """Returns once the bytes, and the record of them, are durable. Readroom's own results are dropped."""
        if not image.own_result:
            arrivals.store_original(self.store, image, data)
            arrivals.record_transferred(self.database, image, self.id)
            self.study_ids.add(arrivals.study_id_of(image))

    def end(self) -> None:
        with suppress(UnavailableError):  # the transfer then expires by itself
            for study_id in list(self.study_ids):
                arrivals.end_transfer(self.database, study_id, self.id, self.quiet_s)
