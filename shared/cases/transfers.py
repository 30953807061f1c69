"""Images that come one by one, with no sign of which is the last: by C-STORE, C-GET or STOW-RS."""

import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from shared.cases import arrivals, priority
from shared.cases.database import Database
from shared.cases.group_commit import GroupCommit
from shared.errors import UnavailableError
from shared.objects import ObjectStore
from shared.records.images import ImageHeader

RENEW_S = 1.0  # how often a steady stream of images puts off its study's reading


@dataclass
class Transfer:
    """The images of one association or request. Their studies are not read until it ends or falls idle."""

    database: Database
    store: ObjectStore
    quiet_s: float
    group_commit: GroupCommit | None = None  # shared with the transfers that run beside this one
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    study_ids: set[str] = field(default_factory=set)
    _renewed: tuple[object, float] = (None, 0.0)  # by what kind of image, and until when

    def add(self, image: ImageHeader, data: bytes) -> None:
        """Stores an image, and returns once its bytes and its row are durable. Readroom's own results are dropped."""
        if image.own_result:
            return
        arrivals.store_original(self.store, image, data)
        kind, until = self._renewed
        is_usual = kind == _kind_of(image) and time.time() < until and not image.damage
        group_commit = self.group_commit or GroupCommit(self.database)
        if not (is_usual and group_commit.record_another(image)):
            self._record([image])

    def add_all(self, files: Iterable[tuple[ImageHeader, bytes]]) -> None:
        """Stores images that one answer will cover, recording them only as often as keeps their studies postponed."""
        unrecorded = []
        for image in arrivals.store_originals(self.store, (file for file in files if not file[0].own_result)):
            unrecorded.append(image)
            if arrivals.study_id_of(image) not in self.study_ids or time.time() >= self._renewed[1]:
                self._record(unrecorded)
                unrecorded = []
        if unrecorded:
            self._record(unrecorded)

    def end(self) -> None:
        """Makes the transfer's studies due once they have been quiet for `quiet_s` seconds."""
        with suppress(UnavailableError):  # the transfer then expires by itself
            for study_id in list(self.study_ids):
                arrivals.end_transfer(self.database, study_id, self.id, self.quiet_s)

    def _record(self, images: list[ImageHeader]) -> None:
        self.study_ids.update(arrivals.record_transferred(self.database, images, self.id))
        self._renewed = _kind_of(images[0]), time.time() + RENEW_S


def _kind_of(image: ImageHeader) -> object:
    """Returns all that an image contributes to the rows of its study and of the study's job."""
    return image.study_key, priority.of_arrivals([image])
