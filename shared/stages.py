"""The order of the stages, and how one is called. Workers and `readroom analyze` both go through here."""

import time
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

from shared.errors import DeclinedError, OtherExamError
from shared.objects import ObjectStore
from shared.records.base import Record
from shared.records.case import Case
from shared.records.images import FAULTS_OF_ONE_SERIES
from shared.records.report import Reason

STAGES = ("ingestion", "preprocessing", "segmentation", "clustering", "classification", "reporting")

StageFunction = Callable[..., Any]
Item = TypeVar("Item")


class CaseRecords:
    """What a case has so far, by type. A stage asks for what it needs through its parameters' annotations."""

    def __init__(self, *items: object) -> None:
        self._items = {type(item): item for item in items}

    def take(self, kind: type[Item]) -> Item:
        item = self._items[kind]
        assert isinstance(item, kind)
        return item

    def hold(self, item: object) -> None:
        """Keep an item in memory, in place of any of its type."""
        self._items[type(item)] = item

    def put(self, record: Record) -> None:
        self.hold(record)

    def call(self, stage: StageFunction) -> Any:
        return stage(**{name: self.take(kind) for name, kind in get_type_hints(stage).items() if name != "return"})


class StoredRecords(CaseRecords):
    """Keeps records in the object store, where the next service's worker finds them."""

    def __init__(self, store: ObjectStore, prefix: str, *items: object) -> None:
        super().__init__(*items)
        self._store, self._prefix = store, prefix

    def take(self, kind: type[Item]) -> Item:
        if kind not in self._items and issubclass(kind, Record):
            return kind.from_bytes(self._store.get(f"{self._prefix}/{kind.__name__}.npz"))
        return super().take(kind)

    def put(self, record: Record) -> None:
        self._store.put(f"{self._prefix}/{type(record).__name__}.npz", record.to_bytes())

    def clear(self) -> None:
        self._store.delete_under(self._prefix)


def advance(case: Case, stage: str, function: StageFunction, records: CaseRecords) -> Case:
    """Run one stage and return the case after it. A series that proves unfit gives way to the next best."""
    started = time.perf_counter()
    try:
        records.put(records.call(function))
    except DeclinedError as error:
        reason = Reason(code=error.code, message=str(error))
        if reason.code in FAULTS_OF_ONE_SERIES and (selection := case.selection.next_best(reason)):
            records.hold(selection)
            return advance(case.replace(selection=selection), stage, function, records).timed(stage, started)
        case = case.replace(reason=reason, other_exam=isinstance(error, OtherExamError))
    return case.timed(stage, started)


def stage_after(stage: str, case: Case) -> str:
    return STAGES[-1] if case.reason else STAGES[STAGES.index(stage) + 1]
