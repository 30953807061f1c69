"""A case's images for the dashboard. No picture of them is stored, so they are preprocessed again."""

import io
import threading
from functools import lru_cache

from PIL import Image

from services.pipeline.exams import PIPELINES, coding_of
from services.reporting.viewing.frames import ViewerImages
from shared.cases import revisions
from shared.cases.arrivals import originals_in
from shared.cases.database import Database
from shared.errors import DeclinedError, InputError, MissingObjectError
from shared.exams import EXAMS
from shared.models.folder import Models
from shared.objects import ObjectStore
from shared.records.viewing import View, Window
from shared.stages import CaseRecords

CASES_KEPT = 4


class Viewer:
    """Serves the images and outlines of finished cases, and keeps the last few decoded."""

    def __init__(self, database: Database, store: ObjectStore, models: Models) -> None:
        self._database = database
        self._store = store
        self._models = models
        self._kept = lru_cache(CASES_KEPT)(self._open)
        self._lock = threading.Lock()

    def view(self, revision_id: str) -> View:
        """Returns a result's frames, outlines and windows."""
        return self._opened(revision_id).view

    def picture(self, revision_id: str, frame: int, window: Window) -> bytes:
        """Returns one frame as a grey PNG in this window."""
        buffer = io.BytesIO()
        Image.fromarray(self._opened(revision_id).grey(frame, window)).save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()

    def _opened(self, revision_id: str) -> ViewerImages:
        with self._lock:  # a browser asks for several slices at once, and the scan should be decoded once
            return self._kept(revision_id)

    def _open(self, revision_id: str) -> ViewerImages:
        selection = revisions.load(self._database, revision_id)[0].selection
        exam = str(selection.exam)
        records = CaseRecords(selection, originals_in(self._store), self._models)
        coding = coding_of(exam)
        if not (EXAMS[exam].viewed and coding):
            raise InputError("This exam has no viewer; its picture is overview.png.")
        if coding.mask_file not in revisions.files_of(self._database, revision_id):
            raise InputError("This result has no outlines to show. Read the case again.")
        try:
            mask = self._store.get(revisions.result_key(revision_id, coding.mask_file))
            return PIPELINES[exam].open_view(records, mask)
        except MissingObjectError:
            raise InputError("The case's images have been deleted.") from None
        except DeclinedError as error:
            raise InputError(str(error)) from None
