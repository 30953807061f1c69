"""Uses a study's quiet time to run its slowest stages.

Nothing is stored, shown or sent from here. The study's jobs run as always, and take a record that is ready in place of
computing it, but only if they read the very same selection of images.
"""

import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from services.ingestion.cases import unread_selections
from services.pipeline.exams import PIPELINES, selectors
from shared.cases.arrivals import originals_in
from shared.cases.database import Database
from shared.cases.quiet_studies import QuietStudy, next_quiet_study
from shared.errors import DeclinedError, MissingObjectError
from shared.objects import ObjectStore
from shared.queue.loops import Loops
from shared.records.base import Record
from shared.records.images import Selection
from shared.settings import Settings
from shared.stages import CaseRecords

READ_AHEAD_POLL_S = 0.025
KEPT_S = 60.0  # after the study's quiet time, for records that no job takes
# Classification waits for its job, since promoted rules and a prior scan can change what it finds.
EARLY_STAGES = ("preprocessing", "segmentation", "clustering")


class EarlyRecord(NamedTuple):
    """A stage's record, and the seconds that it took to compute."""

    record: Record
    seconds: float


@dataclass
class _EarlyRead:
    study: QuietStudy
    selection: Selection
    by_stage: dict[str, EarlyRecord] = field(default_factory=dict)


class ReadAhead:
    """Holds the early records of one case, for a worker that runs every stage."""

    def __init__(self, settings: Settings, database: Database, store: ObjectStore) -> None:
        self._settings = settings
        self._database = database
        self._store = store
        self._started_at = time.time()
        self._loops = Loops()
        self._computing = threading.Lock()
        self._read: _EarlyRead | None = None
        self._seen: QuietStudy | None = None
        self._tried: QuietStudy | None = None

    def start(self) -> None:
        """Starts to look for quiet studies, on a thread of its own."""
        self._loops.repeat(self.use_quiet_time, READ_AHEAD_POLL_S)

    def stop(self) -> None:
        """Waits for the read in progress. Python's exit in the middle of a network would abort, and could dump core."""
        self._loops.finish()

    def take(self, stage: str, selection: Selection) -> EarlyRecord | None:
        """Hands over the stage's record for exactly these images, if there is one. It waits for one in progress."""
        read = self._read
        if not read or read.selection != selection:
            return None
        with self._computing:
            return read.by_stage.pop(stage, None)

    def use_quiet_time(self) -> None:
        """Reads the next quiet study, if it was already quiet at the last call."""
        if self._read and time.time() > self._read.study.due_at + KEPT_S:
            self._read = None
        study = self._next_study()
        has_settled = study == self._seen  # some senders open an association for each image
        self._seen = study
        if not study or not has_settled or study == self._tried:
            return
        self._tried = study
        if study.due_at - self._settings.quiet_s < self._started_at:
            return  # it may have killed the last worker here, where no attempts are counted
        selections = unread_selections(self._settings, self._database, self._store, selectors(), study.id)
        if selections:
            self._read = _EarlyRead(study, selections[0])
            self._compute(self._read)

    def _compute(self, read: _EarlyRead) -> None:
        """Runs the early stages, until the study's jobs begin, more images come or other work does."""
        pipeline = PIPELINES[str(read.selection.exam)]
        records = CaseRecords(read.selection, originals_in(self._store), self._settings.models)
        for stage in EARLY_STAGES:
            with self._computing:
                if self._next_study() != read.study:
                    return
                started = time.perf_counter()
                try:
                    record = pipeline.image_stage(stage).run(records)
                except (DeclinedError, MissingObjectError):  # the stage's job meets it again, and deals with it
                    return
                records.put(record)
                read.by_stage[stage] = EarlyRecord(record, time.perf_counter() - started)

    def _next_study(self) -> QuietStudy | None:
        return next_quiet_study(self._database, self._settings.quiet_s)
