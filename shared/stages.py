"""The order of the stages, and how one is called. Workers and `readroom analyze` both go through here."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from shared.errors import DeclinedError, MissingObjectError, OtherExamError
from shared.models.folder import Models
from shared.objects import ObjectStore
from shared.records.base import Record
from shared.records.case import Case
from shared.records.images import FAULTS_OF_ONE_SERIES
from shared.records.report import Reason

STAGES = ("ingestion", "preprocessing", "segmentation", "clustering", "classification", "reporting")
IMAGE_STAGES = STAGES[1:-1]  # each of these adds one record to the case

Item = TypeVar("Item")
Output = TypeVar("Output", covariant=True)


class MissingRecordError(MissingObjectError):
    """An earlier stage's record is not in the object store."""


class CaseRecords:
    """What the stages may read of a case, by type: its selection, originals and models, and the records so far."""

    def __init__(self, *items: object) -> None:
        self._items = {type(item): item for item in items}

    def take(self, kind: type[Item]) -> Item:
        """Returns the item of this type."""
        item = self._items[kind]
        assert isinstance(item, kind)
        return item

    def hold(self, item: object) -> None:
        """Keeps an item in memory, in place of any of its type."""
        self._items[type(item)] = item

    def put(self, record: Record) -> None:
        """Keeps a stage's record for the stages after it."""
        self.hold(record)


class StoredRecords(CaseRecords):
    """Keeps records in the object store, where the next service's worker finds them."""

    def __init__(self, store: ObjectStore, prefix: str, *items: object) -> None:
        super().__init__(*items)
        self._store = store
        self.prefix = prefix

    def take(self, kind: type[Item]) -> Item:
        """Returns the item of this type. Raises MissingRecordError for a record that is not stored."""
        if kind not in self._items and issubclass(kind, Record):
            try:
                self.hold(kind.from_bytes(self._store.get(self._key_of(kind))))
            except MissingObjectError as error:
                raise MissingRecordError(error.key) from None
        return super().take(kind)

    def put(self, record: Record) -> None:
        """Stores a stage's record for the stages after it."""
        self._store.put(self._key_of(type(record)), record.to_bytes())
        self.hold(record)

    def clear(self) -> None:
        """Deletes the stored records."""
        self._store.delete_under(self.prefix)

    def _key_of(self, kind: type[Record]) -> str:
        return f"{self.prefix}/{kind.__name__}.npz"


@dataclass(frozen=True)
class Stage(Generic[Output]):
    """One exam's step in one service."""

    run: Callable[[CaseRecords], Output]
    warm_up: Callable[[Models], None] | None = None  # loads kernels and networks, so that no case waits for them


def advance(case: Case, name: str, stage: Stage[Record], records: CaseRecords) -> Case:
    """Runs one stage and returns the case after it. A series that proves unfit gives way to the next best."""
    started = time.perf_counter()
    try:
        records.put(stage.run(records))
    except DeclinedError as error:
        reason = Reason(code=error.code, message=str(error))
        next_best = case.selection.next_best(reason) if reason.code in FAULTS_OF_ONE_SERIES else None
        if next_best:
            records.hold(next_best)
            case = advance(case.replace(selection=next_best), name, stage, records)
        else:
            case = case.replace(reason=reason, other_exam=isinstance(error, OtherExamError))
    return case.timed(name, started)


def stage_after(name: str, case: Case) -> str:
    """Returns the name of the next stage. A case that has been declined goes straight to reporting."""
    if case.reason:
        return "reporting"
    return STAGES[STAGES.index(name) + 1]
