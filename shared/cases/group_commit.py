"""One commit for the images that several associations have ready at the same moment."""

import threading
from dataclasses import dataclass

from shared.cases import arrivals
from shared.cases.database import Database
from shared.records.images import ImageHeader


@dataclass
class _Entry:
    image: ImageHeader
    is_recorded: bool | None = None  # None until a commit has included it


class GroupCommit:
    """Records images for many threads. Those that come while one commit is under way share the next."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[_Entry] = []
        self._committing = threading.Lock()

    def record_another(self, image: ImageHeader) -> bool:
        """Returns True once the image's row is durable, or False if it was not recorded.

        If a shared commit fails, all of its images get False, since any one of them may be the cause. Each is then to
        be recorded alone. An image that had a commit to itself gets the error.
        """
        own = _Entry(image)
        self._waiting.append(own)
        with self._committing:
            if own.is_recorded is None:
                self._commit([self._waiting.pop(0) for _ in range(len(self._waiting))])
        return bool(own.is_recorded)

    def _commit(self, group: list[_Entry]) -> None:
        recorded_studies: set[str] = set()
        try:
            recorded_studies = arrivals.record_more(self._database, [entry.image for entry in group])
        except Exception:
            if len(group) == 1:
                raise
        finally:
            for entry in group:
                entry.is_recorded = arrivals.study_id_of(entry.image) in recorded_studies
