"""The object store as the web service sees it: a result that is made on demand seems to have been there all along."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from typing_extensions import override

from services.pipeline.exams import coding_of
from shared.cases.database import Database
from shared.cases.revisions import result_key
from shared.errors import MissingObjectError
from shared.objects import ObjectStore


@dataclass(frozen=True)
class StoreOfAllResults(ObjectStore):
    """Wraps the object store, and makes a result's file the first time that it is asked for."""

    database: Database
    store: ObjectStore

    @override
    def put(self, key: str, data: bytes) -> None:
        self.store.put(key, data)

    @override
    def get(self, key: str) -> bytes:
        try:
            return self.store.get(key)
        except MissingObjectError:
            revision_id, name = key.split("/")[-2:]
            if key != result_key(revision_id, name):
                raise
        from services.reporting.on_demand import StoredResults

        return StoredResults(self.database, self.store, coding_of).file(revision_id, name)

    @override
    def folders_under(self, prefix: str) -> list[str]:
        return self.store.folders_under(prefix)

    @override
    def sizes(self) -> Iterator[tuple[str, int]]:
        return self.store.sizes()

    @override
    def delete_under(self, prefix: str, before: float = math.inf, only: Collection[str] | None = None) -> None:
        self.store.delete_under(prefix, before, only)
